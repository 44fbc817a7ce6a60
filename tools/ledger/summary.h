/* SPDX-License-Identifier: GPL-2.0-only */
/* Adds up a question's flows by host and by service. */
#ifndef SCAP_TOOLS_LEDGER_SUMMARY_H
#define SCAP_TOOLS_LEDGER_SUMMARY_H

#include "tools/ctl/record.h"

/* All zeros at first. */
struct summary {
	json_t *hosts, *services;
};

/* bytes went uninspected, and late_bytes were inspected by the second look. */
void summary_add(struct summary *summary, const json_t *record, unsigned long long bytes,
		 unsigned long long late_bytes);

/* Prints the largest, or as JSON all of them, and frees the summary. */
void summary_finish(struct summary *summary, bool json);

#endif
