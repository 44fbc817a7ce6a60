/* SPDX-License-Identifier: GPL-2.0-only */
/* What the feed keeps for each flow and each waiting packet. The lane's lock guards both. */
#ifndef SCAP_FEED_FLOW_H
#define SCAP_FEED_FLOW_H

#include <sys/queue.h>

#include "core/cutoff.h"
#include "lib/feed/feed.h"

/* Priorities as indexes: 0 is the lowest. */
#define SCAP_LEVELS (SCAP_HIGHEST_PRIORITY - SCAP_LOWEST_PRIORITY + 1)
#define SCAP_DEFAULT_LEVEL (-SCAP_LOWEST_PRIORITY)

/* What a TCP packet is, if nothing about it needs the engine's attention. */
enum scap_plain { SCAP_NOT_PLAIN, SCAP_PLAIN_ACK, SCAP_PLAIN_FULL, SCAP_PLAIN_SHORT };

struct scap_held_packet {
	struct scap_feed_packet view;
	struct scap_held_packet *next;
	struct scap_feed_flow *flow; /* pinned; NULL if the packet has none */
	struct scap_segment segment;
	uint32_t serial; /* the flow's, when the packet arrived */
	uint32_t since_ms;
	uint32_t size; /* in the arena */
	uint8_t level;
	uint8_t form; /* the reason under which it counts if delivered */
	bool tail;
	uint8_t plain; /* this and the rest are for merging */
	uint8_t ip_at, payload_at;
	uint16_t payload_sum;
	uint16_t room; /* how much may be sent as one segment from this packet's offset */
	uint8_t data[] __attribute__((aligned(8)));
};

struct scap_fifo {
	struct scap_held_packet *first, *last;
};

/* Uninspected payload lies in [from, to). */
struct scap_skip {
	int64_t from, to;
	uint64_t packets, bytes;
};

struct scap_skips {
	struct scap_skip by[2][SCAP_FLOW_REASONS];
};

/* How one side of a connection usually looks, and what the engine expects of it. */
struct scap_habits {
	int64_t window_edge;		/* of its data, as the other side has last allowed */
	int64_t resent_from, resent_to; /* spans what it has sent twice */
	int64_t taken;			/* how far the worker has come with its plain data */
	int64_t highest;		/* of all its payload, believable or not */
	uint32_t timestamp;
	uint32_t timestamp_advance;
	uint16_t mss;	      /* 0 until its SYN has been seen */
	uint8_t window_scale; /* 1 more than the shift; 0 if it offered none */
	uint8_t ttl;
	bool has_timestamps;
	bool odd; /* enough not to merge the connection at all */
};

struct scap_feed_flow {
	struct scap_flow core;
	uint32_t serial; /* tells the connections on one tuple, and a record's owners, apart */
	uint8_t level;
	uint8_t cut_reason[2];
	uint8_t withheld;      /* a reason to admit no more of the flow */
	uint8_t drops;	       /* in user space, modulo 256 */
	uint8_t doomed_reason; /* a reason to drop what is queued of the connection doomed_serial */
	uint32_t doomed_serial;
	int kernel_slot;
	struct scap_cut cut;
	struct scap_progress admitted;
	struct scap_progress committed; /* by the packets that can no longer be shed as tail */
	struct scap_fifo tail;		/* the first waiting tail packet, and all behind it */
	TAILQ_ENTRY(scap_feed_flow) tail_link;
	LIST_ENTRY(scap_feed_flow) kernel_link;
	struct scap_fifo gathered;
	struct scap_feed_flow *next_gathered;
	struct scap_habits habits[2];
	struct scap_skips *skips; /* NULL until something is skipped */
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

/* The packet's flow, unless a new connection has taken over the tuple since. */
static inline struct scap_feed_flow *scap_held_flow(const struct scap_held_packet *packet)
{
	return packet->flow && packet->flow->serial == packet->serial ? packet->flow : NULL;
}

/* An engine that has bypassed a flow still needs to see it open and close. */
static inline bool scap_reason_spares(enum scap_reason reason, const struct scap_segment *segment)
{
	return segment->fragment ||
	       (reason == SCAP_REASON_BYPASS && segment->tcp_flags & SCAP_TCP_CONTROL);
}

/* Why a queued packet is no longer to be delivered, or 0. */
static inline enum scap_reason scap_held_doom(const struct scap_held_packet *packet)
{
	const struct scap_feed_flow *flow = packet->flow;

	if (!flow || !flow->doomed_reason || flow->doomed_serial != packet->serial ||
	    scap_reason_spares(flow->doomed_reason, &packet->segment))
		return SCAP_REASON_ORIGINAL;
	return flow->doomed_reason;
}

#endif
