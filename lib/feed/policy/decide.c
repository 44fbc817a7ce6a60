/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/feed/policy/decide.h"

#include "core/checksum.h"
#include "lib/feed/policy/head.h"

/* What a packet is judged against. */
struct limits {
	const struct scap_progress *progress;
	int64_t limit;
	enum scap_reason reason; /* for a cut at the limit */
	bool lifts;		 /* there is room again */
};

static bool is_cut_off(const struct scap_admission *admission)
{
	return admission->segment.offset >=
	       admission->flow->cold->disposition.cut.at[admission->segment.side];
}

static bool may_resume(const struct scap_admission *admission)
{
	return admission->flow->cold->disposition.cut_reason[admission->segment.side] !=
	       SCAP_REASON_CUTOFF;
}

static void resume(struct scap_policy *policy, const struct scap_admission *admission)
{
	scap_offload_remove(policy->offload, admission->flow);
	scap_disposition_lift(admission->flow, admission->segment.side);
	policy->store->counters.resumptions++;
}

/* Is for payload past its side's cut, and returns true if the side goes on from there. */
static bool resumes(struct scap_policy *policy, struct scap_admission *admission,
		    const struct limits *limits)
{
	if (!may_resume(admission))
		return false;
	/* A head too, since a literal may begin just before it. */
	if (!limits->lifts)
		scap_scan_tail(policy->scan, admission);
	if (admission->tail && !limits->lifts)
		return false;
	resume(policy, admission);
	return true;
}

/* For payload on a side that is open. */
static void hold_to_limit(struct scap_policy *policy, struct scap_admission *admission,
			  const struct limits *limits)
{
	int side = admission->segment.side;

	if (admission->scanned)
		return;
	if (admission->tail &&
	    scap_flow_is_past(admission->flow, &admission->segment, limits->limit)) {
		if (!scap_scan_begin(policy->scan, admission))
			scap_policy_cut_if_past(policy, admission->flow, &admission->segment,
						limits->limit, limits->reason);
	} else if (admission->segment.offset >= limits->progress->end[side]) {
		scap_scan_forget(admission->tail_scan, side);
	}
}

static enum scap_reason decide_payload(struct scap_policy *policy, struct scap_admission *admission,
				       const struct limits *limits)
{
	struct scap_feed_flow *flow = admission->flow;
	const struct scap_segment *segment = &admission->segment;
	int side = segment->side;
	enum scap_reason reason;

	if (admission->tail_scan->after_fragment[side] &&
	    segment->offset >= limits->progress->end[side]) {
		admission->tail_scan->after_fragment[side] = false;
		scap_scan_extend_hit(admission);
	}
	if (admission->tail && scap_scan_follows_hit(admission)) {
		/* Another hit in here is owed as much after it as the first. */
		scap_scan_tail(policy->scan, admission);
		admission->tail = false;
	}
	if (!is_cut_off(admission))
		hold_to_limit(policy, admission, limits);
	if (!is_cut_off(admission) || resumes(policy, admission, limits) ||
	    (segment->anchor && segment->tcp_flags & SCAP_TCP_CONTROL))
		return SCAP_REASON_ORIGINAL;
	if (!may_resume(admission))
		return SCAP_REASON_CUTOFF;
	reason = scap_scan_reason(admission, flow->cold->disposition.cut_reason[side]);
	if (flow->cold->kernel_slot == SCAP_CUT_NO_SLOT)
		scap_disposition_cut(flow, side, flow->cold->disposition.cut.at[side], reason);
	return reason;
}

/* No scan can vouch for a fragmented segment, and it is delivered anyway. So it counts as a hit. */
static void note_fragment(struct scap_policy *policy, const struct scap_admission *admission)
{
	if (is_cut_off(admission) && !may_resume(admission))
		return;
	if (is_cut_off(admission))
		resume(policy, admission);
	admission->tail_scan->after_fragment[admission->segment.side] = true;
}

static enum scap_reason decide_bare_ack(const struct scap_admission *admission,
					const struct limits *limits)
{
	const struct scap_disposition *disposition = &admission->flow->cold->disposition;
	int other = !admission->segment.side;
	enum scap_reason reason = disposition->cut_reason[other];

	/* Only payload lifts a cut, and a side may send none for hours. Its keepalives must pass.
	 */
	if (admission->segment.acked <= disposition->cut.at[other] ||
	    (limits->lifts && scap_reason_is_load(reason)))
		return SCAP_REASON_ORIGINAL;
	return reason;
}

static enum scap_reason decide(struct scap_policy *policy, struct scap_admission *admission,
			       const struct limits *limits)
{
	const struct scap_segment *segment = &admission->segment;

	if (scap_cutoff_exceeded(segment, INT64_MIN))
		return decide_payload(policy, admission, limits);
	if (!segment->tcp || segment->tcp_flags & SCAP_TCP_SYN)
		return SCAP_REASON_ORIGINAL;
	if (segment->fragment && segment->len)
		note_fragment(policy, admission);
	if (segment->fragment || segment->tcp_flags & SCAP_TCP_CONTROL)
		return SCAP_REASON_ORIGINAL;
	return decide_bare_ack(admission, limits);
}

/* The user's limits hold whatever the load, and nothing past them is resumed. */
static void cut_as_asked(struct scap_policy *policy, struct scap_feed_flow *flow,
			 const struct scap_segment *segment)
{
	uint64_t bytes = policy->store->options->cutoff, packets = policy->host_limits.packets;
	int side = segment->side;
	int64_t limit;

	if (flow->cold->head.never_cut ||
	    flow->cold->disposition.cut_reason[side] == SCAP_REASON_CUTOFF)
		return;
	if (bytes != SCAP_UNLIMITED && scap_flow_is_past(flow, segment, (int64_t)bytes))
		limit = (int64_t)bytes;
	else if (packets && scap_flow_packets(flow) > packets)
		limit = scap_flow_frontier(flow)->end[side];
	else
		return;
	if (!scap_cutoff_exceeded(segment, limit))
		return;
	scap_offload_remove(policy->offload, flow);
	scap_disposition_cut(flow, side, SCAP_MIN(flow->cold->disposition.cut.at[side], limit),
			     SCAP_REASON_CUTOFF);
}

bool scap_decide_may_reach_limit(const struct scap_policy *policy,
				 const struct scap_feed_flow *flow, int side)
{
	return flow->core.half[side].bytes >= policy->store->options->cutoff ||
	       (policy->host_limits.packets &&
		scap_flow_packets(flow) >= policy->host_limits.packets);
}

enum scap_reason scap_decide_arrival(struct scap_policy *policy, struct scap_admission *admission)
{
	struct scap_feed_flow *flow = admission->flow;
	const struct scap_segment *segment = &admission->segment;
	enum scap_reason refused = flow->cold->disposition.reason;
	struct limits limits = { scap_flow_frontier(flow),
				 scap_head_cutoff(policy, flow, segment->side),
				 SCAP_REASON_OVERLOAD,
				 scap_pressure_resumes(policy->pressure, flow->level) };

	if (refused)
		return scap_reason_spares(refused, segment) ? SCAP_REASON_ORIGINAL : refused;
	cut_as_asked(policy, flow, segment);
	return decide(policy, admission, &limits);
}

enum scap_reason scap_decide_queued(struct scap_policy *policy, struct scap_admission *admission,
				    enum scap_reason reason)
{
	struct limits limits = { &admission->flow->cold->admitted, admission->flow->cold->head.size,
				 reason, false };

	return decide(policy, admission, &limits);
}
