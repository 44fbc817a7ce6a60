/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Follows what the engine knows of each connection, so that payload which it can no longer
 * reassemble does not count as inspected. An engine that takes its clock from the packets
 * forgets a flow whose packets are overtaken for longer than its timeout.
 */
#include "core/checksum.h"
#include "lib/feed/shard/shard.h"

/* An engine that has no state for a packet this late may have had some in time. */
#define LATE_FROM_NS SCAP_NS_PER_S

static uint64_t timeout_ns(const struct scap_lane *lane)
{
	return lane->config.live ? lane->config.options->engine_timeout_ms * SCAP_NS_PER_MS : 0;
}

uint64_t scap_engine_most_lead_ns(const struct scap_lane *lane)
{
	return timeout_ns(lane) ? timeout_ns(lane) / 3 : UINT64_MAX;
}

bool scap_engine_may_soon_forget(const struct scap_lane *lane,
				 const struct scap_held_packet *packet)
{
	return timeout_ns(lane) &&
	       lane->engine_clock.newest_ns > packet->view.frame.time_ns + timeout_ns(lane) / 2;
}

/* An era ends when the clock leaps back. Within one, the engine has seen nothing past now_ns. */
void scap_engine_note_time(struct scap_lane *lane, uint64_t time_ns)
{
	struct scap_engine_clock *clock = &lane->engine_clock;

	if (time_ns + timeout_ns(lane) / 2 < clock->now_ns) {
		clock->era++;
		clock->now_ns = time_ns;
	}
	clock->now_ns = SCAP_MAX(clock->now_ns, time_ns);
	clock->newest_ns = SCAP_MAX(clock->newest_ns, time_ns);
}

static void check_expiry(struct scap_lane *lane, const struct scap_held_packet *packet)
{
	struct scap_engine_clock *clock = &lane->engine_clock;
	struct scap_engine_view *view = &packet->flow->engine_view;
	uint64_t deadline_ns = view->taken_ns + timeout_ns(lane);
	uint64_t expires_ns = deadline_ns + SCAP_NS_PER_S / 2;

	if (!timeout_ns(lane) || !view->taken_ns)
		return;
	/* A flow that was that long idle on the wire is forgotten under stock capture too. */
	if (packet->view.frame.time_ns > deadline_ns)
		view->forgotten |= packet->flow->disposition.shed_ns > view->taken_ns;
	else if ((view->era == clock->era ? clock->now_ns : clock->newest_ns) > expires_ns)
		view->forgotten = true;
	else
		clock->batch_expires_ns = SCAP_MIN(clock->batch_expires_ns, expires_ns);
}

/* Snort, the engine with a timeout, finds its way back while one direction is in its window. */
static bool is_out_of_step(const struct scap_lane *lane, const struct scap_feed_flow *flow)
{
	return scap_disposition_has_lost_handshake(&flow->disposition) ||
	       (timeout_ns(lane) && scap_anchor_both_are_lost(flow));
}

static void follow_session(struct scap_lane *lane, struct scap_held_packet *packet)
{
	const struct scap_segment *segment = &packet->segment;
	struct scap_feed_flow *current = scap_held_flow(packet);
	struct scap_engine_view *view = &packet->flow->engine_view;

	check_expiry(lane, packet);
	if (!segment->tcp)
		return;
	if ((segment->tcp_flags & (SCAP_TCP_SYN | SCAP_TCP_ACK)) == SCAP_TCP_SYN)
		view->forgotten = false;
	if (current && segment->tcp_flags & SCAP_TCP_SYN)
		scap_disposition_note_syn(current, segment->side, true);
	else if (current && segment->anchor && segment->offset + segment->acked > 0)
		scap_anchor_note_served(current, segment->side);
	if (segment->len && (view->forgotten || (current && is_out_of_step(lane, current)))) {
		packet->form = SCAP_REASON_UNREASSEMBLED;
		packet->plain = SCAP_NOT_PLAIN;
	}
	if (segment->in_step && packet->flow->has_gaps)
		packet->view.frame.flags |= SCAP_FRAME_IN_STEP_AFTER_GAP;
	if (packet->flow->anchors.some_were_shed)
		packet->view.frame.flags |= SCAP_FRAME_AFTER_LOST_ANCHORS;
}

void scap_engine_note_taken(struct scap_lane *lane, struct scap_held_packet *packet)
{
	struct scap_engine_view *view = packet->flow ? &packet->flow->engine_view : NULL;

	if (view && view->serial != packet->serial)
		*view = (struct scap_engine_view){ .serial = packet->serial };
	if (view)
		follow_session(lane, packet);
	scap_engine_note_time(lane, packet->view.frame.time_ns);
	if (view) {
		view->taken_ns = packet->view.frame.time_ns;
		view->era = lane->engine_clock.era;
	}
}

/* What the engine would have rejected when calm is not the feed's to own up to. */
static bool is_loads_doing(const struct scap_lane *lane, const struct scap_held_packet *packet)
{
	const struct scap_feed_flow *flow = packet->flow;
	bool is_late = packet->view.frame.time_ns + LATE_FROM_NS < lane->now_ns;
	struct scap_packet layout;

	if (!(flow->core.half[0].flags & flow->core.half[1].flags & SCAP_HALF_SYN) ||
	    !(flow->has_gaps || (is_late && packet->reception == SCAP_RECEPTION_NO_STATE)))
		return false;
	layout = scap_held_layout(lane, packet);
	return !scap_checksum_is_corrupt(&packet->view.frame, &layout);
}

void scap_engine_note_inspected(const struct scap_lane *lane, struct scap_held_packet *packet)
{
	if (!packet->flow)
		return;
	if (packet->reception && packet->segment.len && is_loads_doing(lane, packet))
		packet->form = SCAP_REASON_UNREASSEMBLED;
	if (packet->flow->engine_view.serial == packet->serial)
		packet->flow->engine_view.inspected_ns = packet->view.frame.time_ns;
}
