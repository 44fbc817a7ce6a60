/* SPDX-License-Identifier: GPL-2.0-only */
/* Decides what becomes of an arriving packet, and queues a copy of it if the engine is to see it.
 */
#include "core/checksum.h"
#include "lib/feed/lane.h"

/* A kernel entry is worth its slot after a few drops. If its bucket was full, try again later. */
#define DROPS_BEFORE_OFFLOAD 3
#define DROPS_BETWEEN_OFFLOADS 32

/* After this long, a datagram's id may be another's. */
#define DATAGRAM_MS 1000

/* A bare ACK belongs to the head until the other side's head has been acknowledged. */
static bool is_tail(const struct scap_trial *trial, const struct scap_segment *segment)
{
	const struct scap_feed_flow *flow = trial->flow;
	int other = !segment->side;

	if (segment->len)
		return trial->tail;
	return !(segment->tcp_flags & SCAP_TCP_CONTROL) &&
	       scap_flow_frontier(flow)->acked[segment->side] >=
		       SCAP_MAX(scap_head_end(flow, other), flow->sifting.rescued_to[other]);
}

static struct scap_held_packet *copy(struct scap_lane *lane, const struct scap_arrival *arrival,
				     int level, int spill)
{
	const struct scap_frame *frame = &arrival->view.frame;
	struct scap_held_packet *packet =
		spill == SCAP_NO_SPILL || scap_paging_has_room(lane) ?
			scap_lane_copy(lane, &arrival->view, level, SCAP_PLACE_SPILL) :
			NULL;

	if (!packet)
		return NULL;
	if (frame->flags & SCAP_FRAME_CHECKSUM_UNFINISHED && !lane->config.options->verbatim)
		scap_checksum_finish(packet->data, frame->captured_len, &arrival->packet);
	lane->counters.queued++;
	return packet;
}

static void enqueue(struct scap_lane *lane, struct scap_held_packet *packet)
{
	scap_lane_move(lane, packet, packet->tail ? SCAP_PLACE_TAILS : SCAP_PLACE_HEADS);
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
	if (spill == SCAP_NO_SPILL)
		enqueue(lane, packet);
	else
		scap_paging_append(lane, spill, packet);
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
	/* The next ACK makes up for it, and a long flow may have many requests to come. */
	bool is_spare_ack = !segment->len && !segment->fragment && segment->acked > head &&
			    !(segment->tcp_flags & SCAP_TCP_CONTROL);

	if (scap_flow_is_past(flow, segment, head))
		scap_disposition_cut_if_past(lane, flow, segment, head, reason);
	else if (!flow->disposition.reason && !is_spare_ack)
		scap_disposition_refuse(lane, flow, reason);
	drop(lane, flow, segment, reason);
}

/* Gives the flow its next packet, in the form that the engine is to see. */
static void take_in(struct scap_lane *lane, struct scap_held_packet *packet,
		    const struct scap_packet *layout, const struct scap_decision *decision)
{
	struct scap_feed_flow *flow = packet->flow;

	scap_plain_note(lane, packet, layout);
	if (decision->fate >= SCAP_FATE_STRIP)
		scap_account_segment(lane, flow, &packet->segment, decision->reason,
				     decision->fate == SCAP_FATE_DROP);
	if (decision->fate == SCAP_FATE_DROP)
		lane->counters.dry_run[scap_reason_outcome(decision->reason)]++;
	else
		scap_progress_advance(&flow->admitted, &decision->segment);
	if (scap_decision_reshapes(decision, flow) && !lane->config.options->dry_run)
		scap_cut_reshape(lane, packet, &decision->segment, decision->fate);
	enqueue(lane, packet);
}

static void admit_tracked(struct scap_lane *lane, const struct scap_arrival *arrival,
			  struct scap_feed_flow *flow, const struct scap_segment *segment)
{
	struct scap_trial trial = { .flow = flow,
				    .sifting = &flow->sifting,
				    .frame = &arrival->view.frame,
				    .layout = arrival->packet,
				    .segment = *segment,
				    .context = lane->rescuing.context_of_arrival };
	struct scap_held_packet *packet;
	struct scap_decision decision;
	bool tail;
	int spill;

	scap_disposition_review(lane, flow, segment);
	trial.tail = scap_head_note(lane, &trial);
	scap_screen_note(lane, &trial);
	/* Making room may cut this very flow, so each try decides afresh. */
	do {
		decision = scap_judge_arrival(lane, &trial);
		if (decision.fate == SCAP_FATE_DROP && !lane->config.options->dry_run) {
			drop(lane, flow, segment, decision.reason);
			return;
		}
		/* A refused flow has used up its share, but its close is only a few packets. */
		if ((segment->fragment || !scap_disposition_may_close(flow)) &&
		    is_crowded_out(lane, &arrival->packet, flow->level, flow)) {
			give_up(lane, flow, segment);
			return;
		}
		tail = is_tail(&trial, &decision.segment);
		spill = scap_paging_choose(lane, flow, trial.frame, flow->level, tail);
		packet = copy(lane, arrival, flow->level, spill);
	} while (!packet && make_room(lane, flow->level));
	if (!packet) {
		give_up(lane, flow, segment);
		return;
	}

	packet->flow = flow;
	packet->serial = flow->serial;
	packet->segment = *segment;
	packet->tail = tail;
	flow->core.pins++;
	scap_disposition_note_admitted(flow, segment);
	if (flow->disposition.state == SCAP_DISPOSITION_RESUMING)
		scap_disposition_resume(lane, flow, &decision.segment);
	packet = scap_rescue_add_context(lane, packet, &trial, &decision);
	if (spill == SCAP_NO_SPILL) {
		take_in(lane, packet, &trial.layout, &decision);
		return;
	}
	if (!scap_flow_is_paged(flow)) {
		flow->arrived = flow->admitted;
		scap_disposition_note_paging(flow);
	}
	scap_progress_advance(&flow->arrived, &decision.segment);
	/* Now, since a new connection may have taken the record over by the time that it is back.
	 */
	if (decision.fate == SCAP_FATE_STRIP)
		scap_account_segment(lane, flow, segment, decision.reason, false);
	if (scap_decision_reshapes(&decision, flow))
		scap_cut_reshape(lane, packet, &decision.segment, decision.fate);
	scap_paging_append(lane, spill, packet);
}

/* The cutoff of the moment is for new arrivals. This one meets only a cut that is already made. */
void scap_admit_returning(struct scap_lane *lane, struct scap_held_packet *packet)
{
	struct scap_decision decision = { packet->segment, SCAP_FATE_PASS,
					  scap_held_purge_reason(packet) };
	struct scap_feed_flow *flow = scap_held_flow(packet);
	struct scap_packet layout;

	packet->since_ms = lane->now_ms;
	if (!decision.reason && scap_held_is_stranded(packet)) {
		/* The engine must see the connection close, or it would refuse the tuple's next. */
		if (packet->segment.len || !(packet->segment.tcp_flags & SCAP_TCP_CONTROL))
			decision.reason = SCAP_REASON_MEMORY;
		packet->segment.resyncs = !(packet->segment.tcp_flags & SCAP_TCP_SYN);
	}
	if (decision.reason) {
		decision.fate = SCAP_FATE_DROP;
	} else if (flow && scap_cut_any(&flow->disposition.cut)) {
		decision.fate = scap_cutoff_apply(&flow->disposition.cut, &flow->admitted,
						  &decision.segment);
		decision.reason = scap_disposition_reason(&flow->disposition, packet->segment.side);
		if (decision.reason == SCAP_REASON_SCANNED)
			decision.reason = SCAP_REASON_OVERLOAD;
	}
	if (decision.fate == SCAP_FATE_DROP) {
		scap_account_held(lane, packet, decision.reason);
	} else if (flow) {
		layout = scap_held_layout(lane, packet);
		take_in(lane, packet, &layout, &decision);
	} else {
		enqueue(lane, packet);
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
