/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/feed/store/account.h"

#include <string.h>

#include "lib/feed/store/idle.h"

#define ONGOING_PER_TICK 4096

static void mark_unlisted(struct scap_store *store, struct scap_feed_flow *flow)
{
	flow->cold->unlisted = (struct scap_unlisted){ .from_ns = store->decided_ns,
						       .since_ms = store->now_ms,
						       .waits = true };
	TAILQ_INSERT_TAIL(&store->unlisted, flow, cold->unlisted.link);
}

static void mark_listed(struct scap_store *store, struct scap_feed_flow *flow)
{
	if (flow->cold->unlisted.waits)
		TAILQ_REMOVE(&store->unlisted, flow, cold->unlisted.link);
	flow->cold->unlisted.waits = false;
}

static void count_bypassed(const struct scap_store *store, const struct scap_feed_flow *flow,
			   int side, const struct scap_skip *skip)
{
	struct scap_bypass_totals *totals = &flow->bypass->totals;
	int direction = side ^ flow->bypass->side;

	totals->packets[direction] += skip->packets;
	totals->bytes[direction] += skip->bytes;
	/* The kernel tells no times, but its counts are collected at each tick. */
	if (!flow->cold)
		totals->last_ns = flow->core.last_ns;
	else
		totals->last_ns = flow->cold->kernel_slot == SCAP_CUT_NO_SLOT ?
					  flow->cold->latest_ns :
					  store->now_ns;
}

static void list(const struct scap_store *store, const struct scap_feed_flow *flow, bool ongoing)
{
	const struct scap_span span = { 1, flow->core.first_ns,
					SCAP_MAX(flow->core.last_ns, flow->cold->latest_ns) };
	const struct scap_flow_cost *cost = &flow->cold->cost;
	struct scap_flow_record record = {
		.key = flow->core.key,

		.deferred = { cost->deferred_bytes, cost->total.cost_ns, cost->deferred_packets,
			      cost->offences },
		.suspicion = cost->suspicion,
		.client = flow->core.client,
		.ongoing = ongoing,
		.range_count = flow->cold->range_count,
	};

	if (flow->core.key.protocol != SCAP_PROTO_TCP)
		record.pseudo_ports = flow->cold->pseudo_ports;
	memcpy(record.ranges, flow->cold->ranges, sizeof(record.ranges));
	scap_ledger_add_flow(store->ledger, &span, &record);
}

static struct scap_range *range_for(const struct scap_store *store, struct scap_feed_flow *flow,
				    int side, enum scap_reason reason)
{
	struct scap_cold *cold = flow->cold;

	for (int i = 0; i < cold->range_count; i++)
		if (cold->ranges[i].side == side && cold->ranges[i].reason == reason)
			return &cold->ranges[i];
	if (cold->range_count == SCAP_MOST_RANGES) {
		list(store, flow, false);
		cold->range_count = 0;
		flow->cold->cost.deferred_packets = 0;
		flow->cold->cost.deferred_bytes = 0;
	}
	cold->ranges[cold->range_count] = (struct scap_range){ .reason = reason, .side = side };
	return &cold->ranges[cold->range_count++];
}

static void add_to_range(struct scap_range *range, const struct scap_skip *skip)
{
	struct scap_skip sum = { range->from, range->to, range->packets, range->bytes };

	scap_skip_add(&sum, skip);
	*range = (struct scap_range){ sum.from,	   sum.to,	  sum.bytes,
				      sum.packets, range->reason, range->side };
}

static void list_loose(const struct scap_store *store, struct scap_loose_skip *loose)
{
	const struct scap_flow_record record = {
		.key = loose->key,
		.pseudo_ports.incomplete = scap_protocol_has_pseudo_ports(loose->key.protocol),
		.client = loose->client,
		.range_count = 1,
		.ranges = { loose->range },
	};

	scap_ledger_add_flow(store->ledger, &loose->span, &record);
	loose->span.packets = 0;
}

void scap_account_loose(struct scap_store *store)
{
	for (int i = 0; i < SCAP_LOOSE_SKIPS; i++)
		if (store->loose[i].span.packets)
			list_loose(store, &store->loose[i]);
}

static void skip_without_cold(struct scap_store *store, const struct scap_feed_flow *flow, int side,
			      enum scap_reason reason, const struct scap_skip *skip)
{
	struct scap_loose_skip *loose =
		&store->loose[(flow->core.number * 2 + (uint32_t)side) % SCAP_LOOSE_SKIPS];

	if (loose->span.packets &&
	    (loose->range.reason != reason || !scap_key_equal(&loose->key, &flow->core.key)))
		list_loose(store, loose);
	if (!loose->span.packets)
		*loose = (struct scap_loose_skip){ .key = flow->core.key,
						   .range = { .reason = reason, .side = side },
						   .client = flow->core.client };
	scap_span_add(&loose->span, 1, flow->core.first_ns, flow->core.last_ns);
	add_to_range(&loose->range, skip);
}

/* The section that a gap has cut short was counted as delivered, but has not been parsed either. */
static void reach_back(const struct scap_cold *cold, struct scap_range *unreassembled,
		       uint32_t section_size)
{
	for (const struct scap_range *gap = cold->ranges; gap < cold->ranges + cold->range_count;
	     gap++)
		if (gap != unreassembled && gap->side == unreassembled->side && gap->bytes)
			unreassembled->from = SCAP_MIN(unreassembled->from,
						       SCAP_MAX(gap->from - section_size, 0));
}

void scap_account_skip(struct scap_store *store, struct scap_feed_flow *flow, int side,
		       enum scap_reason reason, const struct scap_skip *skip)
{
	struct scap_range *range;

	flow->has_gaps |= scap_reason_outcome(reason) != SCAP_DELIVERED;
	flow->gaps_made |= (skip->bytes && scap_reason_outcome(reason) != SCAP_DELIVERED) << side;
	if (reason == SCAP_REASON_BYPASS && flow->bypass)
		count_bypassed(store, flow, side, skip);
	if (!flow->cold) {
		skip_without_cold(store, flow, side, reason, skip);
		return;
	}
	scap_disposition_note_skip(flow, reason);
	if (store->ledger && !flow->cold->unlisted.waits)
		mark_unlisted(store, flow);
	range = range_for(store, flow, side, reason);
	add_to_range(range, skip);
	if (reason == SCAP_REASON_UNREASSEMBLED && store->options->host.section_size)
		reach_back(flow->cold, range, store->options->host.section_size);
}

void scap_account_segment(struct scap_store *store, struct scap_feed_flow *flow,
			  const struct scap_segment *segment, enum scap_reason reason)
{
	struct scap_skip skip = scap_skip_of(segment);
	bool sheds_anchor = segment->anchor && scap_reason_outcome(reason) == SCAP_SHED;

	if (sheds_anchor && segment->tcp_flags & SCAP_TCP_SYN)
		scap_flow_note_syn(flow, segment->side, false);
	if (sheds_anchor && flow->cold)
		scap_anchor_note_shed(flow, segment->side, 1);
	else
		flow->lost_anchors |= sheds_anchor;
	scap_account_skip(store, flow, segment->side, reason, &skip);
}

void scap_account_untracked(struct scap_store *store, uint64_t time_ns, enum scap_reason reason)
{
	store->counters.by_reason[reason]++;
	scap_span_add(&store->untracked, 1, time_ns, time_ns);
}

static void book_skipped(struct scap_store *store, const struct scap_held_packet *packet,
			 enum scap_reason reason)
{
	struct scap_feed_flow *flow = scap_store_pinned_by(store, packet);

	if (!flow) {
		scap_account_untracked(store, packet->view.frame.time_ns, reason);
		return;
	}
	/* A packet of the tuple's previous connection goes into the record of the present one. */
	if (flow->serial != packet->serial)
		flow->core.first_ns = SCAP_MIN(flow->core.first_ns, packet->view.frame.time_ns);
	store->counters.by_reason[reason]++;
	scap_account_segment(store, flow, &packet->segment, reason);
}

void scap_account_held(struct scap_store *store, struct scap_held_packet *packet,
		       enum scap_reason reason)
{
	struct scap_feed_flow *flow = scap_store_pinned_by(store, packet);

	if (reason >= SCAP_FIRST_FLOW_REASON)
		book_skipped(store, packet, reason);
	else
		store->counters.by_reason[reason]++;
	if (flow && !--flow->core.pins && flow->cold)
		scap_idle_note(store, flow);
	store->counters.queued--;
	scap_epochs_counts_of(&store->epochs, packet->view.number)[scap_wait_in(packet->place)]--;
	scap_store_free(store, packet);
}

void scap_account_flow_end(struct scap_store *store, struct scap_feed_flow *flow)
{
	if (flow->cold->range_count || flow->cold->cost.suspicion)
		list(store, flow, false);
	mark_listed(store, flow);
}

void scap_account_ongoing(struct scap_store *store)
{
	for (int listed = 0; listed < ONGOING_PER_TICK; listed++) {
		struct scap_feed_flow *flow = TAILQ_FIRST(&store->unlisted);

		if (!flow || store->now_ms - flow->cold->unlisted.since_ms <
				     store->options->ledger_interval_ms)
			return;
		list(store, flow, true);
		mark_listed(store, flow);
	}
}

uint64_t scap_account_settled_ns(const struct scap_store *store)
{
	const struct scap_feed_flow *flow = TAILQ_FIRST(&store->unlisted);

	return flow ? flow->cold->unlisted.from_ns : store->decided_ns;
}
