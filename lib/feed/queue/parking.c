/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/feed/queue/parking.h"

#include "lib/feed/store/account.h"
#include "lib/feed/store/unpaired.h"
#include "lib/feed/tcp/anchor.h"

#define MOST_PER_FLOW 64

/* In a full pool, a flow keeps only its handshake and its latest windows or close. */
#define MOST_PER_FLOW_WHEN_FULL 7

#define FULL_SEGMENT 1460

/* A large packet needs whole pages, and must not empty the pool in search of them. */
#define MOST_EVICTIONS 128

/* Flows whose turn cannot come yet are passed over, but only so many at a time. */
#define MOST_TRIES 16

static struct scap_held_packet *unpark(struct scap_parking *parking, struct scap_feed_flow *flow,
				       struct scap_held_packet *before)
{
	if (!--flow->cold->parked.count) {
		TAILQ_REMOVE(&parking->flows, flow, cold->parked.link);
		parking->flow_count--;
	}
	return scap_fifo_take_after(&flow->cold->parked.packets, before);
}

static void shed(struct scap_parking *parking, struct scap_feed_flow *flow,
		 struct scap_held_packet *before)
{
	struct scap_held_packet *packet = unpark(parking, flow, before);

	scap_account_held(parking->store, packet, packet->reason);
}

static void move_to_back(struct scap_parking *parking, struct scap_feed_flow *flow)
{
	TAILQ_REMOVE(&parking->flows, flow, cold->parked.link);
	TAILQ_INSERT_TAIL(&parking->flows, flow, cold->parked.link);
}

/* A flow with packets waiting elsewhere is about to need its handshake, and goes last. */
bool scap_parking_evict(struct scap_parking *parking)
{
	struct scap_feed_flow *flow = TAILQ_FIRST(&parking->flows);

	for (int tries = 0;
	     flow && flow->core.pins > flow->cold->parked.count && tries < MOST_TRIES; tries++) {
		move_to_back(parking, flow);
		flow = TAILQ_FIRST(&parking->flows);
	}
	while (flow && flow->cold->parked.count)
		shed(parking, flow, NULL);
	return flow != NULL;
}

static void shed_connection(struct scap_parking *parking, struct scap_feed_flow *flow,
			    uint32_t serial)
{
	struct scap_held_packet *kept = NULL, *packet;

	while ((packet = kept ? kept->next : flow->cold->parked.packets.first))
		if (packet->serial == serial)
			shed(parking, flow, kept);
		else
			kept = packet;
}

static bool is_short_of_room(const struct scap_parking *parking)
{
	const struct scap_arena *arena = &parking->store->parked.arena;

	return arena->used >= scap_arena_capacity(arena) / 2;
}

/* All of an allowance until half of the pool is used, and from there on less and less of it. */
static size_t share_of(const struct scap_parking *parking, size_t allowance)
{
	const struct scap_arena *arena = &parking->store->parked.arena;
	size_t capacity = scap_arena_capacity(arena);

	return SCAP_MIN(allowance, allowance * 2 * (capacity - arena->used) / capacity);
}

static bool affords_opening(const struct scap_parking *parking, const struct scap_segment *segment)
{
	return scap_segment_opens(segment) &&
	       SCAP_MIN(segment->len, FULL_SEGMENT) <= share_of(parking, FULL_SEGMENT);
}

static int worth_of(const struct scap_parking *parking, const struct scap_held_packet *packet,
		    const struct scap_held_packet *before)
{
	uint8_t flags = packet->segment.tcp_flags | (before ? before->segment.tcp_flags : 0);

	/* What follows a SYN completes the handshake. */
	if (flags & SCAP_TCP_SYN)
		return 3;
	if (packet->shows_gap || packet->segment.tcp_flags & SCAP_TCP_CONTROL ||
	    affords_opening(parking, &packet->segment))
		return 2;
	return packet->segment.anchor;
}

/* The oldest of the least worth goes. */
static void shed_one(struct scap_parking *parking, struct scap_feed_flow *flow)
{
	struct scap_held_packet *first = flow->cold->parked.packets.first, *before_least = NULL;
	int least = worth_of(parking, first, NULL);

	for (struct scap_held_packet *before = first; before->next; before = before->next)
		if (worth_of(parking, before->next, before) < least) {
			least = worth_of(parking, before->next, before);
			before_least = before;
		}
	shed(parking, flow, before_least);
}

/* A refused flow's arrivals may be parked before its waiting packets are. */
static void insert(struct scap_parking *parking, struct scap_feed_flow *flow,
		   struct scap_held_packet *packet)
{
	struct scap_fifo *packets = &flow->cold->parked.packets;
	struct scap_held_packet **link = &packets->first;

	if (!flow->cold->parked.count++) {
		TAILQ_INSERT_TAIL(&parking->flows, flow, cold->parked.link);
		parking->flow_count++;
	}
	if (!packets->first || packets->last->view.number < packet->view.number) {
		scap_fifo_append(packets, packet);
		return;
	}
	while ((*link)->view.number < packet->view.number)
		link = &(*link)->next;
	packet->next = *link;
	*link = packet;
}

/*
 * An engine that has some of a side's payload must get its last too, or it takes a cut file for
 * complete. Returns true if this packet takes that part over from another.
 */
static bool succeeds(struct scap_parking *parking, const struct scap_held_packet *model,
		     bool keeps_all)
{
	struct scap_held_packet *before = NULL, *packet = model->flow->cold->parked.packets.first;

	for (; packet && packet->view.number < model->view.number; packet = packet->next) {
		if (packet->shows_gap && packet->segment.side == model->segment.side &&
		    packet->serial == model->serial) {
			packet->shows_gap = false;
			if (!packet->segment.anchor && !keeps_all &&
			    (!scap_segment_opens(&packet->segment) ||
			     scap_segment_opens(&model->segment)))
				shed(parking, model->flow, before);
			return true;
		}
		before = packet;
	}
	return false;
}

struct scap_held_packet *scap_park(struct scap_parking *parking,
				   const struct scap_held_packet *model, enum scap_reason reason,
				   bool engine_has_begun)
{
	struct scap_feed_flow *flow = model->flow, *current = scap_held_flow(model);
	struct scap_held_packet *packet;
	bool keeps_all, shows_gap, is_needed;

	if (!flow || !model->segment.tcp || !scap_reason_is_load(reason) || !parking->store->live ||
	    parking->store->options->dry_run)
		return NULL;
	/* The other half may reach the engine as another flow, and would long be ahead of these. */
	if ((!engine_has_begun && (!current || flow->core.state == SCAP_FLOW_CLOSED)) ||
	    (scap_is_unpaired(flow) && model->segment.tcp_flags & SCAP_TCP_ACK)) {
		shed_connection(parking, flow, model->serial);
		return NULL;
	}
	/* A flow that is passed over keeps all that it can, so that a later hit finds it whole. */
	keeps_all = reason == SCAP_REASON_SCANNED && !is_short_of_room(parking);
	shows_gap =
		model->segment.len && (succeeds(parking, model, keeps_all) || engine_has_begun ||
				       keeps_all || affords_opening(parking, &model->segment));
	is_needed = model->segment.anchor || shows_gap;
	if (!is_needed && !keeps_all)
		return NULL;
	while (flow->cold->parked.count >=
	       SCAP_MAX(share_of(parking, MOST_PER_FLOW), MOST_PER_FLOW_WHEN_FULL))
		shed_one(parking, flow);
	packet = scap_store_copy_to_park(parking->store, model);
	for (int tries = 0;
	     !packet && is_needed && tries < MOST_EVICTIONS && scap_parking_evict(parking); tries++)
		packet = scap_store_copy_to_park(parking->store, model);
	if (!packet)
		return NULL;
	packet->reason = reason;
	packet->shows_gap = shows_gap;
	insert(parking, flow, packet);
	return packet;
}

void scap_park_or_shed_as(struct scap_parking *parking, struct scap_held_packet *packet,
			  enum scap_reason reason, bool engine_has_begun)
{
	if (!scap_park(parking, packet, reason, engine_has_begun)) {
		scap_account_held(parking->store, packet, reason);
		return;
	}
	scap_store_move(parking->store, packet, SCAP_PLACE_PARKED);
	scap_store_free(parking->store, packet);
}

void scap_park_or_shed(struct scap_parking *parking, struct scap_held_packet *packet,
		       enum scap_reason otherwise)
{
	enum scap_reason purged = scap_held_purge_reason(packet);
	enum scap_reason reason = purged && !parking->store->options->dry_run ? purged : otherwise;
	struct scap_feed_flow *current = scap_held_flow(packet);
	bool engine_has_begun;

	if (!packet->flow || !packet->flow->cold) {
		scap_account_held(parking->store, packet, reason);
		return;
	}
	engine_has_begun = packet->flow->cold->engine_view.serial == packet->serial;
	/* When only a tail goes, the engine will still get the head that waits before it. */
	if (current && !purged)
		engine_has_begun = scap_flow_is_begun(current);
	scap_park_or_shed_as(parking, packet, reason, engine_has_begun);
}

static void release(struct scap_parking *parking, struct scap_feed_flow *flow,
		    uint64_t before_number, bool needed_only)
{
	struct scap_held_packet *packet;

	while ((packet = flow->cold->parked.packets.first) && packet->view.number < before_number) {
		if (needed_only && !packet->segment.anchor && !packet->shows_gap &&
		    !scap_segment_opens(&packet->segment) &&
		    !(scap_held_flow(packet) && scap_segment_is_rescued(flow, &packet->segment))) {
			shed(parking, flow, NULL);
			continue;
		}
		scap_store_move(parking->store, packet, SCAP_PLACE_UNPARKED);
		scap_fifo_append(&parking->ready, unpark(parking, flow, NULL));
	}
}

void scap_parking_release_before(struct scap_parking *parking,
				 const struct scap_held_packet *packet)
{
	if (packet->flow)
		release(parking, packet->flow, packet->view.number,
			packet->flow->cold->screening.shortened);
}

/* Returns the flow that has waited longest, of those that have no deferred packets to go first. */
static struct scap_feed_flow *next_flow(struct scap_parking *parking)
{
	for (int tries = 0; tries < MOST_TRIES; tries++) {
		struct scap_feed_flow *flow = TAILQ_FIRST(&parking->flows);

		if (!flow || !flow->cold->spilled.packets[SCAP_SPILLED_DEFERRED])
			return flow;
		move_to_back(parking, flow);
	}
	return NULL;
}

void scap_parking_release_next(struct scap_parking *parking)
{
	struct scap_feed_flow *flow = next_flow(parking);

	if (flow)
		release(parking, flow, UINT64_MAX, false);
}

/* Otherwise they would hold the engine's clock, or come too late for it. */
void scap_parking_release_overdue(struct scap_parking *parking)
{
	const struct scap_epoch *oldest =
		scap_epochs_oldest(&parking->store->epochs, SCAP_WAIT_QUEUED);
	uint64_t reached_ns = oldest ? oldest->start_ns : parking->store->now_ns;
	uint64_t number = oldest ? oldest->first_number : UINT64_MAX;
	uint64_t wait_ns = scap_anchor_heartbeat_ms(parking->store) * SCAP_NS_PER_MS;
	struct scap_feed_flow *flow;

	while ((flow = next_flow(parking)) &&
	       flow->cold->parked.packets.first->view.number < number &&
	       flow->cold->parked.packets.first->view.frame.time_ns + wait_ns <= reached_ns) {
		release(parking, flow, number, true);
		if (flow->cold->parked.count)
			move_to_back(parking, flow);
	}
}

void scap_parking_shed_all(struct scap_parking *parking)
{
	while (scap_parking_evict(parking))
		continue;
}
