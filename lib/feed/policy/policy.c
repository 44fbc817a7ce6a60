/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/feed/policy/policy.h"

void scap_policy_cut_if_past(struct scap_policy *policy, struct scap_feed_flow *flow,
			     const struct scap_segment *segment, int64_t limit,
			     enum scap_reason reason)
{
	if (!scap_cutoff_exceeded(segment, limit) ||
	    segment->offset >= flow->cold->disposition.cut.at[segment->side])
		return;
	/* What the kernel has dropped so far goes under the old reason. */
	scap_offload_remove(policy->offload, flow);
	scap_disposition_cut(flow, segment->side,
			     scap_cutoff_point(scap_flow_frontier(flow), segment, limit), reason);
}

void scap_policy_refuse(struct scap_policy *policy, struct scap_feed_flow *flow,
			enum scap_reason reason)
{
	if (flow->cold->disposition.state == SCAP_DISPOSITION_BYPASSED)
		return;
	scap_offload_remove(policy->offload, flow);
	scap_disposition_refuse(flow, reason, policy->store->now_ms);
}

/* Frees at once what a purge covers of the flow's queued tail. */
static void shed_purged_tail(struct scap_policy *policy, struct scap_feed_flow *flow)
{
	struct scap_held_packet *spared = NULL, *packet;

	/* They come first. The rest may be long, and its connections can be purged in turn. */
	while ((packet = spared ? spared->next : flow->cold->tail.first) &&
	       scap_held_is_purged(packet)) {
		enum scap_reason reason = scap_held_purge_reason(packet);

		if (reason)
			scap_park_or_shed(policy->parking,
					  scap_queue_take_from_tail(policy->queue, flow, spared),
					  reason);
		else
			spared = packet;
	}
}

void scap_policy_purge(struct scap_policy *policy, struct scap_feed_flow *flow, uint32_t serial,
		       enum scap_reason reason)
{
	if (!scap_disposition_widen_purge(flow, serial, policy->store->latest_number, reason))
		return;
	if (serial == flow->serial)
		scap_policy_refuse(policy, flow, reason);
	shed_purged_tail(policy, flow);
}

void scap_policy_purge_with(struct scap_policy *policy, const struct scap_held_packet *packet,
			    enum scap_reason reason)
{
	/* The flow may have been readmitted since, and must not pay twice. */
	if (packet->flow && !scap_held_is_purged(packet))
		scap_policy_purge(policy, packet->flow, packet->serial, reason);
}

void scap_policy_review(struct scap_policy *policy, struct scap_feed_flow *flow,
			const struct scap_segment *segment)
{
	if (!scap_pressure_readmits(policy->pressure, flow))
		return;
	scap_offload_remove(policy->offload, flow);
	scap_disposition_readmit(flow);
	scap_head_renew(flow, segment);
	policy->store->counters.resumptions++;
}

void scap_policy_bypass(struct scap_policy *policy, struct scap_feed_flow *flow, uint32_t serial)
{
	if (!scap_disposition_widen_purge(flow, serial, UINT64_MAX, SCAP_REASON_BYPASS))
		return;
	if (serial == flow->serial) {
		scap_offload_remove(policy->offload, flow);
		scap_disposition_bypass(flow);
	}
	shed_purged_tail(policy, flow);
}

void scap_policy_end_bypass(struct scap_policy *policy, struct scap_feed_flow *flow)
{
	scap_offload_remove(policy->offload, flow);
	scap_disposition_end_bypass(flow);
}
