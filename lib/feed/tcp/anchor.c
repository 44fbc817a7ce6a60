/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Marks the TCP packets by which an engine follows a connection: its handshake, its close, those
 * that carry a window forward, and a heartbeat. Given only these anchors, the engine takes the
 * rest for a gap, and accepts whatever comes next. They are marked as they arrive, because a
 * packet can be shed in many places, none of which sees the packets around it.
 */
#include "lib/feed/shard/shard.h"
#include "lib/feed/tcp/syn_options.h"

#define LONGEST_HEARTBEAT_MS 5000
#define HEARTBEATS_PER_TIMEOUT 3

/* A sender can move its window with every segment, and must not get them all through a cut. */
#define BYTES_PER_ANCHORED_BYTE 8

uint32_t scap_anchor_heartbeat_ms(const struct scap_lane *lane)
{
	uint64_t timeout_ms = lane->config.options->engine_timeout_ms ?: UINT32_MAX;

	return (uint32_t)SCAP_MIN(timeout_ms / HEARTBEATS_PER_TIMEOUT, LONGEST_HEARTBEAT_MS);
}

bool scap_anchor_is_overdue(const struct scap_lane *lane, const struct scap_feed_flow *flow,
			    uint64_t time_ns)
{
	return (int32_t)((uint32_t)(time_ns / SCAP_NS_PER_MS) - flow->anchors.latest_ms) >=
	       (int32_t)scap_anchor_heartbeat_ms(lane);
}

/* An engine that has picked a connection up without its SYN assumes the largest. */
uint8_t scap_anchor_window_shift(const struct scap_feed_flow *flow, int side)
{
	uint8_t own = flow->anchors.side[side].scale;

	if (!own || !flow->anchors.side[!side].scale)
		return 0;
	return own == SCAP_NO_SYN ? SCAP_MAX_WINDOW_SHIFT : own - 1;
}

void scap_anchor_begin(struct scap_feed_flow *flow)
{
	for (int side = 0; side < 2; side++)
		flow->anchors.side[side].scale = flow->core.half[side].flags & SCAP_HALF_SYN ?
							 flow->anchors.next_scale[side] :
							 SCAP_NO_SYN;
}

static void note_syn(const struct scap_trial *trial)
{
	struct scap_anchors *anchors = &trial->flow->anchors;
	const struct scap_packet *layout = &trial->layout;
	int side = trial->segment.side;

	if (layout->payload_at > trial->frame->captured_len)
		return;
	anchors->next_scale[side] = scap_syn_options_read(trial->frame->data, layout).window_scale;
	if (anchors->side[side].scale != SCAP_NO_SYN)
		return;
	anchors->side[side].scale = anchors->next_scale[side];
	anchors->side[side].edge = layout->ack + layout->window;
	anchors->latest_ms = (uint32_t)(trial->frame->time_ns / SCAP_NS_PER_MS);
}

static bool acks_fin(const struct scap_trial *trial)
{
	const struct scap_half *other = &trial->flow->core.half[!trial->segment.side];

	return other->flags & SCAP_HALF_FIN && trial->segment.acked > other->next;
}

static uint32_t flow_bytes(const struct scap_feed_flow *flow)
{
	return (uint32_t)(flow->core.half[0].bytes + flow->core.half[1].bytes);
}

static bool is_anchor(const struct scap_lane *lane, const struct scap_trial *trial, uint32_t window)
{
	const struct scap_segment *segment = &trial->segment;
	const struct scap_feed_flow *flow = trial->flow;
	const struct scap_anchor *last = &flow->anchors.side[segment->side];
	bool closes = segment->tcp_flags & (SCAP_TCP_FIN | SCAP_TCP_RST);

	if ((closes && !last->has_closed) ||
	    (segment->side == flow->core.client && segment->tcp_flags & SCAP_TCP_ACK &&
	     !last->has_acked))
		return true;
	if (flow_bytes(flow) - last->flow_bytes < BYTES_PER_ANCHORED_BYTE * segment->len)
		return false;
	if (closes || !(segment->tcp_flags & SCAP_TCP_ACK))
		return closes;
	return scap_window_has_moved(last->edge, trial->layout.ack, window) ||
	       (!last->has_acked_fin && acks_fin(trial)) ||
	       (!segment->len && scap_anchor_is_overdue(lane, flow, trial->frame->time_ns));
}

static bool is_in_step(const struct scap_trial *trial)
{
	const struct scap_segment *segment = &trial->segment;
	const struct scap_feed_flow *flow = trial->flow;
	int other = !segment->side;
	bool acks = segment->tcp_flags & SCAP_TCP_ACK;

	if ((int32_t)(trial->layout.seq + segment->len - flow->anchors.side[other].edge) > 0 ||
	    (acks && segment->acked > flow->core.half[other].next + 1))
		return false;
	/* A reset that is merely in the window could be forged, to end the inspection. */
	if (segment->tcp_flags & SCAP_TCP_RST)
		return !segment->len && segment->offset == flow->core.half[segment->side].next;
	return acks;
}

void scap_anchor_note(const struct scap_lane *lane, struct scap_trial *trial)
{
	struct scap_segment *segment = &trial->segment;
	struct scap_feed_flow *flow = trial->flow;
	struct scap_anchor *last = &flow->anchors.side[segment->side];
	uint32_t ack = trial->layout.ack, window;

	if (!segment->tcp || segment->fragment)
		return;
	if (segment->tcp_flags & SCAP_TCP_SYN) {
		segment->anchor = true;
		note_syn(trial);
		return;
	}
	segment->in_step = is_in_step(trial);
	window = (uint32_t)trial->layout.window << scap_anchor_window_shift(flow, segment->side);
	if (!is_anchor(lane, trial, window) || scap_trial_is_corrupt(trial))
		return;
	segment->anchor = true;
	last->has_closed |= segment->tcp_flags & (SCAP_TCP_FIN | SCAP_TCP_RST);
	if (segment->len)
		last->flow_bytes = flow_bytes(flow);
	if (!(segment->tcp_flags & SCAP_TCP_ACK))
		return;
	segment->leaps = (int32_t)(ack - last->edge) > 0;
	last->edge = ack + window;
	last->has_acked = true;
	last->has_acked_fin |= acks_fin(trial);
	flow->anchors.latest_ms = (uint32_t)(trial->frame->time_ns / SCAP_NS_PER_MS);
}

void scap_anchor_note_shed(struct scap_feed_flow *flow, int side, unsigned int count)
{
	struct scap_anchor *anchor = &flow->anchors.side[side];

	anchor->shed = (uint8_t)SCAP_MIN(anchor->shed + count, SCAP_STEPS_PER_WINDOW);
	flow->anchors.some_were_shed |= count > 0;
}

void scap_anchor_note_served(struct scap_feed_flow *flow, int side)
{
	if (!scap_anchor_both_are_lost(flow))
		flow->anchors.side[side].shed = 0;
}

bool scap_anchor_both_are_lost(const struct scap_feed_flow *flow)
{
	return SCAP_MIN(flow->anchors.side[0].shed, flow->anchors.side[1].shed) >=
	       SCAP_STEPS_PER_WINDOW - 1;
}
