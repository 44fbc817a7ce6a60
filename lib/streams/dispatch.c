/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/streams/dispatch.h"

#include "lib/base/system.h"

/* A live capture waits no more for a worker that has not finished a callback in this time. */
#define STUCK_MS 50
#define LONG_WAIT_MS 1000

/* Every shard has rings to every worker, so those to other shards' workers must be short. */
#define LEAST_FOREIGN_EVENTS 1024

/* Data leaves this much of a ring to the packet in hand, and to terminations. */
#define SPARE_EVENTS 256

static uint32_t ring_size_to(const struct scap_crew *crew, unsigned int worker)
{
	uint32_t size = crew->ring_size;

	if (worker >= crew->first_own && worker < crew->first_own + crew->own_count)
		return size;
	while (size > LEAST_FOREIGN_EVENTS &&
	       size * (crew->count - crew->own_count) > crew->ring_size)
		size /= 2;
	return size;
}

uint32_t scap_crew_capacity(const struct scap_crew *crew)
{
	uint32_t capacity = 0;

	for (unsigned int i = 0; i < crew->count; i++)
		capacity += ring_size_to(crew, i);
	return capacity;
}

static size_t memory_for(const struct scap_crew *crew)
{
	return crew->count * sizeof(struct scap_channel) +
	       (size_t)2 * scap_crew_capacity(crew) * sizeof(struct scap_slot);
}

bool scap_dispatch_open(struct scap_dispatch *dispatch, struct scap_streams *engine,
			const struct scap_crew *crew)
{
	struct scap_slot *slots;

	/* Huge pages would make channels resident that are never used. */
	dispatch->channels = crew->count > crew->own_count ?
				     scap_memory_reserve_small(memory_for(crew)) :
				     scap_memory_reserve(memory_for(crew));
	if (!dispatch->channels)
		return false;
	dispatch->engine = engine;
	dispatch->crew = *crew;
	dispatch->channel_count = crew->count;
	sem_init(&dispatch->progress.semaphore, 0, 0);
	slots = (struct scap_slot *)(dispatch->channels + dispatch->channel_count);
	for (unsigned int i = 0; i < dispatch->channel_count; i++) {
		struct scap_channel *channel = &dispatch->channels[i];
		uint32_t size = ring_size_to(crew, i);

		channel->creations.size = channel->others.size = size;
		channel->creations.slots = slots;
		channel->others.slots = slots + size;
		slots += (size_t)2 * size;
		channel->shard = &dispatch->progress;
		channel->worker = &crew->workers[i];
		channel->worker->channels[channel->worker->channel_count++] = channel;
	}
	return true;
}

void scap_dispatch_close(struct scap_dispatch *dispatch)
{
	if (!dispatch->channels)
		return;
	sem_destroy(&dispatch->progress.semaphore);
	scap_memory_release(dispatch->channels, memory_for(&dispatch->crew));
}

static uint32_t backlog(const struct scap_event_ring *ring)
{
	return atomic_load_explicit(&ring->filled, memory_order_relaxed) - ring->released;
}

uint32_t scap_dispatch_pressure(const struct scap_dispatch *dispatch, uint8_t worker)
{
	const struct scap_event_ring *ring = &dispatch->channels[worker].others;

	return backlog(ring) * 1000 / (ring->size - SPARE_EVENTS);
}

static uint32_t release_up_to(struct scap_streams *engine, struct scap_event_ring *ring,
			      uint32_t done)
{
	uint32_t count = done - ring->released;

	for (; ring->released != done; ring->released++) {
		const struct scap_slot *slot = scap_event_ring_at(ring, ring->released);

		scap_streams_release(engine, &slot->event, slot->requests);
	}
	return count;
}

/* Returns how many events came back. */
static uint32_t exchange(struct scap_dispatch *dispatch, uint32_t *outstanding)
{
	struct scap_streams *engine = dispatch->engine;
	uint32_t released = 0;

	*outstanding = 0;
	for (unsigned int i = 0; i < dispatch->channel_count; i++) {
		struct scap_channel *channel = &dispatch->channels[i];
		/* In this order: a termination must not be released before its creation. */
		uint32_t others_done = channel->others.done, waiting;
		uint32_t created =
			release_up_to(engine, &channel->creations, channel->creations.done);

		channel->stuck &= !created;
		released += created;
		released += release_up_to(engine, &channel->others, others_done);
		waiting = backlog(&channel->creations) + backlog(&channel->others);
		if (waiting)
			scap_wakeup_send(&channel->worker->wakeup);
		*outstanding += waiting;
	}
	return released;
}

void scap_dispatch_exchange(struct scap_dispatch *dispatch)
{
	uint32_t outstanding;

	if (dispatch->channels)
		exchange(dispatch, &outstanding);
}

static bool wait_for_progress(struct scap_dispatch *dispatch, unsigned int timeout_ms)
{
	uint32_t outstanding, released;

	dispatch->progress.armed = true;
	released = exchange(dispatch, &outstanding);
	if (!released && outstanding) {
		scap_semaphore_wait(&dispatch->progress.semaphore, timeout_ms);
		scap_dispatch_exchange(dispatch);
	}
	dispatch->progress.armed = false;
	return released || outstanding;
}

bool scap_dispatch_wait(struct scap_dispatch *dispatch)
{
	return dispatch->channels && wait_for_progress(dispatch, LONG_WAIT_MS);
}

void scap_dispatch_wait_for_creation(struct scap_dispatch *dispatch,
				     const struct scap_connection *connection,
				     const struct scap_source *source, unsigned int ring)
{
	struct scap_channel *channel = &dispatch->channels[connection->worker];
	uint32_t since_ms = scap_clock_ms();

	while ((connection->stream[0].unsettled || connection->stream[1].unsettled) &&
	       !channel->stuck && source->ops->has_slack(source, ring)) {
		wait_for_progress(dispatch, 1);
		channel->stuck = source->live && scap_clock_ms() - since_ms >= STUCK_MS;
	}
}

void scap_dispatch_send(struct scap_dispatch *dispatch, const struct scap_event *event)
{
	struct scap_channel *channel = &dispatch->channels[event->worker];
	struct scap_event_ring *ring =
		event->type == SCAP_EVENT_CREATION ? &channel->creations : &channel->others;
	uint32_t position = atomic_load_explicit(&ring->filled, memory_order_relaxed);
	struct scap_slot *slot = scap_event_ring_at(ring, position);

	if (event->type == SCAP_EVENT_TERMINATION)
		channel->worker->connections--;
	/* Data is dropped long before this, so only creations and terminations make a live capture
	 * wait. */
	while (backlog(ring) == ring->size)
		scap_dispatch_wait(dispatch);
	slot->event = *event;
	slot->requests[0].changed = slot->requests[1].changed = 0;
	ring->filled = position + 1;
}

/*
 * The count has no fixed margin, since a few heavy connections between two hosts can all open
 * before any of them has caused a backlog.
 */
static bool should_relieve(const struct scap_worker *other, const struct scap_worker *own)
{
	uint32_t fewer = other->connections, waiting = scap_worker_backlog(own);

	if (own->connections > fewer + fewer / 4)
		return scap_worker_backlog(other) <= 2 * waiting + SCAP_STEERING_MARGIN;
	return waiting > SCAP_STEERING_MARGIN &&
	       waiting > 2 * scap_worker_backlog(other) + SCAP_STEERING_MARGIN;
}

/* A short ring fills while its backlog still looks small, and then its connections lose data. */
static bool has_room(const struct scap_channel *channel)
{
	return !channel->stuck && backlog(&channel->creations) < channel->creations.size / 4 &&
	       backlog(&channel->others) < channel->others.size / 4;
}

/* The other shards' workers take turns, so that a connection costs a look at only one of them. */
static unsigned int next_foreign(struct scap_dispatch *dispatch)
{
	const struct scap_crew *crew = &dispatch->crew;

	dispatch->turn = (dispatch->turn + 1) % (crew->count - crew->own_count);
	return (crew->first_own + crew->own_count + dispatch->turn) % crew->count;
}

uint8_t scap_dispatch_choose(struct scap_dispatch *dispatch, uint32_t hash)
{
	const struct scap_crew *crew = &dispatch->crew;
	const struct scap_channel *own = &dispatch->channels[crew->first_own];
	struct scap_load loads[SCAP_MAX_WORKERS];
	uint32_t named = scap_steering_named(hash, crew->own_count), chosen, i = 0;

	/* A shard always has a worker of its own. */
	do
		loads[i] = (struct scap_load){ .backlog = backlog(&own[i].others),
					       .connections = own[i].worker->connections };
	while (++i < crew->own_count);
	chosen = crew->first_own + scap_steering_choose(loads, crew->own_count, named);
	if (crew->count > crew->own_count) {
		unsigned int other = next_foreign(dispatch);

		if (has_room(&dispatch->channels[other]) &&
		    should_relieve(&crew->workers[other], &crew->workers[chosen]))
			chosen = other;
	}
	dispatch->steered += chosen != crew->first_own + named;
	crew->workers[chosen].connections++;
	return (uint8_t)chosen;
}
