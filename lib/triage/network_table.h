/* SPDX-License-Identifier: GPL-2.0-only */
/* The networks that rules name, and which flows fit those rules. Once sealed it is only read. */
#ifndef SCAP_TRIAGE_NETWORK_TABLE_H
#define SCAP_TRIAGE_NETWORK_TABLE_H

#include "lib/triage/network.h"
#include "lib/triage/scope.h"

/* A network counts once for each rule that names it. Each takes 32 bytes. */
#define SCAP_MAX_NETWORKS (1U << 20)

/* All zeros is empty. */
struct scap_network_table {
	struct scap_network_entry *entries; /* by address once sealed, and the widest first */
	size_t count, capacity;
	struct scap_network_rule *rules;
	size_t rule_count, rule_capacity;
	uint32_t *ipv4_index; /* the first entry of each /16, and of what follows the last */
	bool out_of_memory;
};

/* Adds to the rule that the next commit completes. False if the table is full. */
bool scap_network_table_add(struct scap_network_table *table, struct scap_address_range range,
			    uint8_t sides, bool excluded);

/*
 * Completes a rule. A flow fits it if its addresses are among those added for each of the sides,
 * or with is_either for one of them.
 */
void scap_network_table_commit(struct scap_network_table *table, const struct scap_scope *scope,
			       uint8_t sides, bool is_either);

/* Whether the entries from this count on include a network that is not wide. */
bool scap_network_table_has_narrow(const struct scap_network_table *table, size_t from);

/* After the last rule. False without memory. */
bool scap_network_table_seal(struct scap_network_table *table);

/* Each end has its say, or a busy network at one would hide a rare address at the other. */
struct scap_network_fit {
	scap_address_number networks[2]; /* the different ones that make the hit rare */
	unsigned int count;
	enum scap_hit hit;
};

/* The best fit of the flow's packets in either direction. */
struct scap_network_fit scap_network_table_find(const struct scap_network_table *table,
						const struct scap_subject *subject,
						scap_address_number source,
						scap_address_number destination);

void scap_network_table_free(struct scap_network_table *table);

#endif
