/* SPDX-License-Identifier: GPL-2.0-only */
/* Every change of a flow's disposition. disposition.h has the table. */
#include "lib/feed/shard/shard.h"

static bool is_cut_by_load(const struct scap_disposition *disposition)
{
	return scap_reason_is_passing(disposition->cut_reason[0]) ||
	       scap_reason_is_passing(disposition->cut_reason[1]);
}

static void enter(struct scap_disposition *disposition, enum scap_disposition_state state,
		  enum scap_reason reason)
{
	disposition->state = state;
	disposition->reason = reason;
}

static void enter_open_or_cut(struct scap_disposition *disposition)
{
	enter(disposition,
	      is_cut_by_load(disposition) ? SCAP_DISPOSITION_CUT : SCAP_DISPOSITION_OPEN,
	      SCAP_REASON_ORIGINAL);
}

/* In the other states, cuts only concern the packets that were queued before. */
static void follow_cuts(struct scap_disposition *disposition)
{
	if (disposition->state == SCAP_DISPOSITION_OPEN ||
	    disposition->state == SCAP_DISPOSITION_CUT ||
	    (disposition->state == SCAP_DISPOSITION_SCREENED && is_cut_by_load(disposition)))
		enter_open_or_cut(disposition);
}

void scap_disposition_begin(struct scap_lane *lane, struct scap_feed_flow *flow)
{
	flow->disposition.cut = SCAP_UNCUT;
	if (lane->backlogged && !scap_shed_admits_flow(lane, flow->level))
		scap_disposition_refuse(lane, flow, SCAP_REASON_MEMORY);
}

struct scap_disposition scap_disposition_inherit(const struct scap_feed_flow *flow)
{
	struct scap_disposition next = { 0 };

	/* A purge that outlived its packets would cover new ones once the serials had wrapped. */
	if (flow->core.pins)
		next.purge = flow->disposition.purge;
	return next;
}

void scap_disposition_cut(struct scap_feed_flow *flow, int side, int64_t at,
			  enum scap_reason reason)
{
	if (flow->disposition.cut.at[side] == SCAP_NO_CUTOFF && at != SCAP_NO_CUTOFF)
		flow->disposition.gap[side] = SCAP_GAP_UNOPENED;
	flow->disposition.cut.at[side] = at;
	flow->disposition.cut_reason[side] = reason;
	follow_cuts(&flow->disposition);
}

void scap_disposition_cut_if_past(struct scap_lane *lane, struct scap_feed_flow *flow,
				  const struct scap_segment *segment, int64_t limit,
				  enum scap_reason reason)
{
	if (!scap_cutoff_exceeded(segment, limit) ||
	    segment->offset >= flow->disposition.cut.at[segment->side])
		return;
	/* What the kernel has dropped so far goes under the old reason. */
	scap_offload_remove(lane, flow);
	scap_disposition_cut(flow, segment->side,
			     scap_cutoff_point(scap_flow_frontier(flow), segment, limit), reason);
}

void scap_disposition_lift(struct scap_feed_flow *flow, int side)
{
	scap_disposition_cut(flow, side, SCAP_NO_CUTOFF, SCAP_REASON_ORIGINAL);
}

bool scap_disposition_spares(struct scap_feed_flow *flow, const struct scap_progress *progress,
			     const struct scap_segment *segment, bool is_last)
{
	uint8_t *gap = &flow->disposition.gap[segment->side];
	bool awaited = scap_progress_awaits(progress, &flow->disposition.cut, segment);

	if (!segment->tcp || !segment->len)
		return segment->anchor || awaited;
	/* Such a segment begins an answer, whose rest is cut in turn. */
	if (awaited) {
		*gap = SCAP_GAP_UNOPENED;
		return true;
	}
	if (scap_progress_is_far_behind(progress, segment) ||
	    (*gap != SCAP_GAP_SHOWN && segment->offset > progress->end[segment->side] &&
	     (is_last || segment->anchor))) {
		*gap = SCAP_GAP_SHOWN;
		return true;
	}
	if (*gap == SCAP_GAP_UNOPENED)
		*gap = SCAP_GAP_HIDDEN;
	return segment->anchor;
}

void scap_disposition_note_skip(struct scap_feed_flow *flow, enum scap_reason reason)
{
	if (scap_reason_outcome(reason) == SCAP_SHED)
		flow->disposition.shed_ns = flow->core.last_ns;
}

void scap_disposition_note_syn(struct scap_feed_flow *flow, int side, bool served)
{
	if (served)
		flow->disposition.syns_served |= 1 << side;
	else
		flow->disposition.syns_shed |= 1 << side;
}

struct scap_disposition scap_disposition_rewind(struct scap_feed_flow *flow)
{
	struct scap_disposition before = flow->disposition;

	scap_disposition_lift(flow, 0);
	scap_disposition_lift(flow, 1);
	return before;
}

void scap_disposition_restore(struct scap_feed_flow *flow, const struct scap_disposition *before)
{
	for (int side = 0; side < 2; side++)
		if (before->cut.at[side] <= flow->disposition.cut.at[side])
			scap_disposition_cut(flow, side, before->cut.at[side],
					     before->cut_reason[side]);
}

void scap_disposition_screen(struct scap_feed_flow *flow)
{
	enter(&flow->disposition, SCAP_DISPOSITION_SCREENED, SCAP_REASON_ORIGINAL);
}

void scap_disposition_unscreen(struct scap_feed_flow *flow)
{
	if (flow->disposition.state == SCAP_DISPOSITION_SCREENED)
		enter_open_or_cut(&flow->disposition);
}

void scap_disposition_refuse(struct scap_lane *lane, struct scap_feed_flow *flow,
			     enum scap_reason reason)
{
	if (flow->disposition.state == SCAP_DISPOSITION_BYPASSED)
		return;
	scap_offload_remove(lane, flow);
	enter(&flow->disposition, SCAP_DISPOSITION_REFUSED, reason);
	flow->disposition.refused_ms = lane->now_ms;
}

/* Returns false if the purge that is under way covers all of that already. */
static bool widen(struct scap_feed_flow *flow, uint32_t serial, uint64_t number,
		  enum scap_reason reason)
{
	struct scap_purge *purge = &flow->disposition.purge;

	if (purge->reason && scap_serial_is_up_to(serial, purge->last_serial) &&
	    (serial != purge->last_serial || number <= purge->last_number))
		return false;
	purge->reason = reason;
	purge->last_serial = serial;
	purge->last_number = number;
	return true;
}

void scap_disposition_purge(struct scap_lane *lane, struct scap_feed_flow *flow, uint32_t serial,
			    enum scap_reason reason)
{
	if (!widen(flow, serial, lane->latest_number, reason))
		return;
	if (serial == flow->serial)
		scap_disposition_refuse(lane, flow, reason);
	scap_tails_drop_purged(lane, flow);
}

void scap_disposition_purge_with(struct scap_lane *lane, const struct scap_held_packet *packet,
				 enum scap_reason reason)
{
	/* The flow may have been readmitted since, and must not pay twice. */
	if (packet->flow && !scap_held_is_purged(packet))
		scap_disposition_purge(lane, packet->flow, packet->serial, reason);
}

void scap_disposition_note_admitted(struct scap_feed_flow *flow)
{
	flow->disposition.admitted = true;
}

bool scap_disposition_may_readmit(const struct scap_lane *lane, const struct scap_feed_flow *flow)
{
	return flow->disposition.state == SCAP_DISPOSITION_REFUSED && !lane->stopping &&
	       scap_shed_is_relieved(lane, flow->level, flow->disposition.refused_ms);
}

void scap_disposition_review(struct scap_lane *lane, struct scap_feed_flow *flow,
			     const struct scap_segment *segment)
{
	if (!scap_disposition_may_readmit(lane, flow))
		return;
	scap_offload_remove(lane, flow);
	for (int side = 0; side < 2; side++)
		if (scap_reason_is_passing(flow->disposition.cut_reason[side]))
			scap_disposition_lift(flow, side);
	enter_open_or_cut(&flow->disposition);
	scap_head_renew(flow, segment);
	lane->counters.resumptions++;
}

void scap_disposition_bypass(struct scap_lane *lane, struct scap_feed_flow *flow, uint32_t serial)
{
	if (!widen(flow, serial, UINT64_MAX, SCAP_REASON_BYPASS))
		return;
	if (serial == flow->serial) {
		scap_offload_remove(lane, flow);
		enter(&flow->disposition, SCAP_DISPOSITION_BYPASSED, SCAP_REASON_BYPASS);
	}
	scap_tails_drop_purged(lane, flow);
}

void scap_disposition_end_bypass(struct scap_lane *lane, struct scap_feed_flow *flow)
{
	scap_offload_remove(lane, flow);
	enter_open_or_cut(&flow->disposition);
	flow->disposition.purge.reason = SCAP_REASON_ORIGINAL;
}
