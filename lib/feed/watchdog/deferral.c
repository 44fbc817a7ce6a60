/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/feed/watchdog/deferral.h"

#include "lib/feed/watchdog/cost.h"

/* In thousandths of a shard's memory, and of its flows. */
#define MOST_MEMORY 500
#define MOST_FLOWS 500

/* The share can be saved up, or overdrawn, only this far. */
#define MOST_CREDIT_NS ((int64_t)(50 * SCAP_NS_PER_MS))
#define MOST_DEBT_NS ((int64_t)(500 * SCAP_NS_PER_MS))

/* How long a late flow may keep the engine to itself, so that the engine does not forget it. */
#define LONGEST_TURN_NS (250 * SCAP_NS_PER_MS)

/* Spare time goes to the cheapest among this many of the oldest flows. */
#define CANDIDATES 16

void scap_deferral_keep_at_hand(struct scap_watchdog *watchdog, struct scap_held_packet *packet)
{
	struct scap_feed_flow *flow = packet->flow;

	if (!flow->cold->spilled.deferred.first)
		TAILQ_INSERT_TAIL(&watchdog->deferral.flows, flow, cold->spilled.link);
	scap_fifo_append(&flow->cold->spilled.deferred, packet);
	watchdog->paging->deferred_at_hand_bytes += packet->size;
}

void scap_deferral_leave(struct scap_watchdog *watchdog, struct scap_feed_flow *flow,
			 uint32_t packets)
{
	flow->cold->spilled.packets[SCAP_SPILLED_DEFERRED] -= packets;
	watchdog->deferral.packets -= packets;
	watchdog->deferral.flow_count -=
		packets && !flow->cold->spilled.packets[SCAP_SPILLED_DEFERRED];
}

/* Beside a full spool, a flow can have more in memory than that share, and it is deferred at once.
 */
static bool is_bound_for_disk(const struct scap_paging *paging)
{
	return paging->is_full && scap_paging_next_write(paging) == SCAP_DEFERRED_SPILL;
}

static bool is_full(const struct scap_watchdog *watchdog, const struct scap_feed_flow *flow)
{
	size_t bytes = scap_store_bytes_in(watchdog->store, SCAP_PLACE_DEFERRED);

	return (bytes >= scap_store_capacity(watchdog->store) / 1000 * MOST_MEMORY &&
		!is_bound_for_disk(watchdog->paging)) ||
	       (!flow->cold->spilled.packets[SCAP_SPILLED_DEFERRED] &&
		watchdog->deferral.flow_count >=
			(uint64_t)watchdog->store->flows.capacity * MOST_FLOWS / 1000);
}

bool scap_deferral_takes(struct scap_watchdog *watchdog, struct scap_held_packet *packet)
{
	struct scap_feed_flow *flow = packet->flow;

	if (!flow || !watchdog->marks ||
	    !(flow->cold->spilled.packets[SCAP_SPILLED_DEFERRED] ||
	      scap_cost_defers(watchdog, packet)))
		return false;
	flow->cold->cost.deferred_packets++;
	flow->cold->cost.deferred_bytes += packet->segment.len;
	watchdog->store->counters.deferred++;
	if (watchdog->store->options->dry_run)
		return false;
	if (is_full(watchdog, flow)) {
		scap_policy_purge_with(watchdog->policy, packet, SCAP_REASON_MEMORY);
		scap_park_or_shed(watchdog->parking, packet, SCAP_REASON_MEMORY);
		return true;
	}
	if (!watchdog->deferral.packets++)
		watchdog->deferral.since_ms = watchdog->deferral.credited_ms =
			watchdog->store->now_ms;
	watchdog->deferral.flow_count += !flow->cold->spilled.packets[SCAP_SPILLED_DEFERRED]++;
	packet->mergeable = SCAP_NOT_MERGEABLE;
	scap_store_move(watchdog->store, packet, SCAP_PLACE_DEFERRED);
	if (scap_paging_takes_deferred(watchdog->paging))
		scap_paging_append(watchdog->paging, SCAP_DEFERRED_SPILL, packet);
	else
		scap_deferral_keep_at_hand(watchdog, packet);
	return true;
}

static struct scap_held_packet *pop_from(struct scap_watchdog *watchdog,
					 struct scap_feed_flow *flow)
{
	struct scap_held_packet *packet = scap_fifo_pop(&flow->cold->spilled.deferred);

	if (!flow->cold->spilled.deferred.first) {
		TAILQ_REMOVE(&watchdog->deferral.flows, flow, cold->spilled.link);
		if (watchdog->deferral.current == flow)
			watchdog->deferral.current = NULL;
	}
	watchdog->paging->deferred_at_hand_bytes -= packet->size;
	scap_deferral_leave(watchdog, flow, 1);
	return packet;
}

static struct scap_feed_flow *cheapest(const struct scap_watchdog *watchdog)
{
	struct scap_feed_flow *best = TAILQ_FIRST(&watchdog->deferral.flows), *flow = best;

	for (int i = 0; flow && i < CANDIDATES; i++, flow = TAILQ_NEXT(flow, cold->spilled.link))
		if (scap_cost_rate(flow) < scap_cost_rate(best))
			best = flow;
	return best;
}

static bool share_is_due(struct scap_watchdog *watchdog)
{
	struct scap_deferral *deferral = &watchdog->deferral;
	uint64_t earned_ns = (uint64_t)(watchdog->store->now_ms - deferral->credited_ms) *
			     SCAP_NS_PER_MS * watchdog->store->options->watchdog_share / 100;

	deferral->credited_ms = watchdog->store->now_ms;
	deferral->credit_ns = SCAP_MIN(deferral->credit_ns + (int64_t)earned_ns, MOST_CREDIT_NS);
	return deferral->credit_ns > 0;
}

struct scap_held_packet *scap_deferral_pop(struct scap_watchdog *watchdog, bool spare)
{
	struct scap_deferral *deferral = &watchdog->deferral;
	struct scap_feed_flow *flow = TAILQ_FIRST(&deferral->flows);
	bool owed;

	if (!flow)
		return NULL;
	owed = share_is_due(watchdog);
	if (deferral->current && deferral->turn_ns < LONGEST_TURN_NS &&
	    scap_engine_may_soon_forget(watchdog->engine,
					deferral->current->cold->spilled.deferred.first)) {
		flow = deferral->current;
		owed = deferral->charges_share;
	} else if (owed || spare) {
		flow = owed ? flow : cheapest(watchdog);
		deferral->turn_ns = 0;
	} else {
		return NULL;
	}
	deferral->current = flow;
	deferral->charges_share = owed;
	return pop_from(watchdog, flow);
}

void scap_deferral_charge(struct scap_watchdog *watchdog, uint32_t cost_ns)
{
	watchdog->deferral.turn_ns += cost_ns;
	/* Also a packet that was not timed uses some, or the share would never run out. */
	if (watchdog->deferral.charges_share)
		watchdog->deferral.credit_ns = SCAP_MAX(
			watchdog->deferral.credit_ns - SCAP_MAX(cost_ns, 1000), -MOST_DEBT_NS);
}

bool scap_deferral_shed(struct scap_watchdog *watchdog, enum scap_reason reason)
{
	struct scap_feed_flow *flow = TAILQ_LAST(&watchdog->deferral.flows, scap_flow_list);
	struct scap_held_packet *packet;

	if (!flow)
		return false;
	packet = pop_from(watchdog, flow);
	scap_policy_purge_with(watchdog->policy, packet, reason);
	scap_park_or_shed(watchdog->parking, packet, reason);
	return true;
}
