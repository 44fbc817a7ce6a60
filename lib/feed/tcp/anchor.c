/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/feed/tcp/anchor.h"

#include "lib/feed/tcp/syn_options.h"

#define LONGEST_HEARTBEAT_MS 5000
#define HEARTBEATS_PER_TIMEOUT 3

/* A sender can move its window with every segment, and must not get them all through a cut. */
#define BYTES_PER_ANCHORED_BYTE 8

uint32_t scap_anchor_heartbeat_ms(const struct scap_store *store)
{
	uint64_t timeout_ms = store->options->engine_timeout_ms ?: UINT32_MAX;

	return (uint32_t)SCAP_MIN(timeout_ms / HEARTBEATS_PER_TIMEOUT, LONGEST_HEARTBEAT_MS);
}

bool scap_anchor_is_overdue(const struct scap_store *store, const struct scap_feed_flow *flow,
			    uint64_t time_ns)
{
	return (int32_t)((uint32_t)(time_ns / SCAP_NS_PER_MS) - flow->cold->anchors.latest_ms) >=
	       (int32_t)scap_anchor_heartbeat_ms(store);
}

/* An engine that has picked a connection up without its SYN assumes the largest. */
uint8_t scap_anchor_window_shift(const struct scap_feed_flow *flow, int side)
{
	uint8_t own = flow->tcp[side].scale;

	if (!own || !flow->tcp[!side].scale)
		return 0;
	return own == SCAP_NO_SYN ? SCAP_MAX_WINDOW_SHIFT : own - 1;
}

void scap_anchor_begin(struct scap_feed_flow *flow)
{
	for (int side = 0; side < 2; side++)
		flow->tcp[side].scale = flow->core.half[side].flags & SCAP_HALF_SYN ?
						flow->tcp[side].next_scale :
						SCAP_NO_SYN;
}

static void note_syn(struct scap_tcp_side *own, const struct scap_frame *frame,
		     const struct scap_packet *layout)
{
	if (layout->payload_at > frame->captured_len)
		return;
	own->next_scale = scap_syn_options_read(frame->data, layout).window_scale;
	if (own->scale != SCAP_NO_SYN)
		return;
	own->scale = own->next_scale;
	own->edge = layout->ack + layout->window;
}

void scap_anchor_note_hot(struct scap_feed_flow *flow, const struct scap_frame *frame,
			  const struct scap_packet *layout, struct scap_segment *segment)
{
	struct scap_tcp_side *own = &flow->tcp[segment->side];

	if (segment->fragment)
		return;
	segment->anchor = true;
	if (segment->tcp_flags & SCAP_TCP_SYN)
		note_syn(own, frame, layout);
	else if (segment->tcp_flags & SCAP_TCP_ACK)
		own->edge = layout->ack + ((uint32_t)layout->window
					   << scap_anchor_window_shift(flow, segment->side));
}

static bool acks_fin(const struct scap_admission *admission)
{
	const struct scap_half *other = &admission->flow->core.half[!admission->segment.side];

	return other->flags & SCAP_HALF_FIN && admission->segment.acked > other->next;
}

static uint32_t flow_bytes(const struct scap_feed_flow *flow)
{
	return (uint32_t)(flow->core.half[0].bytes + flow->core.half[1].bytes);
}

static bool is_anchor(const struct scap_store *store, const struct scap_admission *admission,
		      uint32_t window)
{
	const struct scap_segment *segment = &admission->segment;
	const struct scap_feed_flow *flow = admission->flow;
	const struct scap_anchor *last = &flow->cold->anchors.side[segment->side];
	bool closes = segment->tcp_flags & (SCAP_TCP_FIN | SCAP_TCP_RST);

	if ((closes && !last->has_closed) ||
	    (segment->side == flow->core.client && segment->tcp_flags & SCAP_TCP_ACK &&
	     !last->has_acked))
		return true;
	if (flow_bytes(flow) - last->flow_bytes < BYTES_PER_ANCHORED_BYTE * segment->len)
		return false;
	if (closes || !(segment->tcp_flags & SCAP_TCP_ACK))
		return closes;
	return scap_window_has_moved(flow->tcp[segment->side].edge, admission->layout.ack,
				     window) ||
	       (!last->has_acked_fin && acks_fin(admission)) ||
	       (!segment->len && scap_anchor_is_overdue(store, flow, admission->frame->time_ns));
}

static bool is_in_step(const struct scap_admission *admission)
{
	const struct scap_segment *segment = &admission->segment;
	const struct scap_feed_flow *flow = admission->flow;
	int other = !segment->side;
	bool acks = segment->tcp_flags & SCAP_TCP_ACK;

	if ((int32_t)(admission->layout.seq + segment->len - flow->tcp[other].edge) > 0 ||
	    (acks && segment->acked > flow->core.half[other].next + 1))
		return false;
	/* A reset that is merely in the window could be forged, to end the inspection. */
	if (segment->tcp_flags & SCAP_TCP_RST)
		return !segment->len && segment->offset == flow->core.half[segment->side].next;
	return acks;
}

void scap_anchor_note(const struct scap_store *store, struct scap_admission *admission)
{
	struct scap_segment *segment = &admission->segment;
	struct scap_feed_flow *flow = admission->flow;
	struct scap_anchor *last = &flow->cold->anchors.side[segment->side];
	uint32_t ack = admission->layout.ack, window;

	if (!segment->tcp || segment->fragment)
		return;
	if (segment->tcp_flags & SCAP_TCP_SYN) {
		segment->anchor = true;
		if (flow->tcp[segment->side].scale == SCAP_NO_SYN)
			flow->cold->anchors.latest_ms =
				(uint32_t)(admission->frame->time_ns / SCAP_NS_PER_MS);
		note_syn(&flow->tcp[segment->side], admission->frame, &admission->layout);
		return;
	}
	segment->in_step = is_in_step(admission);
	window = (uint32_t)admission->layout.window
		 << scap_anchor_window_shift(flow, segment->side);
	if (!is_anchor(store, admission, window) || scap_admission_is_corrupt(admission))
		return;
	segment->anchor = true;
	last->has_closed |= segment->tcp_flags & (SCAP_TCP_FIN | SCAP_TCP_RST);
	if (segment->len)
		last->flow_bytes = flow_bytes(flow);
	if (!(segment->tcp_flags & SCAP_TCP_ACK))
		return;
	segment->leaps = (int32_t)(ack - flow->tcp[segment->side].edge) > 0;
	flow->tcp[segment->side].edge = ack + window;
	last->has_acked = true;
	last->has_acked_fin |= acks_fin(admission);
	flow->cold->anchors.latest_ms = (uint32_t)(admission->frame->time_ns / SCAP_NS_PER_MS);
}

void scap_anchor_note_served(struct scap_feed_flow *flow, int side)
{
	if (!scap_anchor_both_are_lost(flow))
		flow->cold->anchors.side[side].shed = 0;
}

bool scap_anchor_both_are_lost(const struct scap_feed_flow *flow)
{
	return SCAP_MIN(flow->cold->anchors.side[0].shed, flow->cold->anchors.side[1].shed) >=
	       SCAP_STEPS_PER_WINDOW - 1;
}
