/* SPDX-License-Identifier: GPL-2.0-only */
/* Decides what becomes of an arriving packet, and queues a copy of it if the engine is to see it.
 */
#include "core/checksum.h"
#include "lib/feed/shard/shard.h"

/* A kernel entry is worth its slot after a few drops. If its bucket was full, try again later. */
#define DROPS_BEFORE_OFFLOAD 3
#define DROPS_BETWEEN_OFFLOADS 32

/* After this long, a datagram's id may be another's. */
#define DATAGRAM_MS 1000

/* A bare ACK belongs to the head until the other side's head has been acknowledged. */
static bool is_tail(const struct scap_trial *trial)
{
	const struct scap_segment *segment = &trial->segment;
	const struct scap_feed_flow *flow = trial->flow;
	int other = !segment->side;

	if (segment->len)
		return trial->tail;
	return !(segment->tcp_flags & SCAP_TCP_CONTROL) &&
	       scap_flow_frontier(flow)->acked[segment->side] >=
		       SCAP_MAX(scap_head_end(flow, other), flow->sifting.rescued_to[other]);
}

/* Is for each copy of an arrival, which counts as queued from here on. */
static void count_in(struct scap_lane *lane, struct scap_held_packet *packet,
		     const struct scap_packet *layout)
{
	const struct scap_frame *frame = &packet->view.frame;

	if (frame->flags & SCAP_FRAME_CHECKSUM_UNFINISHED && !lane->config.options->verbatim)
		scap_checksum_finish(packet->data, frame->captured_len, layout);
	scap_epochs_add(&lane->epochs, packet->view.number, frame->time_ns,
			scap_wait_in(packet->place));
	lane->counters.queued++;
}

static struct scap_held_packet *copy(struct scap_lane *lane, const struct scap_arrival *arrival,
				     int level, int spill)
{
	struct scap_held_packet *packet =
		spill == SCAP_NO_SPILL || scap_paging_has_room(lane) ?
			scap_lane_copy(lane, &arrival->view, level, SCAP_PLACE_SPILL) :
			NULL;

	if (packet)
		count_in(lane, packet, &arrival->packet);
	return packet;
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

/* An engine can do nothing with part of a datagram, so the first fragment to come decides. */
static bool is_crowded_out(struct scap_lane *lane, const struct scap_packet *packet, int level,
			   const struct scap_feed_flow *flow)
{
	bool crowding = scap_shed_is_crowding(lane, level, flow);
	struct scap_datagram_fate *fate;

	if (!(packet->flags & SCAP_PACKET_FRAGMENT))
		return crowding;
	fate = &lane->datagrams[packet->datagram % SCAP_RECENT_DATAGRAMS];
	if (!fate->known || fate->datagram != packet->datagram ||
	    lane->now_ms - fate->since_ms >= DATAGRAM_MS)
		*fate = (struct scap_datagram_fate){ packet->datagram, lane->now_ms, true,
						     crowding };
	fate->shed |= crowding && !scap_shed_has_room_for(lane, level, SCAP_WORTH_A_DATAGRAMS_REST);
	return fate->shed;
}

static void admit_untracked(struct scap_lane *lane, const struct scap_arrival *arrival)
{
	int level = scap_classifier_level(lane->config.classifier, &arrival->view.frame,
					  &arrival->packet);
	int spill = scap_paging_choose(lane, NULL, &arrival->view.frame, level, false);
	struct scap_held_packet *packet = NULL;

	if (!is_crowded_out(lane, &arrival->packet, level, NULL))
		while (!(packet = copy(lane, arrival, level, spill)) && make_room(lane, level))
			continue;
	if (!packet) {
		scap_account_untracked(lane, arrival->view.frame.time_ns, reason_for_no_room(lane));
		return;
	}
	packet->segment.fragment = arrival->packet.flags & SCAP_PACKET_FRAGMENT;
	scap_place(lane, packet, &arrival->packet);
}

/* Returns true if the packet has been parked. */
static bool park(struct scap_lane *lane, const struct scap_arrival *arrival,
		 const struct scap_trial *trial, enum scap_reason reason)
{
	struct scap_feed_flow *flow = trial->flow;
	const struct scap_held_packet model = { .view = arrival->view,
						.flow = flow,
						.segment = trial->segment,
						.serial = flow->serial,
						.level = flow->level };
	struct scap_held_packet *packet;

	/* What it holds is older, and must not come after this one. */
	scap_lookback_release(lane, flow, &flow->lookback);
	packet = scap_park(lane, &model, reason, scap_flow_is_begun(flow));
	if (!packet)
		return false;
	count_in(lane, packet, &arrival->packet);
	flow->core.pins++;
	flow->drops++;
	return true;
}

static void drop(struct scap_lane *lane, const struct scap_trial *trial, enum scap_reason reason)
{
	lane->counters.by_reason[reason]++;
	scap_account_segment(lane, trial->flow, &trial->segment, reason);
	trial->flow->drops++;
}

/* The flow's queued packets are still a valid beginning, so only what follows is given up. */
static void give_up(struct scap_lane *lane, const struct scap_arrival *arrival,
		    const struct scap_trial *trial)
{
	const struct scap_segment *segment = &trial->segment;
	struct scap_feed_flow *flow = trial->flow;
	int64_t head = (int64_t)lane->config.options->head;
	enum scap_reason reason = reason_for_no_room(lane);
	/* The next ACK makes up for it, and a long flow may have many requests to come. */
	bool is_spare_ack = !segment->len && !segment->fragment && segment->acked > head &&
			    !(segment->tcp_flags & SCAP_TCP_CONTROL);

	if (scap_flow_is_past(flow, segment, head))
		scap_disposition_cut_if_past(lane, flow, segment, head, reason);
	else if (!flow->disposition.reason && !is_spare_ack)
		scap_disposition_refuse(lane, flow, reason);
	if (!(segment->anchor || flow->disposition.reason) || !park(lane, arrival, trial, reason))
		drop(lane, trial, reason);
}

/* Returns true if a packet that is not wanted for its own sake has been dealt with. */
static bool withholds(struct scap_lane *lane, const struct scap_arrival *arrival,
		      const struct scap_trial *trial, enum scap_reason reason)
{
	struct scap_feed_flow *flow = trial->flow;

	if (!flow->disposition.reason && scap_lookback_wants(lane, trial, &flow->lookback))
		return false;
	if (!flow->disposition.reason || !park(lane, arrival, trial, reason))
		drop(lane, trial, reason);
	return true;
}

/* Returns true if the packet would have been withheld, and has been booked as that. */
static bool rehearse(struct scap_lane *lane, const struct scap_trial *trial,
		     enum scap_reason reason)
{
	struct scap_feed_flow *flow = trial->flow;

	if (!flow->disposition.reason &&
	    scap_disposition_spares(flow, &flow->admitted, &trial->segment, true))
		return false;
	scap_account_segment(lane, flow, &trial->segment, reason);
	lane->counters.dry_run[scap_reason_outcome(reason)]++;
	return true;
}

static void admit_trial(struct scap_lane *lane, const struct scap_arrival *arrival,
			struct scap_trial *trial)
{
	struct scap_feed_flow *flow = trial->flow;
	bool dry_run = lane->config.options->dry_run, tail = false;
	struct scap_held_packet *packet = NULL;
	enum scap_reason reason;

	/* Making room may cut this very flow, so each try decides afresh. */
	do {
		int spill = SCAP_NO_SPILL;

		reason = scap_judge_arrival(lane, trial);
		if (reason && !dry_run && withholds(lane, arrival, trial, reason))
			return;
		/* A lookback has a bound of its own, which only anchors outlast. */
		if ((!reason || trial->segment.anchor) &&
		    is_crowded_out(lane, &arrival->packet, flow->level, flow))
			break;
		tail = is_tail(trial);
		if (!reason)
			spill = scap_paging_choose(lane, flow, trial->frame, flow->level, tail);
		packet = copy(lane, arrival, flow->level, spill);
	} while (!packet && make_room(lane, flow->level));
	if (!packet) {
		give_up(lane, arrival, trial);
		return;
	}

	packet->flow = flow;
	packet->serial = flow->serial;
	packet->segment = trial->segment;
	packet->tail = tail;
	flow->core.pins++;
	scap_disposition_note_admitted(flow);
	if (reason && !dry_run) {
		scap_lookback_add(lane, trial, &flow->lookback, packet, reason);
	} else if (reason && rehearse(lane, trial, reason)) {
		scap_place_in_queue(lane, packet);
	} else if (!flow->lookback.listed ||
		   scap_lookback_makes_way(lane, trial, &flow->lookback, packet)) {
		scap_place(lane, packet, &arrival->packet);
	}
}

static void admit_tracked(struct scap_lane *lane, const struct scap_arrival *arrival,
			  struct scap_feed_flow *flow, const struct scap_segment *segment)
{
	struct scap_trial trial = { .flow = flow,
				    .sifting = &flow->sifting,
				    .frame = &arrival->view.frame,
				    .layout = arrival->packet,
				    .segment = *segment };

	scap_anchor_note(lane, &trial);
	scap_disposition_review(lane, flow, segment);
	trial.tail = scap_head_note(lane, &trial);
	scap_screen_note(lane, &trial);
	admit_trial(lane, arrival, &trial);
	/* The kernel has let this side of a refused connection pass so far. */
	if (flow->disposition.reason && segment->tcp && scap_segment_opens(segment)) {
		scap_offload_review(lane, flow);
		flow->drops = DROPS_BEFORE_OFFLOAD;
	}
	if (flow->drops >= DROPS_BEFORE_OFFLOAD) {
		flow->drops = DROPS_BEFORE_OFFLOAD - DROPS_BETWEEN_OFFLOADS;
		scap_offload_add(lane, flow);
	}
}

/* With BIG TCP, offloads make packets longer than an IP header can say, and engines read none. */
static bool is_truncated(const struct scap_frame *frame, const struct scap_packet *packet)
{
	uint32_t longest = UINT16_MAX + (packet->key.ip_version == 6 ? SCAP_IPV6_HEADER_LEN : 0);

	return frame->captured_len < frame->wire_len ||
	       (packet->flags & SCAP_PACKET_HOSTS && frame->wire_len > packet->ip_at + longest);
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
	lane->counters.truncated += is_truncated(frame, &arrival->packet);
}
