/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/streams/worker.h"

#include "lib/base/system.h"

#define LONG_WAIT_MS 1000

static bool has_work(const struct scap_event_ring *ring)
{
	return ring->done != ring->filled;
}

static void run_next(struct scap_channel *channel, struct scap_event_ring *ring)
{
	uint32_t done = atomic_load_explicit(&ring->done, memory_order_relaxed);
	struct scap_slot *slot = scap_event_ring_at(ring, done);

	scap_callback_run(&channel->client, &slot->event, slot->requests);
	ring->done = done + 1;
	scap_wakeup_send(channel->shard);
}

/* Runs one creation of each channel, and returns false if none has any. */
static bool run_creations(struct scap_worker *worker)
{
	bool worked = false;

	for (unsigned int i = 0; i < worker->channel_count; i++) {
		struct scap_channel *channel = worker->channels[i];

		if (has_work(&channel->creations)) {
			run_next(channel, &channel->creations);
			worked = true;
		}
	}
	return worked;
}

/* Returns false if the channel has nothing but creations. */
static bool run_other(struct scap_worker *worker, struct scap_channel *channel)
{
	/* In this order: an event seen here cannot be ahead of its stream's creation. */
	if (!has_work(&channel->others))
		return false;
	while (run_creations(worker))
		continue;
	run_next(channel, &channel->others);
	return true;
}

static void *work(void *argument)
{
	struct scap_worker *worker = argument;

	if (worker->gives_way)
		scap_worker_thread_give_way();
	for (;;) {
		bool stopping = worker->stops, worked = run_creations(worker);

		for (unsigned int i = 0; i < worker->channel_count; i++)
			worked |= run_other(worker, worker->channels[i]);
		if (!worked && stopping)
			return NULL;
		if (!worked && atomic_exchange(&worker->wakeup.armed, true))
			scap_semaphore_wait(&worker->wakeup.semaphore, LONG_WAIT_MS);
	}
}

bool scap_worker_start(struct scap_worker *worker, struct scap_error *error)
{
	sem_init(&worker->wakeup.semaphore, 0, 0);
	return scap_worker_thread_start(&worker->thread, worker->number, work, worker, error);
}

void scap_worker_stop(struct scap_worker *worker)
{
	worker->stops = true;
	sem_post(&worker->wakeup.semaphore);
	pthread_join(worker->thread.id, NULL);
	sem_destroy(&worker->wakeup.semaphore);
}

uint32_t scap_worker_backlog(const struct scap_worker *worker)
{
	uint32_t backlog = 0;

	for (unsigned int i = 0; i < worker->channel_count; i++) {
		const struct scap_event_ring *ring = &worker->channels[i]->others;
		/* In this order, so that the difference is never negative. */
		uint32_t done = ring->done;

		backlog += ring->filled - done;
	}
	return backlog;
}
