/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/feed/store/idle.h"

static bool has_history(const struct scap_store *store, const struct scap_feed_flow *flow)
{
	const struct scap_cold *cold = flow->cold;
	const struct scap_flow_cost *cost = &cold->cost;

	if (flow->has_gaps || cold->range_count ||
	    cold->disposition.state != SCAP_DISPOSITION_OPEN ||
	    scap_cut_any(&cold->disposition.cut) || cold->engine_view.forgotten)
		return true;
	if (cost->suspicion || cost->has_overrun || cost->has_offended || cost->costly)
		return true;
	for (int side = 0; side < 2; side++)
		if (cold->head.promoted_to[side] > flow->core.half[side].next ||
		    (store->backlogged && cold->head.renewed_bytes[side]))
			return true;
	return false;
}

/* Nothing marks the end of a short exchange of datagrams, and overload leaves many behind. */
static bool has_ended(const struct scap_feed_flow *flow)
{
	return flow->core.state == SCAP_FLOW_CLOSED ||
	       (flow->core.key.protocol != SCAP_PROTO_TCP && flow->cold->screening.shortened &&
		flow->cold->disposition.state == SCAP_DISPOSITION_OPEN &&
		!flow->cold->cost.has_offended);
}

void scap_idle_remove(struct scap_store *store, struct scap_feed_flow *flow)
{
	if (flow->cold->idleness == SCAP_NOT_IDLE)
		return;
	TAILQ_REMOVE(&store->idle[flow->cold->idleness], flow, cold->idle_link);
	store->dear_count -= flow->cold->idleness == SCAP_IDLE_DEAR;
	flow->cold->idleness = SCAP_NOT_IDLE;
	store->idle_count--;
}

void scap_idle_note(struct scap_store *store, struct scap_feed_flow *flow)
{
	enum scap_idleness kind = SCAP_IDLE_SPARE;

	if (!flow->cold || flow->core.pins || flow == store->admitting)
		return;
	scap_idle_remove(store, flow);
	if (has_history(store, flow))
		kind = has_ended(flow) ? SCAP_IDLE_ENDED : SCAP_IDLE_KEPT;
	if (kind == SCAP_IDLE_KEPT &&
	    (flow->cold->kernel_slot != SCAP_CUT_NO_SLOT || flow->cold->cost.has_offended))
		kind = SCAP_IDLE_DEAR;
	store->dear_count += kind == SCAP_IDLE_DEAR;
	TAILQ_INSERT_TAIL(&store->idle[kind], flow, cold->idle_link);
	flow->cold->idleness = kind;
	store->idle_count++;
}
