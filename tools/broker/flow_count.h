/* SPDX-License-Identifier: GPL-2.0-only */
/* What one sensor has counted of one direction of a flow, and of a time that it has missed. */
#ifndef SCAP_TOOLS_BROKER_FLOW_COUNT_H
#define SCAP_TOOLS_BROKER_FLOW_COUNT_H

#include "tools/ctl/tuple.h"

/* A sensor stops counting at this many. */
#define FLOW_COUNTS_MOST 500000

/* The year 2112, so that the difference of two differences of times fits 63 bits. */
#define FLOW_LATEST_NS (4500000000 * SCAP_NS_PER_S)

struct flow_count {
	union scap_flow_key key; /* side 0 is the sender; a tunnel_id of 1 stands for fragments */
	uint64_t start_ns, end_ns;
	uint64_t mark; /* of its first packet; the same at every sensor, also behind NAT */
	uint64_t packets, payload_packets, bytes;
	uint64_t repeats;	    /* packets that were copies of one just before */
	uint32_t smallest, largest; /* of its payloads */
	uint8_t ttl;
	bool opens;	/* it begins with a SYN */
	bool has_ended; /* by its close, by silence or by the tuple's next connection */
	bool is_merged; /* a segment was longer than its receiver allows */
};

static inline bool flow_count_is_of_fragments(const struct flow_count *count)
{
	return count->key.tunnel_id;
}

/* As the ledger names a flow. */
json_t *flow_count_name(const struct flow_count *count);

json_t *flow_count_to_record(const struct flow_count *count);
bool flow_count_from_record(struct flow_count *count, const json_t *record);

#endif
