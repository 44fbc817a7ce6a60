/* SPDX-License-Identifier: GPL-2.0-only */
/* Every change of a flow's disposition. disposition.h has the table. */
#include "lib/feed/lane.h"

/* Two FINs, the last ACK and a reset. */
#define MOST_CLOSINGS 4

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
	if (!scap_flow_is_paged(flow))
		next.purge.paged_serial = 0;
	else if (flow->disposition.cut_under_paged)
		next.purge.paged_serial = flow->serial;
	return next;
}

void scap_disposition_cut(struct scap_feed_flow *flow, int side, int64_t at,
			  enum scap_reason reason)
{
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
	flow->disposition.gapped = true;
}

void scap_disposition_lift(struct scap_feed_flow *flow, int side)
{
	scap_disposition_cut(flow, side, SCAP_NO_CUTOFF, SCAP_REASON_ORIGINAL);
}

void scap_disposition_note_gap(struct scap_feed_flow *flow, bool gapped)
{
	flow->disposition.gapped = gapped;
}

void scap_disposition_note_skip(struct scap_feed_flow *flow, enum scap_reason reason,
				uint64_t bytes)
{
	struct scap_disposition *disposition = &flow->disposition;

	if (scap_reason_outcome(reason) != SCAP_SHED)
		return;
	disposition->shed_ns = flow->core.last_ns;
	disposition->gapped |= bytes && disposition->state == SCAP_DISPOSITION_REFUSED;
}

void scap_disposition_note_cut_under_paged(struct scap_feed_flow *flow, uint32_t serial)
{
	struct scap_purge *purge = &flow->disposition.purge;

	if (!scap_flow_is_paged(flow))
		return;
	if (serial == flow->serial)
		flow->disposition.cut_under_paged = true;
	else if (!purge->paged_serial || scap_serial_is_up_to(purge->paged_serial, serial))
		purge->paged_serial = serial;
}

void scap_disposition_note_paging(struct scap_feed_flow *flow)
{
	flow->disposition.cut_under_paged = false;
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
	flow->disposition.gapped |= before->gapped;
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
	if (!widen(flow, serial, lane->deciding.latest_number, reason))
		return;
	if (serial == flow->serial) {
		scap_disposition_refuse(lane, flow, reason);
		flow->disposition.gapped = true;
	}
	scap_tails_drop_purged(lane, flow);
}

void scap_disposition_purge_with(struct scap_lane *lane, const struct scap_held_packet *packet,
				 enum scap_reason reason)
{
	/* The flow may have been readmitted since, and must not pay twice. */
	if (packet->flow && !scap_held_is_purged(packet))
		scap_disposition_purge(lane, packet->flow, packet->serial, reason);
}

bool scap_disposition_may_close(const struct scap_feed_flow *flow)
{
	return flow->disposition.state == SCAP_DISPOSITION_REFUSED && flow->disposition.admitted &&
	       flow->disposition.closings < MOST_CLOSINGS;
}

void scap_disposition_note_admitted(struct scap_feed_flow *flow, const struct scap_segment *segment)
{
	if (flow->disposition.state != SCAP_DISPOSITION_REFUSED)
		flow->disposition.admitted = true;
	else if (!segment->fragment)
		flow->disposition.closings++;
}

bool scap_disposition_may_readmit(const struct scap_lane *lane, const struct scap_feed_flow *flow)
{
	const struct scap_disposition *disposition = &flow->disposition;

	return (disposition->state == SCAP_DISPOSITION_REFUSED ||
		disposition->state == SCAP_DISPOSITION_RESUMING) &&
	       !lane->stopping && scap_judge_may_resume(flow) &&
	       scap_shed_is_relieved(lane, flow->level, disposition->refused_ms);
}

void scap_disposition_review(struct scap_lane *lane, struct scap_feed_flow *flow,
			     const struct scap_segment *segment)
{
	struct scap_disposition *disposition = &flow->disposition;

	if (!scap_disposition_may_readmit(lane, flow)) {
		if (disposition->state == SCAP_DISPOSITION_RESUMING)
			scap_disposition_refuse(lane, flow, SCAP_REASON_MEMORY);
		return;
	}
	scap_offload_remove(lane, flow);
	enter(disposition, SCAP_DISPOSITION_RESUMING, SCAP_REASON_ORIGINAL);
	for (int side = 0; side < 2; side++)
		if (scap_reason_is_passing(disposition->cut_reason[side]))
			scap_disposition_lift(flow, side);
	scap_head_renew(flow, segment);
}

void scap_disposition_resume(struct scap_lane *lane, struct scap_feed_flow *flow,
			     const struct scap_segment *segment)
{
	bool tcp = flow->core.key.protocol == SCAP_PROTO_TCP;

	if (tcp && !segment->resyncs)
		return;
	lane->counters.resumptions++;
	enter_open_or_cut(&flow->disposition);
	/* What was under way, but not yet acknowledged, has been shed too. */
	for (int side = 0; tcp && side < 2; side++)
		flow->holed_to[side] = flow->core.half[side].next;
	if (segment->resumes == SCAP_RESUMES_AFRESH) {
		flow->disposition.gapped = false;
		flow->answer_at = SCAP_MAX(flow->answer_at, segment->acked);
	}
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
