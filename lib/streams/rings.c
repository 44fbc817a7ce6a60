/* SPDX-License-Identifier: GPL-2.0-only */
/* Carries events from the library's own engine to the worker threads, and back. */
#include "lib/base/system.h"
#include "lib/streams/capture.h"

#define MEMORY_PER_EVENT 4096
#define LEAST_EVENTS 2048
#define MOST_EVENTS 131072

/* A live capture waits no more for a worker that has not finished a callback in this time. */
#define STUCK_MS 50
#define LONG_WAIT_MS 1000

static bool runs_inline(const scap_t *sc)
{
	return !sc->live && sc->worker_count == 1;
}

static uint32_t ring_size(const scap_t *sc)
{
	uint32_t size = LEAST_EVENTS;

	while (size < MOST_EVENTS &&
	       size < sc->memory_size / MEMORY_PER_EVENT / (size_t)sc->worker_count)
		size *= 2;
	return size;
}

uint32_t scap_rings_capacity(const scap_t *sc)
{
	return runs_inline(sc) ? 1 : ring_size(sc) * (uint32_t)sc->worker_count;
}

static struct scap_slot *slot_at(const struct scap_event_ring *ring, uint32_t position)
{
	return &ring->slots[position & (ring->size - 1)];
}

static void run_next(struct scap_worker *worker, struct scap_event_ring *ring)
{
	uint32_t done = atomic_load_explicit(&ring->done, memory_order_relaxed);

	scap_callback_run(worker, slot_at(ring, done));
	ring->done = done + 1;
	if (worker->capture->capture_waits &&
	    atomic_exchange(&worker->capture->capture_waits, false))
		sem_post(&worker->capture->progress);
}

static bool has_work(const struct scap_event_ring *ring)
{
	return ring->done != ring->filled;
}

static void *work(void *argument)
{
	struct scap_worker *worker = argument;

	scap_worker_give_way(worker);
	for (;;) {
		bool stopping = worker->capture->workers_stop;
		/* In this order: an event seen here cannot be ahead of its stream's creation. */
		bool has_other = has_work(&worker->others);

		if (has_work(&worker->creations)) {
			run_next(worker, &worker->creations);
		} else if (has_other) {
			run_next(worker, &worker->others);
		} else if (stopping) {
			return NULL;
		} else if (atomic_exchange(&worker->sleeps, true)) {
			/* It has looked once more since it said so, or it could miss a wake-up. */
			scap_semaphore_wait(&worker->work, LONG_WAIT_MS);
		}
	}
}

bool scap_rings_start(scap_t *sc, struct scap_error *error)
{
	struct scap_slot *slots;

	sem_init(&sc->progress, 0, 0);
	if (!scap_workers_create(sc, (size_t)sc->config.max_connections + sc->config.max_events + 2,
				 (size_t)2 * ring_size(sc) * (size_t)sc->worker_count, error))
		return false;
	slots = (struct scap_slot *)(sc->workers + sc->worker_count);
	for (int i = 0; i < sc->worker_count; i++) {
		struct scap_worker *worker = &sc->workers[i];

		worker->creations.size = worker->others.size = ring_size(sc);
		worker->creations.slots = slots;
		worker->others.slots = slots + ring_size(sc);
		slots += (size_t)2 * ring_size(sc);
		sem_init(&worker->work, 0, 0);
	}
	while (!runs_inline(sc) && sc->threads_running < sc->worker_count)
		if (!scap_workers_launch_next(sc, work, error))
			return false;
	return true;
}

void scap_rings_stop(scap_t *sc)
{
	sc->workers_stop = true;
	for (int i = 0; i < sc->threads_running; i++) {
		sem_post(&sc->workers[i].work);
		pthread_join(sc->workers[i].thread, NULL);
	}
	scap_workers_destroy(sc);
	sem_destroy(&sc->progress);
}

static uint32_t backlog(const struct scap_event_ring *ring)
{
	return atomic_load_explicit(&ring->filled, memory_order_relaxed) - ring->released;
}

static uint32_t release_up_to(scap_t *sc, struct scap_event_ring *ring, uint32_t done)
{
	uint32_t count = done - ring->released;

	for (; ring->released != done; ring->released++) {
		const struct scap_slot *slot = slot_at(ring, ring->released);

		scap_streams_release(&sc->engine, &slot->event, slot->requests);
	}
	return count;
}

/* Wakes the workers that have work, and returns how many events came back. */
static uint32_t exchange(scap_t *sc, uint32_t *outstanding)
{
	uint32_t released = 0, fullest = 0;

	*outstanding = 0;
	for (struct scap_worker *worker = sc->workers; worker < sc->workers + sc->threads_running;
	     worker++) {
		/* In this order: a termination must not be released before its creation. */
		uint32_t others_done = worker->others.done, waiting;
		uint32_t created = release_up_to(sc, &worker->creations, worker->creations.done);

		worker->stuck &= !created;
		released += created;
		released += release_up_to(sc, &worker->others, others_done);
		waiting = backlog(&worker->creations) + backlog(&worker->others);
		if (waiting && worker->sleeps && atomic_exchange(&worker->sleeps, false))
			sem_post(&worker->work);
		*outstanding += waiting;
		fullest = SCAP_MAX(fullest, backlog(&worker->others) * 1000 / worker->others.size);
	}
	sc->engine.host_pressure = fullest;
	return released;
}

void scap_rings_exchange(scap_t *sc)
{
	uint32_t outstanding;

	exchange(sc, &outstanding);
}

/* Returns false if there is nothing to wait for. */
static bool wait_for_progress(scap_t *sc, unsigned int timeout_ms)
{
	uint32_t outstanding, released;

	sc->capture_waits = true;
	released = exchange(sc, &outstanding);
	if (!released && outstanding) {
		scap_semaphore_wait(&sc->progress, timeout_ms);
		scap_rings_exchange(sc);
	}
	sc->capture_waits = false;
	return released || outstanding;
}

bool scap_rings_wait(scap_t *sc)
{
	return wait_for_progress(sc, LONG_WAIT_MS);
}

void scap_rings_wait_for_creation(scap_t *sc, const struct scap_connection *connection)
{
	struct scap_worker *worker = &sc->workers[connection->worker];
	uint32_t since_ms = scap_clock_ms();

	while ((connection->stream[0].unsettled || connection->stream[1].unsettled) &&
	       !worker->stuck && sc->source->ops->has_slack(sc->source)) {
		wait_for_progress(sc, 1);
		worker->stuck = sc->live && scap_clock_ms() - since_ms >= STUCK_MS;
	}
}

void scap_rings_emit(scap_t *sc, const struct scap_event *event)
{
	struct scap_worker *worker = &sc->workers[event->worker];
	struct scap_event_ring *ring =
		event->type == SCAP_EVENT_CREATION ? &worker->creations : &worker->others;
	uint32_t position = atomic_load_explicit(&ring->filled, memory_order_relaxed);
	struct scap_slot *slot = slot_at(ring, position);

	sc->loads[event->worker].connections -= event->type == SCAP_EVENT_TERMINATION;
	/* Data is dropped long before this, so only creations and terminations make a live capture
	 * wait. */
	while (backlog(ring) == ring->size)
		scap_rings_wait(sc);
	slot->event = *event;
	slot->requests[0].changed = slot->requests[1].changed = 0;
	if (sc->threads_running) {
		ring->filled = position + 1;
		return;
	}
	scap_callback_run(worker, slot);
	scap_streams_release(&sc->engine, &slot->event, slot->requests);
}

uint8_t scap_rings_choose(scap_t *sc, uint32_t hash)
{
	uint32_t named = scap_steering_named(hash, (uint32_t)sc->worker_count), chosen;

	for (int i = 0; i < sc->worker_count; i++)
		sc->loads[i].backlog = backlog(&sc->workers[i].others);
	chosen = scap_steering_choose(sc->loads, (uint32_t)sc->worker_count, named);
	sc->steered += chosen != named;
	sc->loads[chosen].connections++;
	return (uint8_t)chosen;
}
