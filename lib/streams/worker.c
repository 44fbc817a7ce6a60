/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/streams/worker.h"

#include "lib/base/system.h"

#define LONG_WAIT_MS 1000

static bool has_work(const struct scap_event_ring *ring)
{
	return ring->done != ring->filled;
}

/* Returns false if the channel is empty. */
static bool run_next(struct scap_channel *channel)
{
	/* In this order: an event seen here cannot be ahead of its stream's creation. */
	bool has_other = has_work(&channel->others), has_creation = has_work(&channel->creations);
	struct scap_event_ring *ring = has_creation ? &channel->creations : &channel->others;
	uint32_t done = atomic_load_explicit(&ring->done, memory_order_relaxed);
	struct scap_slot *slot = scap_event_ring_at(ring, done);

	if (!has_creation && !has_other)
		return false;
	scap_callback_run(&channel->client, &slot->event, slot->requests);
	ring->done = done + 1;
	scap_wakeup_send(channel->shard);
	return true;
}

static void *work(void *argument)
{
	struct scap_worker *worker = argument;

	if (worker->gives_way)
		scap_worker_thread_give_way();
	for (;;) {
		bool stopping = worker->stops, worked = false;

		for (unsigned int i = 0; i < worker->channel_count; i++)
			worked |= run_next(worker->channels[i]);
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
