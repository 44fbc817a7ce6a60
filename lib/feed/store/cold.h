/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What a flow needs only once its packets wait, are cut, or cost much. cold_records.h
 * says where it comes from. The shard's lock guards it.
 */
#ifndef SCAP_FEED_STORE_COLD_H
#define SCAP_FEED_STORE_COLD_H

#include "lib/base/community_id.h"
#include "lib/feed/store/disposition.h"
#include "lib/feed/store/packet.h"
#include "lib/report/ledger_record.h"
#include "lib/source/cut_filter.h"
#include "lib/triage/ciphertext.h"
#include "lib/triage/message.h"
#include "lib/triage/triage.h"
#include "lib/watchdog/marks.h"

/* Uninspected payload lies in [from, to). */
struct scap_skip {
	int64_t from, to;
	uint64_t packets, bytes;
};

/* What decides how much of one side's payload may be merged. */
struct scap_merging {
	int64_t window_edge;		/* of its data, as the other side has last allowed */
	int64_t resent_from, resent_to; /* spans what it has sent twice */
	int64_t taken;			/* how far the worker has come with its mergeable data */
	int64_t highest;		/* of all its payload, believable or not */
};

enum scap_spill_kind {
	SCAP_SPILLED_HEADS,
	SCAP_SPILLED_TAILS,
	SCAP_SPILLED_DEFERRED,
	SCAP_SPILLED_KINDS
};

/* A tuple's packets that are paged or deferred, of this connection and of earlier ones. */
struct scap_spilled {
	uint32_t packets[SCAP_SPILLED_KINDS];
	uint32_t packets_on_disk[SCAP_SPILLED_KINDS];
	struct scap_fifo deferred; /* those at hand */
	TAILQ_ENTRY(scap_feed_flow) link;
	struct scap_skip on_disk[2];
	uint64_t on_disk_from_ns; /* none of those is older */
};

/* What a connection has cost the engine. */
struct scap_flow_cost {
	struct scap_effort total, recent;
	uint64_t earlier_weight; /* carried before it had this record, at a cost that is unknown */
	struct scap_effort unreported; /* to its client's entry */
	struct scap_liability liability;
	uint32_t liable_serial; /* the connection that liability is of */
	uint32_t offences, offended_ms;
	uint32_t generation, looked_ms; /* of the marks, when mark was read */
	uint32_t merged;		/* packets since the last that was not */
	uint8_t mark, suspicion;
	bool costly : 1, has_overrun : 1, has_offended : 1;
	uint32_t deferred_packets;
	uint64_t deferred_bytes;
};

/* anchor.h says what an anchor is. */
struct scap_anchors {
	struct scap_anchor {
		uint32_t flow_bytes; /* the flow's payload so far, at the side's last that had some
				      */
		uint8_t shed;	     /* since the last that was served, up to a window's worth */
		bool has_acked, has_closed, has_acked_fin;
	} side[2];
	uint32_t latest_ms; /* by the packets' clock */
};

/* A cut connection's last packets, which are shed only once no hit can call for them. */
struct scap_lookback {
	struct scap_fifo packets;
	struct scap_held_packet *ack; /* the last bare one to have left them, or NULL */
	struct scap_fifo *kept;	      /* where its packets go on to; NULL for the shard's queues */
	TAILQ_ENTRY(scap_feed_flow) link;
	uint64_t listed_ns;
	uint32_t payload_bytes;
	uint16_t count;
	bool listed;
};

/* A tuple's packets that wait outside the queues, in order of arrival. */
struct scap_parked {
	struct scap_fifo packets;
	uint32_t count;
	TAILQ_ENTRY(scap_feed_flow) link;
};

/* How large a connection's heads are. */
struct scap_head {
	int64_t size;
	int64_t promoted_to[2];
	uint64_t renewed_bytes[2];
	uint8_t jitter; /* its share of cutoff-jitter, in 256ths */
	bool never_cut;
};

/* The last bytes of a side that have been scanned, in which a literal may begin. */
struct scap_seam {
	int64_t end; /* the offset just past them */
	uint8_t len;
	uint8_t bytes[SCAP_TRIAGE_SEAM];
};

/* Where the scanning of a connection's tail stands. */
struct scap_tail_scan {
	struct scap_seam seam[2];
	struct scap_ciphertext ciphertext[2];
	int64_t rescued_to[2];
	bool begun[2];
	bool after_fragment[2]; /* where that segment ended is unknown until the next has come */
};

/* What screening has found in a connection's first head, and how much of that it lets through. */
struct scap_screening {
	struct scap_seam seam[2]; /* how far each side has come, without a gap */
	struct scap_message message[2];
	uint32_t kept_end[2]; /* of each side's last payload that was kept, modulo 2^32 */
	uint8_t interest;     /* the best hit */
	uint8_t depth;	      /* it only grows */
	uint8_t standing;     /* when depth was last weighed; 0 before */
	uint8_t unacked : 2;  /* a bit for each side whose kept_end no kept packet acknowledges */
	uint8_t holes : 2;    /* a bit for each side of which a segment has come early */
	bool shortened : 1;   /* a packet has been left out, and depth has not grown since */
	bool is_fragile : 1;  /* as in a claim */
	bool has_packet : 1, counted : 1;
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

/* A cold record without a waiting packet can be taken away, in this order. */
enum scap_idleness {
	SCAP_IDLE_SPARE, /* the hot record says all that matters */
	SCAP_IDLE_ENDED, /* the connection has closed, and only its ledger record is left to write
			  */
	SCAP_IDLE_KEPT,
	SCAP_IDLE_DEAR, /* the kernel drops its packets, or the watchdog has caught it */
	SCAP_IDLE_KINDS,
	SCAP_NOT_IDLE = SCAP_IDLE_KINDS,
};

struct scap_cold {
	/* Most of these are of the tuple, whose earlier connections may still have packets waiting.
	 */
	uint32_t queued_heads;
	uint32_t queued_shared; /* its packets in the shared tail */
	struct scap_fifo tail;	/* its first waiting tail packet, and all behind it */
	TAILQ_ENTRY(scap_feed_flow) tail_link;
	struct scap_fifo gathered;
	struct scap_feed_flow *next_gathered;
	struct scap_parked parked;
	struct scap_spilled spilled;
	struct scap_engine_view engine_view;
	struct scap_progress committed; /* by the packets that can no longer be shed as tail */
	uint32_t committed_serial;	/* the connection that the latest of those belongs to */
	uint8_t idleness;
	uint8_t range_count;
	TAILQ_ENTRY(scap_feed_flow) idle_link;

	/* The rest is of its present connection. */
	struct scap_disposition disposition;
	int kernel_slot;
	int16_t drops;	      /* in user space, towards the next try for a kernel entry */
	uint8_t kernel_sides; /* a bit for each that its kernel entry cuts */
	bool unscanned;	      /* for a while from unscanned_ms, since scanning was too much */
	uint32_t unscanned_ms;
	uint32_t rescues;
	uint64_t latest_ns; /* unlike core.last_ns, it does not follow a clock that steps back */
	struct scap_head head;
	struct scap_anchors anchors;
	uint16_t usual_len[2]; /* the size that the side keeps to below the MSS, or 0 */
	struct scap_progress admitted;
	struct scap_flow_cost cost;
	union {
		struct scap_merging merging[2];	       /* TCP */
		struct scap_pseudo_ports pseudo_ports; /* all others */
	};
	struct scap_tail_scan tail_scan;
	struct scap_lookback lookback;
	struct scap_screening screening;
	struct scap_progress arrived; /* admitted, as it will be once the paged packets are back */
	int64_t read_to[2]; /* with a kernel entry: how far the ring has shown each side */
	LIST_ENTRY(scap_feed_flow) kernel_link;
	struct scap_unlisted unlisted;
	struct scap_range ranges[SCAP_MOST_RANGES]; /* skipped since its last final record */
};

_Static_assert(sizeof(struct scap_cold) <= 1360, "the arena's next size would waste a sixth");

static inline bool scap_flow_is_paged(const struct scap_feed_flow *flow)
{
	return flow->cold->spilled.packets[SCAP_SPILLED_HEADS] ||
	       flow->cold->spilled.packets[SCAP_SPILLED_TAILS];
}

/* Returns true if the engine has been given some of the connection, or is about to be. */
static inline bool scap_flow_is_begun(const struct scap_feed_flow *flow)
{
	return flow->cold->disposition.admitted || flow->cold->engine_view.serial == flow->serial;
}

/* What the next packet from the wire follows. */
static inline const struct scap_progress *scap_flow_frontier(const struct scap_feed_flow *flow)
{
	return scap_flow_is_paged(flow) ? &flow->cold->arrived : &flow->cold->admitted;
}

/* A hit is delivered with the packets that hold this much of the flow before it. */
#define SCAP_BYTES_BEFORE_HIT 2048

/* Suricata matches a stream about 2,560 bytes at a time, and Snort two segments at a time. */
#define SCAP_BYTES_AFTER_HIT 4096

/* Returns true for payload that leads up to a hit, or closely follows one. */
static inline bool scap_segment_is_rescued(const struct scap_feed_flow *flow,
					   const struct scap_segment *segment)
{
	return segment->len && segment->offset < flow->cold->tail_scan.rescued_to[segment->side];
}

/* Begins a new head on each side, with this segment. */
static inline void scap_head_renew(struct scap_feed_flow *flow, const struct scap_segment *segment)
{
	for (int side = 0; side < 2; side++)
		flow->head_start[side] = SCAP_MAX(
			flow->core.half[side].next - (side == segment->side ? segment->len : 0), 0);
}

/* Returns the offset at which the side's latest head ends. */
static inline int64_t scap_head_end(const struct scap_feed_flow *flow, int side)
{
	const struct scap_head *head = &flow->cold->head;

	if (head->never_cut)
		return SCAP_NO_CUTOFF;
	return SCAP_MAX(flow->head_start[side] + head->size, head->promoted_to[side]);
}

static inline void scap_anchor_note_shed(struct scap_feed_flow *flow, int side, unsigned int count)
{
	struct scap_anchor *anchor = &flow->cold->anchors.side[side];

	anchor->shed = (uint8_t)SCAP_MIN(anchor->shed + count, SCAP_STEPS_PER_WINDOW);
	flow->lost_anchors |= count > 0;
}

/* Returns true if the segment has its side's first byte. */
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
	const struct scap_purge *purge =
		packet->flow && packet->flow->cold ? &packet->flow->cold->disposition.purge : NULL;

	return purge && purge->reason && scap_serial_is_up_to(packet->serial, purge->last_serial) &&
	       packet->view.number <= purge->last_number;
}

/* Why a queued packet is no longer to be delivered, or 0. */
static inline enum scap_reason scap_held_purge_reason(const struct scap_held_packet *packet)
{
	if (!scap_held_is_purged(packet) ||
	    scap_reason_spares(packet->flow->cold->disposition.purge.reason, &packet->segment))
		return SCAP_REASON_ORIGINAL;
	return packet->flow->cold->disposition.purge.reason;
}

#endif
