/* SPDX-License-Identifier: GPL-2.0-only */
/* A shard's copy of a packet, and lists of them. */
#ifndef SCAP_FEED_STORE_PACKET_H
#define SCAP_FEED_STORE_PACKET_H

#include "lib/feed/store/flow.h"

/* What a TCP packet is, if nothing about it needs the engine's attention. */
enum scap_mergeable {
	SCAP_NOT_MERGEABLE,
	SCAP_MERGEABLE_ACK,
	SCAP_MERGEABLE_FULL,
	SCAP_MERGEABLE_SHORT
};

/* What a packet's memory counts towards. */
enum scap_place {
	SCAP_PLACE_INBOX, /* also once it has gone from there straight to the engine */
	SCAP_PLACE_HEADS,
	SCAP_PLACE_TAILS,
	SCAP_PLACE_SPILL,
	SCAP_PLACE_DEFERRED,
	SCAP_PLACE_LOOKBACK,
	SCAP_PLACE_PARKED,
	SCAP_PLACE_UNPARKED,
	SCAP_PLACES
};

struct scap_held_packet {
	struct scap_feed_packet view;
	struct scap_held_packet *next;
	const void *ahead; /* one that is likely to be served soon after it; only for a prefetch */
	struct scap_feed_flow *flow; /* pinned; NULL if the packet waits as untracked */
	struct scap_segment segment;
	uint32_t serial; /* the flow's, when the packet arrived; 0 if it had none */
	union {
		/* When it joined its queue. The shared tail's order relies on that. */
		uint32_t since_ms;
		uint32_t cost_ns; /* once the engine has it */
	};
	uint32_t size; /* in the arena */
	uint8_t level;
	/* The reason under which it counts: if delivered, or in a lookback or parked, if not. */
	uint8_t reason;
	uint8_t place;
	bool tail : 1;
	uint8_t depth : 3; /* the least at which its flow gets it; none if it is never screened out
			    */
	bool scanned : 1;  /* by screening */
	bool opens_flow : 1;
	bool judged : 1; /* screening has kept it */
	bool in_parking_pool : 1;
	bool shows_gap : 1;    /* it is the last payload that its side has parked */
	uint8_t verdict : 2;   /* an enum scap_feed_verdict */
	bool reviewable : 1;   /* see scap_serve_review() */
	bool timed : 1;	       /* cost_ns has been measured */
	bool may_be_pause : 1; /* the kernel's ticks do not bear cost_ns out */
	uint8_t mergeable;     /* this and the rest are for merging */
	uint8_t ip_at, payload_at;
	union {
		struct {
			uint16_t payload_sum;
			uint16_t room; /* how much may be sent as one segment from its offset */
		};
		/* Of the flow that an untracked packet pins all the same, if it has a serial. */
		uint32_t flow_number;
	};
	uint8_t data[] __attribute__((aligned(8)));
};

/* Fetches all but the frame. The packet may have been freed. */
static inline void scap_held_prefetch(const void *packet)
{
	const size_t last = sizeof(struct scap_held_packet) - 1;

	__builtin_prefetch(packet, 1);
	__builtin_prefetch((const char *)packet + last / 2, 1);
	__builtin_prefetch((const char *)packet + last, 1);
}

struct scap_fifo {
	struct scap_held_packet *first, *last;
};

static inline void scap_fifo_append(struct scap_fifo *fifo, struct scap_held_packet *packet)
{
	packet->next = NULL;
	if (fifo->first)
		fifo->last->next = packet;
	else
		fifo->first = packet;
	fifo->last = packet;
}

static inline struct scap_held_packet *scap_fifo_pop(struct scap_fifo *fifo)
{
	struct scap_held_packet *packet = fifo->first;

	if (packet)
		fifo->first = packet->next;
	return packet;
}

/* Returns the packet that followed before, or the first if that is NULL. There must be one. */
static inline struct scap_held_packet *scap_fifo_take_after(struct scap_fifo *fifo,
							    struct scap_held_packet *before)
{
	struct scap_held_packet **link = before ? &before->next : &fifo->first, *packet = *link;

	*link = packet->next;
	if (fifo->last == packet)
		fifo->last = before;
	return packet;
}

/* The packet's flow, unless a new connection has taken over the tuple since. */
static inline struct scap_feed_flow *scap_held_flow(const struct scap_held_packet *packet)
{
	return packet->flow && packet->flow->serial == packet->serial ? packet->flow : NULL;
}

#endif
