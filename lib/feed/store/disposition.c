/* SPDX-License-Identifier: GPL-2.0-only */
/* Every change of a flow's disposition. disposition.h has the table. */
#include "lib/feed/store/cold.h"

static bool is_cut_by_load(const struct scap_disposition *disposition)
{
	return scap_reason_is_load(disposition->cut_reason[0]) ||
	       scap_reason_is_load(disposition->cut_reason[1]);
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
	    disposition->state == SCAP_DISPOSITION_CUT)
		enter_open_or_cut(disposition);
}

void scap_disposition_begin(struct scap_feed_flow *flow)
{
	flow->cold->disposition.cut = SCAP_UNCUT;
}

void scap_disposition_resume(struct scap_feed_flow *flow, uint32_t long_ago_ms)
{
	struct scap_disposition *disposition = &flow->cold->disposition;

	scap_disposition_begin(flow);
	disposition->admitted =
		flow->served_ns || (flow->may_follow_untracked && scap_flow_packets(flow));
	disposition->shed_ns = flow->has_gaps ? flow->core.last_ns : 0;
	if (flow->shed_reason == SCAP_REASON_BYPASS)
		scap_disposition_bypass(flow);
	else if (flow->shed_reason)
		scap_disposition_refuse(flow, flow->shed_reason, long_ago_ms);
	flow->shed_reason = SCAP_REASON_ORIGINAL;
}

struct scap_disposition scap_disposition_inherit(const struct scap_feed_flow *flow)
{
	struct scap_disposition next = { 0 };

	/* A purge that outlived its packets would cover new ones once the serials had wrapped. */
	if (flow->core.pins)
		next.purge = flow->cold->disposition.purge;
	return next;
}

void scap_disposition_cut(struct scap_feed_flow *flow, int side, int64_t at,
			  enum scap_reason reason)
{
	if (flow->cold->disposition.cut.at[side] == SCAP_NO_CUTOFF && at != SCAP_NO_CUTOFF)
		flow->cold->disposition.gap[side] = SCAP_GAP_UNOPENED;
	flow->cold->disposition.cut.at[side] = at;
	flow->cold->disposition.cut_reason[side] = reason;
	follow_cuts(&flow->cold->disposition);
}

void scap_disposition_lift(struct scap_feed_flow *flow, int side)
{
	scap_disposition_cut(flow, side, SCAP_NO_CUTOFF, SCAP_REASON_ORIGINAL);
}

bool scap_disposition_spares(struct scap_feed_flow *flow, const struct scap_progress *progress,
			     const struct scap_segment *segment, bool is_last)
{
	uint8_t *gap = &flow->cold->disposition.gap[segment->side];
	bool awaited = scap_progress_awaits(progress, &flow->cold->disposition.cut, segment);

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
		flow->cold->disposition.shed_ns = flow->core.last_ns;
}

struct scap_disposition scap_disposition_rewind(struct scap_feed_flow *flow)
{
	struct scap_disposition before = flow->cold->disposition;

	scap_disposition_lift(flow, 0);
	scap_disposition_lift(flow, 1);
	return before;
}

void scap_disposition_restore(struct scap_feed_flow *flow, const struct scap_disposition *before)
{
	for (int side = 0; side < 2; side++)
		if (before->cut.at[side] <= flow->cold->disposition.cut.at[side])
			scap_disposition_cut(flow, side, before->cut.at[side],
					     before->cut_reason[side]);
}

void scap_disposition_refuse(struct scap_feed_flow *flow, enum scap_reason reason, uint32_t now_ms)
{
	enter(&flow->cold->disposition, SCAP_DISPOSITION_REFUSED, reason);
	flow->cold->disposition.refused_ms = now_ms;
}

bool scap_disposition_widen_purge(struct scap_feed_flow *flow, uint32_t serial, uint64_t number,
				  enum scap_reason reason)
{
	struct scap_purge *purge = &flow->cold->disposition.purge;

	if (purge->reason && scap_serial_is_up_to(serial, purge->last_serial) &&
	    (serial != purge->last_serial || number <= purge->last_number))
		return false;
	purge->reason = reason;
	purge->last_serial = serial;
	purge->last_number = number;
	return true;
}

void scap_disposition_note_admitted(struct scap_feed_flow *flow)
{
	flow->cold->disposition.admitted = true;
}

void scap_disposition_readmit(struct scap_feed_flow *flow)
{
	for (int side = 0; side < 2; side++)
		if (scap_reason_is_load(flow->cold->disposition.cut_reason[side]))
			scap_disposition_lift(flow, side);
	enter_open_or_cut(&flow->cold->disposition);
}

void scap_disposition_bypass(struct scap_feed_flow *flow)
{
	enter(&flow->cold->disposition, SCAP_DISPOSITION_BYPASSED, SCAP_REASON_BYPASS);
}

void scap_disposition_end_bypass(struct scap_feed_flow *flow)
{
	enter_open_or_cut(&flow->cold->disposition);
	flow->cold->disposition.purge.reason = SCAP_REASON_ORIGINAL;
}
