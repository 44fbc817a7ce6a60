/* SPDX-License-Identifier: GPL-2.0-only */
/* Books each packet that leaves a lane, and what each flow has had skipped. */
#include <string.h>

#include "lib/feed/shard/shard.h"

#define ONGOING_PER_TICK 4096

static void mark_unlisted(struct scap_lane *lane, struct scap_feed_flow *flow)
{
	flow->unlisted = (struct scap_unlisted){ .from_ns = lane->decided_ns,
						 .since_ms = lane->now_ms,
						 .waits = true };
	TAILQ_INSERT_TAIL(&lane->unlisted, flow, unlisted.link);
}

static void mark_listed(struct scap_lane *lane, struct scap_feed_flow *flow)
{
	if (flow->unlisted.waits)
		TAILQ_REMOVE(&lane->unlisted, flow, unlisted.link);
	flow->unlisted.waits = false;
}

static void count_bypassed(const struct scap_lane *lane, const struct scap_feed_flow *flow,
			   int side, const struct scap_skip *skip)
{
	struct scap_bypass_totals *totals = &flow->bypass->totals;
	int direction = side ^ flow->bypass->side;

	totals->packets[direction] += skip->packets;
	totals->bytes[direction] += skip->bytes;
	/* The kernel tells no times, but its counts are collected at each tick. */
	totals->last_ns = flow->kernel_slot == SCAP_CUT_NO_SLOT ? flow->latest_ns : lane->now_ns;
}

void scap_account_skip(struct scap_lane *lane, struct scap_feed_flow *flow, int side,
		       enum scap_reason reason, const struct scap_skip *skip)
{
	scap_disposition_note_skip(flow, reason);
	flow->has_gaps |= scap_reason_outcome(reason) != SCAP_DELIVERED;
	if (!flow->skips) {
		/* The pool has a piece for every flow in the table. */
		flow->skips = scap_pool_alloc(&lane->skips, sizeof(*flow->skips));
		if (!flow->skips)
			return;
		memset(flow->skips, 0, sizeof(*flow->skips));
	}
	if (reason == SCAP_REASON_BYPASS && flow->bypass)
		count_bypassed(lane, flow, side, skip);
	if (lane->config.ledger && !flow->unlisted.waits)
		mark_unlisted(lane, flow);
	scap_skip_add(&flow->skips->by[side][reason - SCAP_FIRST_FLOW_REASON], skip);
}

void scap_account_segment(struct scap_lane *lane, struct scap_feed_flow *flow,
			  const struct scap_segment *segment, enum scap_reason reason)
{
	struct scap_skip skip = scap_skip_of(segment);

	if (segment->anchor && scap_reason_outcome(reason) == SCAP_SHED) {
		scap_anchor_note_shed(flow, segment->side, 1);
		if (segment->tcp_flags & SCAP_TCP_SYN)
			scap_disposition_note_syn(flow, segment->side, false);
	}
	scap_account_skip(lane, flow, segment->side, reason, &skip);
}

void scap_account_untracked(struct scap_lane *lane, uint64_t time_ns, enum scap_reason reason)
{
	lane->counters.by_reason[reason]++;
	scap_span_add(&lane->untracked, 1, time_ns, time_ns);
}

void scap_account_held(struct scap_lane *lane, struct scap_held_packet *packet,
		       enum scap_reason reason)
{
	bool skipped = reason >= SCAP_FIRST_FLOW_REASON;

	/* A packet of the tuple's previous connection goes into the record of the present one. */
	if (skipped && packet->flow && !scap_held_flow(packet))
		packet->flow->core.first_ns =
			SCAP_MIN(packet->flow->core.first_ns, packet->view.frame.time_ns);
	if (packet->flow) {
		lane->counters.by_reason[reason]++;
		if (skipped)
			scap_account_segment(lane, packet->flow, &packet->segment, reason);
		packet->flow->core.pins--;
	} else if (skipped) {
		scap_account_untracked(lane, packet->view.frame.time_ns, reason);
	} else {
		lane->counters.by_reason[reason]++;
	}
	lane->counters.queued--;
	scap_epochs_counts_of(&lane->epochs, packet->view.number)[scap_wait_in(packet->place)]--;
	scap_lane_free(lane, packet);
}

void scap_account_flow_end(struct scap_lane *lane, struct scap_feed_flow *flow)
{
	if (flow->skips || flow->watch.suspicion)
		scap_ledger_add_flow(lane->config.ledger, flow, false);
	mark_listed(lane, flow);
	if (flow->skips)
		scap_pool_free(&lane->skips, flow->skips);
	flow->skips = NULL;
}

void scap_account_ongoing(struct scap_lane *lane)
{
	for (int listed = 0; listed < ONGOING_PER_TICK; listed++) {
		struct scap_feed_flow *flow = TAILQ_FIRST(&lane->unlisted);

		if (!flow || lane->now_ms - flow->unlisted.since_ms <
				     lane->config.options->ledger_interval_ms)
			return;
		scap_ledger_add_flow(lane->config.ledger, flow, true);
		mark_listed(lane, flow);
	}
}

uint64_t scap_account_settled_ns(const struct scap_lane *lane)
{
	const struct scap_feed_flow *flow = TAILQ_FIRST(&lane->unlisted);

	return flow ? flow->unlisted.from_ns : lane->decided_ns;
}
