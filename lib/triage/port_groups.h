/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Sorts ports into groups, so that the literals of one service are not sought in another's flows.
 * A port that many rules name is in a group from 1 up, and every other in group 0.
 */
#ifndef SCAP_TRIAGE_PORT_GROUPS_H
#define SCAP_TRIAGE_PORT_GROUPS_H

#include "lib/triage/scope.h"

#define SCAP_MAX_PORT_GROUPS 8

/* All zeros is group 0 alone. */
struct scap_port_groups {
	uint8_t last; /* the highest group */
	uint8_t of_port[UINT16_MAX + 1];
};

/* How many rules name each port. All zeros is none. */
struct scap_port_census {
	uint32_t rules[UINT16_MAX + 1];
};

void scap_port_census_add(struct scap_port_census *census, const struct scap_scope *scope);

/* The most named ports get a group each, and the rest share the last that is allowed. */
void scap_port_groups_choose(struct scap_port_groups *groups, const struct scap_port_census *census,
			     unsigned int last_allowed);

/*
 * Returns a bit for each group that needs the scope's literal. A flow that fits the scope has a
 * port in one of these, and that is group 0 only if every group has its bit.
 */
unsigned int scap_port_groups_needing(const struct scap_port_groups *groups,
				      const struct scap_scope *scope);

#endif
