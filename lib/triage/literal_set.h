/* SPDX-License-Identifier: GPL-2.0-only */
/* The distinct literals of many rules, compiled. Once compiled it is only read. */
#ifndef SCAP_TRIAGE_LITERAL_SET_H
#define SCAP_TRIAGE_LITERAL_SET_H

#include <hs/hs.h>
#include <stdatomic.h>

#include "lib/triage/network_table.h"
#include "lib/triage/port_groups.h"
#include "lib/triage/port_table.h"
#include "lib/triage/rule.h"

/* Most literals are of requests and most bytes of responses, so each has its own databases. */
enum scap_traffic {
	SCAP_TCP_TO_SERVER,
	SCAP_TCP_TO_CLIENT,
	SCAP_UDP,
	SCAP_PORTLESS,
	SCAP_TRAFFIC_KINDS
};

/* Each has all the literals that a flow of its group can match, so that one pass is enough. */
struct scap_databases {
	hs_database_t *of_group[SCAP_MAX_PORT_GROUPS]; /* NULL where there is no literal */
	struct scap_port_groups groups;
};

/* What stands for the rules that have no literal. It comes and goes with the literals. */
struct scap_flow_tables {
	struct scap_network_table networks;
	size_t names;	      /* how many of the literals are from datasets */
	uint8_t messages;     /* a bit for each kind of first message that is needed */
	uint8_t fingerprints; /* the kinds of which some are among the literals */
	struct scap_port_table ports;
};

struct scap_literal_set {
	atomic_uint references;
	struct scap_set_entry {
		struct scap_literal literal;
		uint32_t first_condition, condition_count;
	} * entries; /* in the order of memcmp(); an index is the id in a database */
	uint32_t count;
	struct scap_condition *conditions;
	hs_scratch_t *scratch; /* to be cloned; NULL if there is no database */
	struct scap_databases databases[SCAP_TRAFFIC_KINDS];
	struct scap_flow_tables tables;
};

/* One rule's part in a set. */
struct scap_literal_use {
	struct scap_literal literal;
	struct scap_condition condition;
};

/* All zeros is none. */
struct scap_literal_uses {
	struct scap_literal_use *list;
	size_t count, capacity;
	bool out_of_memory;
};

void scap_literal_uses_add(struct scap_literal_uses *uses, const struct scap_literal *literal,
			   const struct scap_condition *condition);

/* Sorts the uses. The caller has the first reference. Returns NULL on failure. */
struct scap_literal_set *scap_literal_set_compile(struct scap_literal_use *uses, size_t count,
						  struct scap_error *error);

/* Drops a reference. Takes NULL. */
void scap_literal_set_put(struct scap_literal_set *set);

#endif
