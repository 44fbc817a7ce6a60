/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A connection that is refused or passed over must be inspected again after the load, and the
 * engine takes it up only from its real handshake and windows. So its anchors are parked in a
 * pool of their own, and served ahead of its next packet, or when the engine has nothing else to
 * do. One that ends before the engine has begun it costs the engine nothing. While there is
 * room, so is each side's first segment, by which the engine tells the protocol.
 */
#include "lib/feed/shard/shard.h"

#define MEMORY_PER_PARKED_BYTE 16
#define LEAST_POOL ((size_t)1 << 20)

#define MOST_PER_FLOW 64

/* In a full pool, a flow keeps only its handshake and its latest windows or close. */
#define MOST_PER_FLOW_WHEN_FULL 7

#define FULL_SEGMENT 1460

/* A large packet needs whole pages, and must not empty the pool in search of them. */
#define MOST_EVICTIONS 128

/* Flows whose turn cannot come yet are passed over, but only so many at a time. */
#define MOST_TRIES 16

bool scap_parking_init(struct scap_lane *lane, size_t lane_memory)
{
	TAILQ_INIT(&lane->parking.flows);
	return scap_lane_pool_init(&lane->parking.pool,
				   SCAP_MAX(lane_memory / MEMORY_PER_PARKED_BYTE, LEAST_POOL));
}

static struct scap_held_packet *unpark(struct scap_lane *lane, struct scap_feed_flow *flow,
				       struct scap_held_packet *before)
{
	if (!--flow->parked.count)
		TAILQ_REMOVE(&lane->parking.flows, flow, parked.link);
	return scap_fifo_take_after(&flow->parked.packets, before);
}

static void shed(struct scap_lane *lane, struct scap_feed_flow *flow,
		 struct scap_held_packet *before)
{
	struct scap_held_packet *packet = unpark(lane, flow, before);

	scap_account_held(lane, packet, packet->form);
}

static void move_to_back(struct scap_lane *lane, struct scap_feed_flow *flow)
{
	TAILQ_REMOVE(&lane->parking.flows, flow, parked.link);
	TAILQ_INSERT_TAIL(&lane->parking.flows, flow, parked.link);
}

/* A flow with packets waiting elsewhere is about to need its handshake, and goes last. */
static bool evict(struct scap_lane *lane)
{
	struct scap_feed_flow *flow = TAILQ_FIRST(&lane->parking.flows);

	for (int tries = 0; flow && flow->core.pins > flow->parked.count && tries < MOST_TRIES;
	     tries++) {
		move_to_back(lane, flow);
		flow = TAILQ_FIRST(&lane->parking.flows);
	}
	while (flow && flow->parked.count)
		shed(lane, flow, NULL);
	return flow != NULL;
}

static void shed_connection(struct scap_lane *lane, struct scap_feed_flow *flow, uint32_t serial)
{
	struct scap_held_packet *kept = NULL, *packet;

	while ((packet = kept ? kept->next : flow->parked.packets.first))
		if (packet->serial == serial)
			shed(lane, flow, kept);
		else
			kept = packet;
}

static bool is_short_of_room(const struct scap_lane *lane)
{
	const struct scap_arena *arena = &lane->parking.pool.arena;

	return arena->used >= scap_arena_capacity(arena) / 2;
}

/* All of an allowance until half of the pool is used, and from there on less and less of it. */
static size_t share_of(const struct scap_lane *lane, size_t allowance)
{
	const struct scap_arena *arena = &lane->parking.pool.arena;
	size_t capacity = scap_arena_capacity(arena);

	return SCAP_MIN(allowance, allowance * 2 * (capacity - arena->used) / capacity);
}

static bool affords_opening(const struct scap_lane *lane, const struct scap_segment *segment)
{
	return scap_segment_opens(segment) &&
	       SCAP_MIN(segment->len, FULL_SEGMENT) <= share_of(lane, FULL_SEGMENT);
}

static int worth_of(const struct scap_lane *lane, const struct scap_held_packet *packet,
		    const struct scap_held_packet *before)
{
	uint8_t flags = packet->segment.tcp_flags | (before ? before->segment.tcp_flags : 0);

	/* What follows a SYN completes the handshake. */
	if (flags & SCAP_TCP_SYN)
		return 3;
	if (packet->shows_gap || packet->segment.tcp_flags & SCAP_TCP_CONTROL ||
	    affords_opening(lane, &packet->segment))
		return 2;
	return packet->segment.anchor;
}

/* The oldest of the least worth goes. */
static void shed_one(struct scap_lane *lane, struct scap_feed_flow *flow)
{
	struct scap_held_packet *first = flow->parked.packets.first, *before_least = NULL;
	int least = worth_of(lane, first, NULL);

	for (struct scap_held_packet *before = first; before->next; before = before->next)
		if (worth_of(lane, before->next, before) < least) {
			least = worth_of(lane, before->next, before);
			before_least = before;
		}
	shed(lane, flow, before_least);
}

/* A refused flow's arrivals may be parked before its waiting packets are. */
static void insert(struct scap_lane *lane, struct scap_feed_flow *flow,
		   struct scap_held_packet *packet)
{
	struct scap_fifo *packets = &flow->parked.packets;
	struct scap_held_packet **link = &packets->first;

	if (!flow->parked.count++)
		TAILQ_INSERT_TAIL(&lane->parking.flows, flow, parked.link);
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
static bool succeeds(struct scap_lane *lane, const struct scap_held_packet *model, bool keeps_all)
{
	struct scap_held_packet *before = NULL, *packet = model->flow->parked.packets.first;

	for (; packet && packet->view.number < model->view.number; packet = packet->next) {
		if (packet->shows_gap && packet->segment.side == model->segment.side &&
		    packet->serial == model->serial) {
			packet->shows_gap = false;
			if (!packet->segment.anchor && !keeps_all &&
			    (!scap_segment_opens(&packet->segment) ||
			     scap_segment_opens(&model->segment)))
				shed(lane, model->flow, before);
			return true;
		}
		before = packet;
	}
	return false;
}

struct scap_held_packet *scap_park(struct scap_lane *lane, const struct scap_held_packet *model,
				   enum scap_reason reason, bool engine_has_begun)
{
	struct scap_feed_flow *flow = model->flow, *current = scap_held_flow(model);
	struct scap_held_packet *packet;
	bool keeps_all, shows_gap, is_needed;

	if (!flow || !model->segment.tcp || !scap_reason_is_passing(reason) || !lane->config.live ||
	    lane->config.options->dry_run)
		return NULL;
	/* The other half may reach the engine as another flow, and would long be ahead of these. */
	if ((!engine_has_begun && (!current || flow->core.state == SCAP_FLOW_CLOSED)) ||
	    (scap_is_unpaired(flow) && model->segment.tcp_flags & SCAP_TCP_ACK)) {
		shed_connection(lane, flow, model->serial);
		return NULL;
	}
	/* A flow that is passed over keeps all that it can, so that a later hit finds it whole. */
	keeps_all = reason == SCAP_REASON_SCANNED && !is_short_of_room(lane);
	shows_gap = model->segment.len && (succeeds(lane, model, keeps_all) || engine_has_begun ||
					   keeps_all || affords_opening(lane, &model->segment));
	is_needed = model->segment.anchor || shows_gap;
	if (!is_needed && !keeps_all)
		return NULL;
	while (flow->parked.count >=
	       SCAP_MAX(share_of(lane, MOST_PER_FLOW), MOST_PER_FLOW_WHEN_FULL))
		shed_one(lane, flow);
	packet = scap_lane_copy_to_park(lane, model);
	for (int tries = 0; !packet && is_needed && tries < MOST_EVICTIONS && evict(lane); tries++)
		packet = scap_lane_copy_to_park(lane, model);
	if (!packet)
		return NULL;
	packet->form = reason;
	packet->shows_gap = shows_gap;
	insert(lane, flow, packet);
	return packet;
}

void scap_park_or_shed(struct scap_lane *lane, struct scap_held_packet *packet,
		       enum scap_reason otherwise)
{
	enum scap_reason purged = scap_held_purge_reason(packet);
	enum scap_reason reason = purged && !lane->config.options->dry_run ? purged : otherwise;
	struct scap_feed_flow *current = scap_held_flow(packet);
	bool engine_has_begun = packet->flow && packet->flow->engine_view.serial == packet->serial;

	/* When only a tail goes, the engine will still get the head that waits before it. */
	if (current && !purged && reason != SCAP_REASON_SCANNED)
		engine_has_begun = scap_flow_is_begun(current);
	if (!scap_park(lane, packet, reason, engine_has_begun)) {
		scap_account_held(lane, packet, reason);
		return;
	}
	scap_lane_move(lane, packet, SCAP_PLACE_PARKED);
	scap_lane_free(lane, packet);
}

static void release(struct scap_lane *lane, struct scap_feed_flow *flow, uint64_t before_number,
		    bool needed_only)
{
	struct scap_held_packet *packet;

	while ((packet = flow->parked.packets.first) && packet->view.number < before_number) {
		if (needed_only && !packet->segment.anchor && !packet->shows_gap &&
		    !scap_segment_opens(&packet->segment)) {
			shed(lane, flow, NULL);
			continue;
		}
		scap_lane_move(lane, packet, SCAP_PLACE_UNPARKED);
		scap_fifo_append(&lane->ready, unpark(lane, flow, NULL));
	}
}

void scap_parking_release_before(struct scap_lane *lane, const struct scap_held_packet *packet)
{
	if (packet->flow)
		release(lane, packet->flow, packet->view.number, false);
}

/* Returns the flow that has waited longest, of those that have no deferred packets to go first. */
static struct scap_feed_flow *next_flow(struct scap_lane *lane)
{
	for (int tries = 0; tries < MOST_TRIES; tries++) {
		struct scap_feed_flow *flow = TAILQ_FIRST(&lane->parking.flows);

		if (!flow || !flow->away.packets[SCAP_AWAY_DEFERRED])
			return flow;
		move_to_back(lane, flow);
	}
	return NULL;
}

void scap_parking_release_next(struct scap_lane *lane)
{
	struct scap_feed_flow *flow = next_flow(lane);

	if (flow)
		release(lane, flow, UINT64_MAX, false);
}

/* Otherwise they would hold the engine's clock, or come too late for it. */
void scap_parking_release_overdue(struct scap_lane *lane)
{
	const struct scap_epoch *oldest = scap_epochs_oldest(&lane->epochs, SCAP_WAIT_QUEUED);
	uint64_t reached_ns = oldest ? oldest->start_ns : lane->now_ns;
	uint64_t number = oldest ? oldest->first_number : UINT64_MAX;
	uint64_t wait_ns = scap_anchor_heartbeat_ms(lane) * SCAP_NS_PER_MS;
	struct scap_feed_flow *flow;

	while ((flow = next_flow(lane)) && flow->parked.packets.first->view.number < number &&
	       flow->parked.packets.first->view.frame.time_ns + wait_ns <= reached_ns) {
		release(lane, flow, number, true);
		if (flow->parked.count)
			move_to_back(lane, flow);
	}
}

/* A suspect's payload may be slow, and would get past the watchdog this way. */
bool scap_parking_withholds(struct scap_lane *lane, struct scap_held_packet *packet)
{
	if (packet->place != SCAP_PLACE_UNPARKED)
		return false;
	if (packet->segment.len && lane->config.marks && scap_blame_defers(lane, packet)) {
		scap_account_held(lane, packet, packet->form);
		return true;
	}
	packet->form = SCAP_REASON_ORIGINAL;
	return false;
}

void scap_parking_shed_all(struct scap_lane *lane)
{
	while (evict(lane))
		continue;
}
