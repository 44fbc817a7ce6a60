/* SPDX-License-Identifier: GPL-2.0-only */
/* The record that the core keeps for a flow. Its owner may append fields of its own. */
#ifndef SCAP_CORE_FLOW_H
#define SCAP_CORE_FLOW_H

#include "core/packet.h"

/* Each state has its own timeout. */
enum scap_flow_state {
	SCAP_FLOW_CLOSED,
	SCAP_FLOW_OPENING,
	SCAP_FLOW_DATAGRAMS,
	SCAP_FLOW_ESTABLISHED,
	SCAP_FLOW_STATES,
};

enum {
	SCAP_HALF_BASED = 1 << 0, /* base is known */
	SCAP_HALF_SYN = 1 << 1,
	SCAP_HALF_FIN = 1 << 2,
	SCAP_HALF_RST = 1 << 3,
	SCAP_HALF_REOPENING = 1 << 4, /* sent a SYN that does not fit; see reopen_base */
};

/* What one side has sent. Offset 0 is the first payload byte, and offsets never wrap. */
struct scap_half {
	int64_t next;	     /* just past the highest payload byte */
	uint64_t bytes : 56; /* payload, retransmissions included */
	uint64_t flags : 8;
	uint32_t packets;
	uint32_t base; /* the TCP sequence number of offset 0 */
};

struct scap_flow {
	union scap_flow_key key;
	uint32_t hash;
	uint32_t chain; /* this and the next two are the table's links */
	uint32_t older;
	uint32_t newer;
	uint64_t last_ns;
	uint32_t pins; /* the owner's references; a pinned flow neither expires nor is evicted */
	uint8_t state;
	uint8_t listed;	 /* the state whose list holds the flow */
	uint8_t client;	 /* the side that opened it */
	bool self_timed; /* until it closes, its owner decides when it has been idle too long */
	struct scap_half half[2];
	uint64_t first_ns;
	uint32_t reopen_base;
	uint32_t number; /* of the record, from 1 */
};

#endif
