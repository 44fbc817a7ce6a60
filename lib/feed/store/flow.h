/* SPDX-License-Identifier: GPL-2.0-only */
/* What the feed keeps for each flow and each waiting packet. The lane's lock guards both. */
#ifndef SCAP_FEED_FLOW_H
#define SCAP_FEED_FLOW_H

#include <sys/queue.h>

#include "lib/base/community_id.h"
#include "lib/feed/feed.h"
#include "lib/feed/store/disposition.h"
#include "lib/triage/triage.h"
#include "lib/watchdog/marks.h"

/* Priorities as indexes: 0 is the lowest. */
#define SCAP_LEVELS (SCAP_HIGHEST_PRIORITY - SCAP_LOWEST_PRIORITY + 1)
#define SCAP_DEFAULT_LEVEL (-SCAP_LOWEST_PRIORITY)

/* What a TCP packet is, if nothing about it needs the engine's attention. */
enum scap_plain { SCAP_NOT_PLAIN, SCAP_PLAIN_ACK, SCAP_PLAIN_FULL, SCAP_PLAIN_SHORT };

/* What a packet's memory counts towards. */
enum scap_place {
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
	struct scap_feed_flow *flow; /* pinned; NULL if the packet has none */
	struct scap_segment segment;
	uint32_t serial; /* the flow's, when the packet arrived */
	union {
		/* When it joined its queue. The shared tail's order relies on that. */
		uint32_t since_ms;
		uint32_t cost_ns; /* once the engine has it */
	};
	uint32_t size; /* in the arena */
	uint8_t level;
	/* The reason under which it counts: if delivered, or in a lookback or parked, if not. */
	uint8_t form;
	uint8_t place;
	bool tail;
	bool in_parking_pool : 1;
	bool shows_gap : 1;    /* it is the last payload that its side has parked */
	uint8_t reception : 2; /* an enum scap_reception */
	bool reviewable : 1;   /* see scap_lane_review() */
	bool may_be_pause : 1; /* the kernel's ticks do not bear cost_ns out */
	uint8_t plain;	       /* this and the rest are for merging */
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
	uint16_t usual_len;   /* of its last segment below the MSS that had no PSH; or 0 */
	uint16_t mss;	      /* 0 until its SYN has been seen */
	uint8_t window_scale; /* 1 more than the shift; 0 if it offered none */
	uint8_t ttl;
	bool has_timestamps;
	bool odd; /* enough not to merge the connection at all */
};

enum scap_away { SCAP_AWAY_HEADS, SCAP_AWAY_TAILS, SCAP_AWAY_DEFERRED, SCAP_AWAY_KINDS };

/* A tuple's packets that are paged or deferred, of this connection and of earlier ones. */
struct scap_absence {
	uint32_t packets[SCAP_AWAY_KINDS];
	uint32_t packets_on_disk[SCAP_AWAY_KINDS];
	struct scap_fifo deferred; /* those at hand */
	TAILQ_ENTRY(scap_feed_flow) link;
	struct scap_skip on_disk[2];
	uint64_t on_disk_from_ns; /* none of those is older */
};

/* Why a flow has been deferred, from the least telling. */
enum scap_suspicion {
	SCAP_SUSPICION_NONE,
	SCAP_SUSPICION_COST,
	SCAP_SUSPICION_SOURCE,
	SCAP_SUSPICION_SLOW_PACKET,
};

/* What a connection has cost the engine. */
struct scap_watch {
	struct scap_effort total, recent;
	struct scap_effort unreported; /* to its client's entry */
	struct scap_liability liability;
	uint32_t liable_serial; /* the connection that liability is of */
	uint32_t offences, offended_ms;
	uint32_t generation, looked_ms; /* of the marks, when mark was read */
	uint32_t answer_seq;
	uint32_t merged; /* packets since the last that was not */
	uint8_t mark, suspicion;
	uint8_t handshake, opener;
	bool costly, has_overrun, has_offended;
	bool opener_is_reopening; /* its last SYN is unanswered */
	bool proven_earlier;	  /* by a handshake of a connection whose packets still wait */
	uint32_t deferred_packets;
	uint64_t deferred_bytes;
};

/* One side's last anchor. anchor.c says what that is. */
struct scap_anchor {
	uint32_t edge;	     /* the right edge of its window, as a sequence number */
	uint32_t flow_bytes; /* the flow's payload so far, at the last that had some itself */
	/* 1 more than the shift that its SYN has offered; 0 if none, and SCAP_NO_SYN without one.
	 */
	uint8_t scale;
	uint8_t shed; /* anchors since the last that was served, up to a window's worth */
	bool has_acked, has_closed, has_acked_fin;
};

#define SCAP_NO_SYN UINT8_MAX

struct scap_anchors {
	struct scap_anchor side[2];
	uint32_t latest_ms;    /* by the packets' clock */
	uint8_t next_scale[2]; /* of each side's latest SYN, which may be the next connection's */
	bool some_were_shed;
};

/* A cut connection's last packets, which are shed only once no hit can call for them. */
struct scap_lookback {
	struct scap_fifo packets;
	struct scap_held_packet *ack; /* the last bare one to have left them, or NULL */
	struct scap_fifo *kept;	      /* where its packets go on to; NULL for the lane's queues */
	uint32_t count, payload_bytes;
	TAILQ_ENTRY(scap_feed_flow) link;
	uint64_t listed_ns;
	bool listed;
};

/* A tuple's packets that wait outside the queues, in order of arrival. */
struct scap_parked {
	struct scap_fifo packets;
	uint32_t count;
	TAILQ_ENTRY(scap_feed_flow) link;
};

/* Which of a connection's payload is head. */
struct scap_head {
	int64_t size;
	int64_t start[2]; /* of the latest */
	int64_t promoted_to[2];
	int64_t request_acked; /* by the client's latest payload */
	uint64_t renewed_bytes[2];
	uint8_t luck; /* its share of the jitter */
	bool never_cut;
};

/* The last bytes of a side that have been scanned, in which a literal may begin. */
struct scap_seam {
	int64_t end; /* the offset just past them */
	uint8_t len;
	uint8_t bytes[SCAP_TRIAGE_SEAM];
};

/* Where the scanning of a connection's tail stands. */
struct scap_sifting {
	struct scap_seam seam[2];
	int64_t rescued_to[2];
	bool begun[2];
	bool after_fragment[2]; /* where that segment ended is unknown until the next has come */
};

/* How far a connection's head has been scanned, without a gap. */
struct scap_screening {
	struct scap_seam seam[2];
	uint8_t passed_at; /* the flow's interest when it was passed over */
};

/* What the engine knows of the tuple's connection that it has come to. */
struct scap_engine_view {
	uint64_t taken_ns, inspected_ns; /* the times of its last packets; 0 before the first */
	uint32_t serial;
	uint32_t era;
	bool forgotten;
};

/* For a flow with skips that the ledger does not have yet. */
struct scap_unlisted {
	TAILQ_ENTRY(scap_feed_flow) link;
	uint64_t from_ns; /* no packet of them is older */
	uint32_t since_ms;
	bool waits;
};

struct scap_feed_flow {
	struct scap_flow core;
	uint32_t serial; /* tells the connections on one tuple, and a record's owners, apart */
	uint8_t level;
	uint8_t kernel_sides;	   /* a bit for each that its kernel entry cuts */
	uint8_t interest;	   /* the best hit that screening has had */
	bool two_way;		   /* both directions of the tuple have been seen */
	bool may_follow_untracked; /* packets from when the table was full still waited */
	bool reused;		   /* an earlier connection has had the tuple */
	bool has_gaps;		   /* packets of the tuple have been withheld */
	int64_t read_to[2];	   /* with a kernel entry: how far the ring has shown each side */
	int kernel_slot;
	int drops;		/* in user space, towards the next try for a kernel entry */
	uint32_t queued_heads;	/* of the tuple */
	uint32_t queued_shared; /* the tuple's packets in the shared tail */
	struct scap_disposition disposition;
	int64_t received[2]; /* how much of the side its peer has acknowledged */
	bool unscanned;	     /* for a while from unscanned_ms, since scanning was too much */
	uint32_t unscanned_ms;
	uint32_t rescues;
	struct scap_head head;
	struct scap_sifting sifting;
	struct scap_progress admitted;
	struct scap_progress committed; /* by the packets that can no longer be shed as tail */
	uint32_t committed_serial;	/* the connection that the latest of those belongs to */
	struct scap_fifo tail; /* the tuple's first waiting tail packet, and all behind it */
	TAILQ_ENTRY(scap_feed_flow) tail_link;
	LIST_ENTRY(scap_feed_flow) kernel_link;
	struct scap_fifo gathered;
	struct scap_feed_flow *next_gathered;
	struct scap_habits habits[2];
	struct scap_skips *skips; /* NULL until something is skipped */
	struct scap_anchors anchors;
	struct scap_lookback lookback;
	struct scap_parked parked;
	struct scap_engine_view engine_view;
	struct scap_watch watch;
	struct scap_absence away;
	struct scap_progress arrived; /* admitted, as it will be once the paged packets are back */
	struct scap_screening screening;
	struct scap_unlisted unlisted;
	struct scap_bypass *bypass; /* the engine's record of the tuple's latest bypass, or NULL */
	struct scap_pseudo_ports pseudo_ports;
	uint64_t latest_ns; /* unlike core.last_ns, it does not follow a clock that steps back */
};

static inline bool scap_flow_is_paged(const struct scap_feed_flow *flow)
{
	return flow->away.packets[SCAP_AWAY_HEADS] || flow->away.packets[SCAP_AWAY_TAILS];
}

/* Returns true if the engine has been given some of the connection, or is about to be. */
static inline bool scap_flow_is_begun(const struct scap_feed_flow *flow)
{
	return flow->disposition.admitted || flow->engine_view.serial == flow->serial;
}

/* What the next packet from the wire follows. */
static inline const struct scap_progress *scap_flow_frontier(const struct scap_feed_flow *flow)
{
	return scap_flow_is_paged(flow) ? &flow->arrived : &flow->admitted;
}

/* Whether it has its side's first byte. */
static inline bool scap_segment_opens(const struct scap_segment *segment)
{
	return segment->len && !segment->offset;
}

static inline struct scap_skip scap_skip_of(const struct scap_segment *segment)
{
	int64_t from = SCAP_MAX(segment->offset, 0);

	return (struct scap_skip){ from, from + segment->len, 1, segment->len };
}

static inline void scap_skip_add(struct scap_skip *sum, const struct scap_skip *skip)
{
	/* A bare ACK has a place but no extent, and must not stretch a range of payload. */
	if (!sum->bytes && (skip->bytes || !sum->packets)) {
		sum->from = skip->from;
		sum->to = skip->to;
	} else if (skip->bytes) {
		sum->from = SCAP_MIN(sum->from, skip->from);
		sum->to = SCAP_MAX(sum->to, skip->to);
	}
	sum->packets += skip->packets;
	sum->bytes += skip->bytes;
}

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

static inline bool scap_serial_is_up_to(uint32_t serial, uint32_t last)
{
	return (int32_t)(serial - last) <= 0;
}

/* Forged numbers can put a segment at any offset, so the bytes must really have been sent too. */
static inline bool scap_flow_is_past(const struct scap_feed_flow *flow,
				     const struct scap_segment *segment, int64_t limit)
{
	return scap_cutoff_exceeded(segment, limit) &&
	       flow->core.half[segment->side].bytes - segment->len >= (uint64_t)limit;
}

/* An engine that has bypassed a flow still needs to see it open and close. */
static inline bool scap_reason_spares(enum scap_reason reason, const struct scap_segment *segment)
{
	return segment->fragment ||
	       (reason == SCAP_REASON_BYPASS && segment->tcp_flags & SCAP_TCP_CONTROL);
}

/* Whether the packet was waiting when its connection was refused or bypassed. */
static inline bool scap_held_is_purged(const struct scap_held_packet *packet)
{
	const struct scap_purge *purge = packet->flow ? &packet->flow->disposition.purge : NULL;

	return purge && purge->reason && scap_serial_is_up_to(packet->serial, purge->last_serial) &&
	       packet->view.number <= purge->last_number;
}

/* Why a queued packet is no longer to be delivered, or 0. */
static inline enum scap_reason scap_held_purge_reason(const struct scap_held_packet *packet)
{
	if (!scap_held_is_purged(packet) ||
	    scap_reason_spares(packet->flow->disposition.purge.reason, &packet->segment))
		return SCAP_REASON_ORIGINAL;
	return packet->flow->disposition.purge.reason;
}

#endif
