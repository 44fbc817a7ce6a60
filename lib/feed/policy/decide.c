/* SPDX-License-Identifier: GPL-2.0-only */
#include "core/checksum.h"
#include "lib/feed/shard/shard.h"

/* What a packet is judged against. */
struct terms {
	const struct scap_progress *progress;
	int64_t limit;
	enum scap_reason reason; /* for a cut at the limit */
	bool lifts;		 /* the load is gone */
};

bool scap_trial_is_corrupt(const struct scap_trial *trial)
{
	return scap_checksum_is_corrupt(trial->frame, &trial->layout);
}

static bool is_cut_off(const struct scap_trial *trial)
{
	return trial->segment.offset >= trial->flow->disposition.cut.at[trial->segment.side];
}

static bool may_resume(const struct scap_trial *trial)
{
	return trial->flow->disposition.cut_reason[trial->segment.side] != SCAP_REASON_CUTOFF;
}

static void resume(struct scap_lane *lane, const struct scap_trial *trial)
{
	scap_offload_remove(lane, trial->flow);
	scap_disposition_lift(trial->flow, trial->segment.side);
	lane->counters.resumptions++;
}

/* Is for payload past its side's cut, and returns true if the side goes on from there. */
static bool resumes(struct scap_lane *lane, struct scap_trial *trial, const struct terms *terms)
{
	if (!may_resume(trial))
		return false;
	/* A head too, since a literal may begin just before it. */
	if (!terms->lifts)
		scap_rescue_sift(lane, trial);
	if (trial->tail && !terms->lifts)
		return false;
	resume(lane, trial);
	return true;
}

/* For payload on a side that is open. */
static void hold_to_limit(struct scap_lane *lane, struct scap_trial *trial,
			  const struct terms *terms)
{
	int side = trial->segment.side;

	if (trial->sifted)
		return;
	if (trial->tail && scap_flow_is_past(trial->flow, &trial->segment, terms->limit)) {
		if (!scap_rescue_begin(lane, trial))
			scap_disposition_cut_if_past(lane, trial->flow, &trial->segment,
						     terms->limit, terms->reason);
	} else if (trial->segment.offset >= terms->progress->end[side]) {
		scap_rescue_forget(trial->sifting, side);
	}
}

static enum scap_reason judge_payload(struct scap_lane *lane, struct scap_trial *trial,
				      const struct terms *terms)
{
	struct scap_feed_flow *flow = trial->flow;
	const struct scap_segment *segment = &trial->segment;
	int side = segment->side;
	enum scap_reason reason;

	if (trial->sifting->after_fragment[side] && segment->offset >= terms->progress->end[side]) {
		trial->sifting->after_fragment[side] = false;
		scap_rescue_extend(trial);
	}
	if (trial->tail && scap_rescue_covers(trial)) {
		/* Another hit in here is owed as much after it as the first. */
		scap_rescue_sift(lane, trial);
		trial->tail = false;
	}
	if (!is_cut_off(trial))
		hold_to_limit(lane, trial, terms);
	if (!is_cut_off(trial) || resumes(lane, trial, terms) ||
	    (segment->anchor && segment->tcp_flags & SCAP_TCP_CONTROL))
		return SCAP_REASON_ORIGINAL;
	if (!may_resume(trial))
		return SCAP_REASON_CUTOFF;
	reason = scap_rescue_reason(trial, flow->disposition.cut_reason[side]);
	if (flow->kernel_slot == SCAP_CUT_NO_SLOT)
		scap_disposition_cut(flow, side, flow->disposition.cut.at[side], reason);
	return reason;
}

/* No scan can vouch for a fragmented segment, and it is delivered anyway. So it counts as a hit. */
static void note_fragment(struct scap_lane *lane, const struct scap_trial *trial)
{
	if (is_cut_off(trial) && !may_resume(trial))
		return;
	if (is_cut_off(trial))
		resume(lane, trial);
	trial->sifting->after_fragment[trial->segment.side] = true;
}

static enum scap_reason judge_bare_ack(const struct scap_trial *trial, const struct terms *terms)
{
	const struct scap_disposition *disposition = &trial->flow->disposition;
	int other = !trial->segment.side;
	enum scap_reason reason = disposition->cut_reason[other];

	/* Only payload lifts a cut, and a side may send none for hours. Its keepalives must pass.
	 */
	if (trial->segment.acked <= disposition->cut.at[other] ||
	    (terms->lifts && scap_reason_is_passing(reason)))
		return SCAP_REASON_ORIGINAL;
	return reason;
}

static enum scap_reason judge(struct scap_lane *lane, struct scap_trial *trial,
			      const struct terms *terms)
{
	const struct scap_segment *segment = &trial->segment;

	if (scap_cutoff_exceeded(segment, INT64_MIN))
		return judge_payload(lane, trial, terms);
	if (!segment->tcp || segment->tcp_flags & SCAP_TCP_SYN)
		return SCAP_REASON_ORIGINAL;
	if (segment->fragment && segment->len)
		note_fragment(lane, trial);
	if (segment->fragment || segment->tcp_flags & SCAP_TCP_CONTROL)
		return SCAP_REASON_ORIGINAL;
	return judge_bare_ack(trial, terms);
}

/* The user's limits hold whatever the load, and nothing past them is resumed. */
static void cut_as_asked(struct scap_lane *lane, struct scap_feed_flow *flow,
			 const struct scap_segment *segment)
{
	uint64_t bytes = lane->config.options->cutoff, packets = lane->host_limits.packets;
	int side = segment->side;
	int64_t limit;

	if (flow->head.never_cut || flow->disposition.cut_reason[side] == SCAP_REASON_CUTOFF)
		return;
	if (bytes != SCAP_UNLIMITED && scap_flow_is_past(flow, segment, (int64_t)bytes))
		limit = (int64_t)bytes;
	else if (packets &&
		 (uint64_t)flow->core.half[0].packets + flow->core.half[1].packets > packets)
		limit = scap_flow_frontier(flow)->end[side];
	else
		return;
	if (!scap_cutoff_exceeded(segment, limit))
		return;
	scap_offload_remove(lane, flow);
	scap_disposition_cut(flow, side, SCAP_MIN(flow->disposition.cut.at[side], limit),
			     SCAP_REASON_CUTOFF);
}

enum scap_reason scap_judge_arrival(struct scap_lane *lane, struct scap_trial *trial)
{
	struct scap_feed_flow *flow = trial->flow;
	const struct scap_segment *segment = &trial->segment;
	enum scap_reason withheld = flow->disposition.reason;
	struct terms terms = { scap_flow_frontier(flow),
			       scap_head_cutoff(lane, flow, segment->side), SCAP_REASON_OVERLOAD,
			       scap_shed_has_lifted(lane) };

	if (withheld)
		return scap_reason_spares(withheld, segment) ? SCAP_REASON_ORIGINAL : withheld;
	cut_as_asked(lane, flow, segment);
	return judge(lane, trial, &terms);
}

enum scap_reason scap_judge_queued(struct scap_lane *lane, struct scap_trial *trial,
				   enum scap_reason reason)
{
	struct terms terms = { &trial->flow->admitted, trial->flow->head.size, reason, false };

	return judge(lane, trial, &terms);
}
