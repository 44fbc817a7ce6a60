/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/feed/tcp/engine_view.h"

#include "core/checksum.h"
#include "lib/feed/tcp/anchor.h"

/* An engine that has no state for a packet this late may have had some in time. */
#define LATE_FROM_NS SCAP_NS_PER_S

static uint64_t timeout_ns(const struct scap_engine *engine)
{
	return engine->store->live ? engine->store->options->engine_timeout_ms * SCAP_NS_PER_MS : 0;
}

uint64_t scap_engine_most_lead_ns(const struct scap_engine *engine)
{
	return timeout_ns(engine) ? timeout_ns(engine) / 3 : UINT64_MAX;
}

bool scap_engine_may_soon_forget(const struct scap_engine *engine,
				 const struct scap_held_packet *packet)
{
	return timeout_ns(engine) &&
	       engine->clock.newest_ns > packet->view.frame.time_ns + timeout_ns(engine) / 2;
}

/* An era ends when the clock leaps back. Within one, the engine has seen nothing past now_ns. */
void scap_engine_note_time(struct scap_engine *engine, uint64_t time_ns)
{
	struct scap_engine_clock *clock = &engine->clock;

	if (time_ns + timeout_ns(engine) / 2 < clock->now_ns) {
		clock->era++;
		clock->now_ns = time_ns;
	}
	clock->now_ns = SCAP_MAX(clock->now_ns, time_ns);
	clock->newest_ns = SCAP_MAX(clock->newest_ns, time_ns);
}

static void check_expiry(struct scap_engine *engine, const struct scap_held_packet *packet)
{
	struct scap_engine_clock *clock = &engine->clock;
	struct scap_engine_view *view = &packet->flow->cold->engine_view;
	uint64_t deadline_ns = view->taken_ns + timeout_ns(engine);
	uint64_t expires_ns = deadline_ns + SCAP_NS_PER_S / 2;

	if (!timeout_ns(engine) || !view->taken_ns)
		return;
	/* A flow that was that long idle on the wire is forgotten under stock capture too. */
	if (packet->view.frame.time_ns > deadline_ns)
		view->forgotten |= packet->flow->cold->disposition.shed_ns > view->taken_ns;
	else if ((view->era == clock->era ? clock->now_ns : clock->newest_ns) > expires_ns)
		view->forgotten = true;
	else
		clock->batch_expires_ns = SCAP_MIN(clock->batch_expires_ns, expires_ns);
}

/* Snort, the engine with a timeout, finds its way back while one direction is in its window. */
static bool is_out_of_step(const struct scap_engine *engine, const struct scap_feed_flow *flow)
{
	return flow->out_of_step || scap_flow_has_lost_handshake(flow) ||
	       (timeout_ns(engine) && flow->cold && scap_anchor_both_are_lost(flow));
}

/* A head that waits can lie before a gap that has been made since. */
static bool precedes_gaps(const struct scap_cold *cold, const struct scap_segment *segment)
{
	bool has_gap = false;

	for (const struct scap_range *range = cold->ranges;
	     range < cold->ranges + cold->range_count; range++) {
		if (range->side != segment->side || !range->bytes ||
		    scap_reason_outcome(range->reason) == SCAP_DELIVERED)
			continue;
		if (range->from < segment->offset)
			return false;
		has_gap = true;
	}
	return has_gap;
}

/* Whether the flow had a parser is not known here, so the ledger errs towards listing too much. */
static bool is_past_parsing(const struct scap_engine *engine, struct scap_feed_flow *flow,
			    const struct scap_segment *segment)
{
	const struct scap_options *options = engine->store->options;
	int side = 1 << segment->side;

	if (!options->host.gap_ends_parsing || options->dry_run)
		return false;
	if (flow->gaps_made & ~flow->gaps_reached & side && !precedes_gaps(flow->cold, segment))
		flow->gaps_reached |= side;
	return flow->gaps_reached & side;
}

static void follow_session(struct scap_engine *engine, struct scap_held_packet *packet)
{
	const struct scap_segment *segment = &packet->segment;
	struct scap_feed_flow *current = scap_held_flow(packet);
	struct scap_engine_view *view = &packet->flow->cold->engine_view;

	check_expiry(engine, packet);
	if (!segment->tcp)
		return;
	if ((segment->tcp_flags & (SCAP_TCP_SYN | SCAP_TCP_ACK)) == SCAP_TCP_SYN)
		view->forgotten = packet->flow->out_of_step = false;
	if (current && segment->tcp_flags & SCAP_TCP_SYN)
		scap_flow_note_syn(current, segment->side, true);
	else if (current && segment->anchor && segment->offset + segment->acked > 0)
		scap_anchor_note_served(current, segment->side);
	if (segment->len &&
	    (view->forgotten || (current && (is_out_of_step(engine, current) ||
					     is_past_parsing(engine, current, segment))))) {
		packet->reason = SCAP_REASON_UNREASSEMBLED;
		packet->mergeable = SCAP_NOT_MERGEABLE;
	}
	if (segment->in_step && packet->flow->has_gaps)
		packet->view.frame.flags |= SCAP_FRAME_IN_STEP_AFTER_GAP;
	if (packet->flow->lost_anchors)
		packet->view.frame.flags |= SCAP_FRAME_AFTER_LOST_ANCHORS;
}

/* A packet of a flow without a cold record is late only if it has waited as untracked. */
static void note_taken_hot(struct scap_engine *engine, struct scap_held_packet *packet)
{
	struct scap_feed_flow *flow = packet->flow;
	const struct scap_segment *segment = &packet->segment;
	uint64_t time_ns = packet->view.frame.time_ns,
		 deadline_ns = flow->served_ns + timeout_ns(engine);
	uint64_t expires_ns = deadline_ns + SCAP_NS_PER_S / 2;

	if (timeout_ns(engine) && time_ns <= deadline_ns) {
		if (packet->place != SCAP_PLACE_INBOX && engine->clock.newest_ns > expires_ns)
			flow->out_of_step |= segment->tcp;
		else
			engine->clock.batch_expires_ns =
				SCAP_MIN(engine->clock.batch_expires_ns, expires_ns);
	}
	flow->served_ns = time_ns;
	if (segment->tcp_flags & SCAP_TCP_SYN)
		scap_flow_note_syn(flow, segment->side, true);
	if (segment->len && is_out_of_step(engine, flow))
		packet->reason = SCAP_REASON_UNREASSEMBLED;
}

static void note_taken_cold(struct scap_engine *engine, struct scap_held_packet *packet)
{
	struct scap_engine_view *view = &packet->flow->cold->engine_view;

	if (view->serial != packet->serial)
		*view = (struct scap_engine_view){ .serial = packet->serial };
	follow_session(engine, packet);
	view->taken_ns = packet->view.frame.time_ns;
}

void scap_engine_note_taken(struct scap_engine *engine, struct scap_held_packet *packet)
{
	struct scap_cold *cold = packet->flow ? packet->flow->cold : NULL;

	if (cold)
		note_taken_cold(engine, packet);
	else if (scap_held_flow(packet))
		note_taken_hot(engine, packet);
	scap_engine_note_time(engine, packet->view.frame.time_ns);
	if (cold)
		cold->engine_view.era = engine->clock.era;
}

void scap_engine_save_view(const struct scap_engine *engine, struct scap_feed_flow *flow)
{
	const struct scap_engine_view *view = &flow->cold->engine_view;
	bool has_begun = view->serial == flow->serial;

	if (flow->core.key.protocol == SCAP_PROTO_TCP)
		flow->out_of_step |= (has_begun && view->forgotten) ||
				     (timeout_ns(engine) && scap_anchor_both_are_lost(flow));
	flow->gaps_reached = flow->gaps_made;
	if (has_begun)
		flow->served_ns = view->taken_ns;
}

struct scap_engine_view scap_engine_restore_view(const struct scap_engine *engine,
						 const struct scap_feed_flow *flow)
{
	if (!flow->served_ns)
		return (struct scap_engine_view){ 0 };
	/* If the clock has been past its timeout, that may have been since, and counts. */
	return (struct scap_engine_view){ .taken_ns = flow->served_ns,
					  .inspected_ns = flow->served_ns,
					  .serial = flow->serial,
					  .era = flow->served_ns + timeout_ns(engine) <
								 engine->clock.newest_ns ?
							 engine->clock.era - 1 :
							 engine->clock.era };
}

/* What the engine would have rejected when calm is not the feed's to own up to. */
static bool is_loads_doing(const struct scap_engine *engine, const struct scap_held_packet *packet)
{
	const struct scap_feed_flow *flow = packet->flow;
	bool is_late = packet->view.frame.time_ns + LATE_FROM_NS < engine->store->now_ns;
	struct scap_packet layout;

	if (!(flow->core.half[0].flags & flow->core.half[1].flags & SCAP_HALF_SYN) ||
	    !(flow->has_gaps || (is_late && packet->verdict == SCAP_VERDICT_NO_STATE)))
		return false;
	layout = scap_held_layout(engine->store, packet);
	return !scap_checksum_is_corrupt(&packet->view.frame, &layout);
}

void scap_engine_note_inspected(const struct scap_engine *engine, struct scap_held_packet *packet)
{
	if (!packet->flow)
		return;
	if (packet->verdict && packet->segment.len && is_loads_doing(engine, packet))
		packet->reason = SCAP_REASON_UNREASSEMBLED;
	if (packet->flow->cold && packet->flow->cold->engine_view.serial == packet->serial)
		packet->flow->cold->engine_view.inspected_ns = packet->view.frame.time_ns;
}
