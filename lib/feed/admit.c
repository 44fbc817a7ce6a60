/* SPDX-License-Identifier: GPL-2.0-only */
/* Decides what becomes of an arriving packet, and queues a copy of it if the engine is to see it.
 */
#include <string.h>

#include "core/checksum.h"
#include "lib/feed/lane.h"

/* A kernel entry is worth its slot after a few drops. If its bucket was full, try again later. */
#define DROPS_BEFORE_OFFLOAD 3
#define DROPS_BETWEEN_OFFLOADS 32

struct decision {
	struct scap_segment segment; /* as the engine is to see it */
	enum scap_fate fate;
	enum scap_reason reason; /* for whatever is withheld */
};

/* Forged numbers can put a segment at any offset, so the bytes must really have been sent too. */
static bool is_past(const struct scap_feed_flow *flow, const struct scap_segment *segment,
		    int64_t limit)
{
	return scap_cutoff_exceeded(segment, limit) &&
	       flow->core.half[segment->side].bytes - segment->len >= (uint64_t)limit;
}

static struct decision decide(struct scap_lane *lane, struct scap_feed_flow *flow,
			      const struct scap_segment *segment)
{
	struct decision decision = { *segment, SCAP_FATE_PASS, SCAP_REASON_ORIGINAL };
	uint64_t fixed = lane->config.options->cutoff;

	if (flow->withheld) {
		if (!scap_reason_spares(flow->withheld, segment))
			decision = (struct decision){ *segment, SCAP_FATE_DROP, flow->withheld };
		return decision;
	}
	if (fixed != SCAP_UNLIMITED && is_past(flow, segment, (int64_t)fixed))
		scap_cut_if_past(lane, flow, segment, (int64_t)fixed, SCAP_REASON_CUTOFF);
	if (lane->backlogged && is_past(flow, segment, lane->level[flow->level].cutoff))
		scap_cut_if_past(lane, flow, segment, lane->level[flow->level].cutoff,
				 SCAP_REASON_OVERLOAD);
	if (scap_cut_any(&flow->cut)) {
		decision.fate = scap_cutoff_apply(&flow->cut, &flow->admitted, &decision.segment);
		decision.reason = scap_cut_reason(flow, segment->side);
	}
	return decision;
}

/* A bare ACK belongs to the head until the other side's head has been acknowledged. */
static bool is_tail(const struct scap_lane *lane, const struct scap_feed_flow *flow,
		    const struct scap_segment *segment)
{
	int64_t head = (int64_t)lane->config.options->head;

	if (segment->len)
		return is_past(flow, segment, head);
	return !(segment->tcp_flags & SCAP_TCP_CONTROL) &&
	       flow->admitted.acked[segment->side] >= head;
}

static struct scap_held_packet *copy(struct scap_lane *lane, const struct scap_arrival *arrival,
				     int level)
{
	const struct scap_frame *frame = &arrival->view.frame;
	size_t used = lane->packets.arena.used;
	struct scap_held_packet *packet =
		scap_pool_alloc(&lane->packets, (uint32_t)sizeof(*packet) + frame->captured_len);

	if (!packet)
		return NULL;
	*packet = (struct scap_held_packet){
		.view = arrival->view,
		.since_ms = lane->now_ms,
		.size = (uint32_t)(lane->packets.arena.used - used),
		.level = (uint8_t)level,
	};
	packet->view.frame.data = memcpy(packet->data, frame->data, frame->captured_len);
	if (frame->flags & SCAP_FRAME_CHECKSUM_UNFINISHED)
		scap_checksum_finish(packet->data, frame->captured_len, &arrival->packet);
	lane->level[level].bytes += packet->size;
	return packet;
}

static void enqueue(struct scap_lane *lane, struct scap_held_packet *packet)
{
	lane->counters.queued++;
	scap_gather_add(lane, packet);
}

static bool make_room(struct scap_lane *lane, int level)
{
	scap_gather_seal(lane);
	if (!lane->config.live || lane->config.options->dry_run)
		return scap_lane_wait_for_room(lane);
	return scap_shed_something(lane, level);
}

static enum scap_reason reason_for_no_room(const struct scap_lane *lane)
{
	return lane->stopping ? SCAP_REASON_STOPPED : SCAP_REASON_MEMORY;
}

static void admit_untracked(struct scap_lane *lane, const struct scap_arrival *arrival)
{
	int level = scap_classifier_level(lane->config.classifier, &arrival->view.frame,
					  &arrival->packet);
	struct scap_held_packet *packet;

	while (!(packet = copy(lane, arrival, level)))
		if (!make_room(lane, level)) {
			scap_account_untracked(lane, arrival->view.frame.time_ns,
					       reason_for_no_room(lane));
			return;
		}
	packet->segment.fragment = arrival->packet.flags & SCAP_PACKET_FRAGMENT;
	enqueue(lane, packet);
}

static void drop(struct scap_lane *lane, struct scap_feed_flow *flow,
		 const struct scap_segment *segment, enum scap_reason reason)
{
	lane->counters.by_reason[reason]++;
	scap_account_segment(lane, flow, segment, reason, true);
	if (++flow->drops % DROPS_BETWEEN_OFFLOADS == DROPS_BEFORE_OFFLOAD)
		scap_offload_add(lane, flow);
}

/* The flow's queued packets are still a valid beginning, so only what follows is given up. */
static void give_up(struct scap_lane *lane, struct scap_feed_flow *flow,
		    const struct scap_segment *segment)
{
	int64_t head = (int64_t)lane->config.options->head;
	enum scap_reason reason = reason_for_no_room(lane);

	if (is_past(flow, segment, head))
		scap_cut_if_past(lane, flow, segment, head, reason);
	else if (!flow->withheld)
		scap_cut_withhold(lane, flow, reason);
	drop(lane, flow, segment, reason);
}

static void admit_tracked(struct scap_lane *lane, const struct scap_arrival *arrival,
			  struct scap_feed_flow *flow, const struct scap_segment *segment)
{
	bool dry_run = lane->config.options->dry_run;
	struct scap_held_packet *packet;
	struct decision decision;

	/* Making room may cut this very flow, so each try decides afresh. */
	do {
		decision = decide(lane, flow, segment);
		if (decision.fate == SCAP_FATE_DROP && !dry_run) {
			drop(lane, flow, segment, decision.reason);
			return;
		}
		packet = copy(lane, arrival, flow->level);
	} while (!packet && make_room(lane, flow->level));
	if (!packet) {
		give_up(lane, flow, segment);
		return;
	}

	packet->flow = flow;
	packet->serial = flow->serial;
	packet->segment = *segment;
	packet->tail = is_tail(lane, flow, &decision.segment);
	flow->core.pins++;
	scap_plain_note(lane, packet, &arrival->packet);
	if (decision.fate >= SCAP_FATE_STRIP)
		scap_account_segment(lane, flow, segment, decision.reason,
				     decision.fate == SCAP_FATE_DROP);
	if (decision.fate == SCAP_FATE_DROP)
		lane->counters.dry_run[scap_reason_outcome(decision.reason)]++;
	else
		scap_progress_advance(&flow->admitted, &decision.segment);
	if (scap_cut_any(&flow->cut) && !dry_run)
		scap_cut_reshape(lane, packet, &decision.segment, decision.fate);
	enqueue(lane, packet);
}

void scap_admit(struct scap_lane *lane, const struct scap_arrival *arrival)
{
	const struct scap_frame *frame = &arrival->view.frame;
	struct scap_feed_flow *flow = NULL;
	struct scap_segment segment = { .side = arrival->packet.side, .fragment = true };

	if (arrival->packet.flags & SCAP_PACKET_FLOW)
		flow = scap_flows_track(lane, arrival, &segment);
	else if (arrival->follows)
		flow = (struct scap_feed_flow *)scap_flow_table_find(
			&lane->flows, &arrival->packet.key, arrival->hash);
	if (flow)
		admit_tracked(lane, arrival, flow, &segment);
	else
		admit_untracked(lane, arrival);
	/* Last, since waiting for room lets others read the counters, which must add up. */
	lane->counters.seen++;
	lane->counters.truncated += frame->captured_len < frame->wire_len;
}
