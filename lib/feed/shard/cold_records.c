/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/feed/shard/cold_records.h"

#include "lib/feed/store/account.h"
#include "lib/feed/store/idle.h"
#include "lib/feed/watchdog/cost.h"

/* In thousandths of a shard's memory. A flood of one-way flows must leave some to the others. */
#define MOST_COLD 333
#define DEAR_SAFE_FROM_NEW_FLOWS 167
#define MOST_IDLE 62
#define MOST_IDLE_UNDER_BACKLOG 125

/* In thousandths of the packets' room, the last of which belongs to the flows that have begun. */
#define NEW_FLOWS_UNTIL 950

#define DETACHED_AT_ONCE 1024
#define MOST_TRIES 16

/* Whether a refused flow is readmitted then depends on the pressure alone. */
#define LONG_AGO_MS 60000

static size_t share_of(const struct scap_store *store, size_t thousandths)
{
	return scap_arena_capacity(&store->packets.arena) / 1000 * thousandths;
}

void scap_cold_conclude(struct scap_shard *shard, struct scap_feed_flow *flow)
{
	scap_offload_remove(&shard->offload, flow);
	scap_lookback_release(&shard->lookbacks, flow, &flow->cold->lookback);
	scap_account_flow_end(&shard->store, flow);
}

void scap_cold_detach(struct scap_shard *shard, struct scap_feed_flow *flow)
{
	scap_cold_conclude(shard, flow);
	scap_engine_save_view(&shard->engine, flow);
	flow->shed_reason = flow->cold->disposition.reason;
	scap_idle_remove(&shard->store, flow);
	scap_store_free_cold(&shard->store, flow->cold);
	flow->cold = NULL;
}

/* Returns false if no flow of this kind, or of a cheaper one, is idle. */
static bool detach_idlest(struct scap_shard *shard, enum scap_idleness dearest)
{
	for (enum scap_idleness kind = 0; kind <= dearest; kind++) {
		struct scap_feed_flow *flow = TAILQ_FIRST(&shard->store.idle[kind]);

		if (flow) {
			scap_cold_detach(shard, flow);
			return true;
		}
	}
	return false;
}

static bool detach_surplus(struct scap_shard *shard)
{
	const struct scap_store *store = &shard->store;
	uint32_t idle = store->idle_count - store->dear_count;
	size_t idle_bytes = idle > SCAP_COLD_ALLOWANCE / 2 ? idle * sizeof(struct scap_cold) : 0;
	/* Where every packet needs a cold record, one that was freed would only be built again. */
	bool is_calm = scap_shard_is_calm(shard) &&
		       (!store->live || scap_pressure_has_lifted(&shard->pressure));

	/* What is merged of a file must not depend on how far the worker has come. */
	if (!store->live && scap_options_always_group(store->options))
		return false;
	if (store->backlogged && idle_bytes > share_of(store, MOST_IDLE_UNDER_BACKLOG))
		return detach_idlest(shard, SCAP_IDLE_KEPT);
	if (idle_bytes > share_of(store, MOST_IDLE))
		return detach_idlest(shard, SCAP_IDLE_ENDED);
	return is_calm && detach_idlest(shard, SCAP_IDLE_SPARE);
}

void scap_cold_trim(struct scap_shard *shard)
{
	for (int i = 0; i < DETACHED_AT_ONCE && shard->store.idle_count && detach_surplus(shard);
	     i++)
		continue;
}

/* Takes all that the flow has sent for let through, which is true unless it has gaps. */
static struct scap_progress progress_of(const struct scap_feed_flow *flow)
{
	struct scap_progress progress = { 0 };
	int client = flow->core.client, server = !client;

	for (int side = 0; side < 2; side++) {
		progress.end[side] = flow->core.half[side].next;
		progress.acked[side] = flow->received[!side];
		progress.fin[side] = flow->core.half[side].flags & SCAP_HALF_FIN;
	}
	progress.answered[client] = SCAP_MIN(flow->request_acked, progress.end[server]);
	if (progress.end[server] > flow->request_acked)
		progress.answered[server] = progress.acked[server];
	return progress;
}

/* What is begun stays whole, and a handshake is of use only with a message. */
static enum scap_depth depth_of(const struct scap_feed_flow *flow)
{
	if ((flow->core.half[0].bytes || flow->core.half[1].bytes) && !flow->has_gaps)
		return SCAP_DEPTH_WHOLE;
	return scap_flow_packets(flow) && !scap_flow_has_lost_handshake(flow) ?
		       SCAP_DEPTH_FIRST_MESSAGE :
		       SCAP_DEPTH_NONE;
}

static void build(struct scap_shard *shard, struct scap_feed_flow *flow)
{
	const struct scap_epochs *epochs = &shard->store.epochs;
	struct scap_cold *cold = flow->cold;

	flow->may_follow_untracked &=
		epochs->count && epochs->all[0].first_number <= shard->latest_untracked;
	*cold = (struct scap_cold){
		.engine_view = scap_engine_restore_view(&shard->engine, flow),
		.committed = progress_of(flow),
		.committed_serial = flow->serial,
		.idleness = SCAP_NOT_IDLE,
		.kernel_slot = SCAP_CUT_NO_SLOT,
		.screening = { .depth = depth_of(flow), .has_packet = scap_flow_packets(flow) },
		.latest_ns = flow->core.last_ns,
		.anchors.latest_ms = (uint32_t)(flow->served_ns / SCAP_NS_PER_MS),
		.admitted = progress_of(flow),
		.cost = scap_cost_resume(flow),
	};
	for (int side = 0; side < 2 && flow->core.key.protocol == SCAP_PROTO_TCP; side++) {
		cold->merging[side].highest = flow->core.half[side].next;
		cold->anchors.side[side].has_acked = flow->core.state == SCAP_FLOW_ESTABLISHED;
	}
	scap_disposition_resume(flow, shard->store.now_ms - LONG_AGO_MS);
}

/* A new flow may be one of a flood, and gets less. */
static bool is_within_share(const struct scap_store *store, bool is_new)
{
	return store->cold_bytes + sizeof(struct scap_cold) <=
	       share_of(store, is_new ? SCAP_MOST_COLD_FOR_NEW_FLOWS : MOST_COLD);
}

static bool may_take_room(const struct scap_store *store, bool is_new)
{
	return !is_new ||
	       scap_store_used(store) < scap_store_capacity(store) / 1000 * NEW_FLOWS_UNTIL;
}

static bool displace(struct scap_shard *shard, bool is_new, bool for_reserve)
{
	const struct scap_store *store = &shard->store;

	if (detach_idlest(shard, is_new && !for_reserve ? SCAP_IDLE_ENDED : SCAP_IDLE_KEPT))
		return true;
	if ((!is_new || store->dear_count * sizeof(struct scap_cold) >
				share_of(store, DEAR_SAFE_FROM_NEW_FLOWS)) &&
	    detach_idlest(shard, SCAP_IDLE_DEAR))
		return true;
	return for_reserve && scap_parking_evict(&shard->parking);
}

/*
 * Beyond the allowance, the reserve is for flows that are parked, and for those that are about to
 * be refused and parked. Records do not move, so it only goes by their numbers.
 */
static struct scap_cold *allocate(struct scap_shard *shard, int level, bool is_new)
{
	struct scap_store *store = &shard->store;
	size_t in_pool = store->cold_bytes, in_reserve = store->reserve.arena.used;
	bool for_reserve = in_reserve < (SCAP_COLD_ALLOWANCE + shard->parking.flow_count) *
						sizeof(struct scap_cold) ||
			   scap_pressure_is_crowding(&shard->pressure, level, NULL);

	for (int tries = 0; tries < MOST_TRIES; tries++) {
		struct scap_cold *cold = NULL;

		if (for_reserve || store->reserve.arena.used < in_reserve)
			cold = scap_store_alloc_cold(store, true);
		if (!cold && is_within_share(store, is_new) &&
		    (store->cold_bytes < in_pool || may_take_room(store, is_new)))
			cold = scap_store_alloc_cold(store, false);
		if (cold || !displace(shard, is_new, for_reserve))
			return cold;
	}
	return NULL;
}

enum scap_attachment scap_cold_attach(struct scap_shard *shard, struct scap_feed_flow *flow,
				      bool is_named)
{
	bool is_new = shard->store.live && !is_named && flow->level <= SCAP_DEFAULT_LEVEL &&
		      !scap_flow_has_both_sides(flow);

	if (flow->cold) {
		scap_idle_remove(&shard->store, flow);
		return SCAP_COLD_ATTACHED;
	}
	flow->cold = allocate(shard, flow->level, is_new);
	if (!flow->cold)
		return is_within_share(&shard->store, is_new) ? SCAP_COLD_NO_ROOM :
								SCAP_COLD_NO_SHARE;
	build(shard, flow);
	return SCAP_COLD_ATTACHED;
}

struct scap_cold scap_cold_inherit(const struct scap_feed_flow *flow)
{
	const struct scap_cold *old = flow->cold;

	return (struct scap_cold){
		.queued_heads = old->queued_heads,
		.queued_shared = old->queued_shared,
		.tail = old->tail,
		.tail_link = old->tail_link,
		.gathered = old->gathered,
		.next_gathered = old->next_gathered,
		.parked = old->parked,
		.spilled = old->spilled,
		.engine_view = old->engine_view,
		.committed = old->committed,
		.committed_serial = old->committed_serial,
		.idleness = SCAP_NOT_IDLE,
		.disposition = scap_disposition_inherit(flow),
		.kernel_slot = SCAP_CUT_NO_SLOT,
		/* Screening cannot tell the two connections' packets apart. */
		.screening.depth = flow->core.pins ? SCAP_DEPTH_WHOLE : SCAP_DEPTH_NONE,
		.cost = scap_cost_inherit(flow),
	};
}
