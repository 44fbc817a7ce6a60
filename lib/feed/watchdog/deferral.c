/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Where costly flows wait. A packet is turned aside here at the moment it would be served, so
 * it keeps its order, and what was queued before its flow came under suspicion is caught too.
 */
#include "lib/feed/shard/shard.h"

/* In thousandths of a lane's memory, and of its flows. */
#define MOST_MEMORY 500
#define MOST_FLOWS 500

/* The share can be saved up, or overdrawn, only this far. */
#define MOST_CREDIT_NS ((int64_t)(50 * SCAP_NS_PER_MS))
#define MOST_DEBT_NS ((int64_t)(500 * SCAP_NS_PER_MS))

/* How long a late flow may keep the engine to itself, so that the engine does not forget it. */
#define LONGEST_TURN_NS (250 * SCAP_NS_PER_MS)

/* Spare time goes to the cheapest among this many of the oldest flows. */
#define CANDIDATES 16

void scap_deferral_keep_at_hand(struct scap_lane *lane, struct scap_held_packet *packet)
{
	struct scap_feed_flow *flow = packet->flow;

	if (!flow->away.deferred.first)
		TAILQ_INSERT_TAIL(&lane->deferral.flows, flow, away.link);
	scap_fifo_append(&flow->away.deferred, packet);
	lane->deferral.at_hand_bytes += packet->size;
}

void scap_deferral_leave(struct scap_lane *lane, struct scap_feed_flow *flow, uint32_t packets)
{
	flow->away.packets[SCAP_AWAY_DEFERRED] -= packets;
	lane->deferral.packets -= packets;
	lane->deferral.flow_count -= packets && !flow->away.packets[SCAP_AWAY_DEFERRED];
}

static bool is_full(const struct scap_lane *lane, const struct scap_feed_flow *flow)
{
	size_t bytes = scap_lane_bytes_in(lane, SCAP_PLACE_DEFERRED);

	return bytes >= scap_arena_capacity(&lane->packets.arena) / 1000 * MOST_MEMORY ||
	       (!flow->away.packets[SCAP_AWAY_DEFERRED] &&
		lane->deferral.flow_count >= (uint64_t)lane->flows.capacity * MOST_FLOWS / 1000);
}

bool scap_deferral_takes(struct scap_lane *lane, struct scap_held_packet *packet)
{
	struct scap_feed_flow *flow = packet->flow;

	if (!flow || !lane->config.marks ||
	    !(flow->away.packets[SCAP_AWAY_DEFERRED] || scap_blame_defers(lane, packet)))
		return false;
	flow->watch.deferred_packets++;
	flow->watch.deferred_bytes += packet->segment.len;
	lane->counters.deferred++;
	if (lane->config.options->dry_run)
		return false;
	if (is_full(lane, flow)) {
		scap_disposition_purge_with(lane, packet, SCAP_REASON_MEMORY);
		scap_park_or_shed(lane, packet, SCAP_REASON_MEMORY);
		return true;
	}
	if (!lane->deferral.packets++)
		lane->deferral.since_ms = lane->deferral.credited_ms = lane->now_ms;
	lane->deferral.flow_count += !flow->away.packets[SCAP_AWAY_DEFERRED]++;
	packet->plain = SCAP_NOT_PLAIN;
	scap_lane_move(lane, packet, SCAP_PLACE_DEFERRED);
	if (scap_paging_takes_deferred(lane))
		scap_paging_append(lane, SCAP_DEFERRED_SPILL, packet);
	else
		scap_deferral_keep_at_hand(lane, packet);
	return true;
}

static struct scap_held_packet *pop_from(struct scap_lane *lane, struct scap_feed_flow *flow)
{
	struct scap_held_packet *packet = scap_fifo_pop(&flow->away.deferred);

	if (!flow->away.deferred.first) {
		TAILQ_REMOVE(&lane->deferral.flows, flow, away.link);
		if (lane->deferral.current == flow)
			lane->deferral.current = NULL;
	}
	lane->deferral.at_hand_bytes -= packet->size;
	scap_deferral_leave(lane, flow, 1);
	return packet;
}

static struct scap_feed_flow *cheapest(const struct scap_lane *lane)
{
	struct scap_feed_flow *best = TAILQ_FIRST(&lane->deferral.flows), *flow = best;

	for (int i = 0; flow && i < CANDIDATES; i++, flow = TAILQ_NEXT(flow, away.link))
		if (scap_blame_rate(flow) < scap_blame_rate(best))
			best = flow;
	return best;
}

static bool share_is_due(struct scap_lane *lane)
{
	struct scap_deferral *deferral = &lane->deferral;
	uint64_t earned_ns = (uint64_t)(lane->now_ms - deferral->credited_ms) * SCAP_NS_PER_MS *
			     lane->config.options->watchdog_share / 100;

	deferral->credited_ms = lane->now_ms;
	deferral->credit_ns = SCAP_MIN(deferral->credit_ns + (int64_t)earned_ns, MOST_CREDIT_NS);
	return deferral->credit_ns > 0;
}

struct scap_held_packet *scap_deferral_pop(struct scap_lane *lane, bool spare)
{
	struct scap_deferral *deferral = &lane->deferral;
	struct scap_feed_flow *flow = TAILQ_FIRST(&deferral->flows);
	bool owed;

	if (!flow)
		return NULL;
	owed = share_is_due(lane);
	if (deferral->current && deferral->turn_ns < LONGEST_TURN_NS &&
	    scap_engine_may_soon_forget(lane, deferral->current->away.deferred.first)) {
		flow = deferral->current;
		owed = deferral->charges_share;
	} else if (owed || spare) {
		flow = owed ? flow : cheapest(lane);
		deferral->turn_ns = 0;
	} else {
		return NULL;
	}
	deferral->current = flow;
	deferral->charges_share = owed;
	return pop_from(lane, flow);
}

void scap_deferral_charge(struct scap_lane *lane, uint32_t cost_ns)
{
	lane->deferral.turn_ns += cost_ns;
	/* Also a packet that was not timed uses some, or the share would never run out. */
	if (lane->deferral.charges_share)
		lane->deferral.credit_ns =
			SCAP_MAX(lane->deferral.credit_ns - SCAP_MAX(cost_ns, 1000), -MOST_DEBT_NS);
}

bool scap_deferral_shed(struct scap_lane *lane, enum scap_reason reason)
{
	struct scap_feed_flow *flow = TAILQ_LAST(&lane->deferral.flows, scap_flow_list);
	struct scap_held_packet *packet;

	if (scap_unpage_oldest(lane, SCAP_DEFERRED_SPILL))
		return true;
	if (!flow)
		return false;
	packet = pop_from(lane, flow);
	scap_disposition_purge_with(lane, packet, reason);
	scap_park_or_shed(lane, packet, reason);
	return true;
}
