/* SPDX-License-Identifier: GPL-2.0-only */
/* The ports of rules that name only a few, and have nothing better to be told by. */
#ifndef SCAP_TRIAGE_PORT_TABLE_H
#define SCAP_TRIAGE_PORT_TABLE_H

#include "lib/triage/scope.h"

#define SCAP_FEW_PORTS 16

/* All zeros is empty. */
struct scap_port_table {
	uint8_t roles[UINT16_MAX + 1]; /* a bit for the client and the server of TCP, then of UDP */
};

/* False if neither side of the scope has few ports. */
bool scap_port_table_add(struct scap_port_table *table, const struct scap_scope *scope);

/* Returns the flow's port that a rule names, or -1. */
int scap_port_table_find(const struct scap_port_table *table, const struct scap_subject *subject);

#endif
