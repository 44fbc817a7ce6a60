/* SPDX-License-Identifier: GPL-2.0-only */
/* A worker on a thread apart from its shard's, and the rings that carry events to it and back. */
#ifndef SCAP_STREAMS_WORKER_H
#define SCAP_STREAMS_WORKER_H

#include "lib/streams/callback.h"
#include "lib/streams/worker_thread.h"

/* Wakes one thread. The sleeper arms it, looks for work once more, and only then waits. */
struct scap_wakeup {
	_Alignas(64) atomic_bool armed;
	sem_t semaphore;
};

static inline void scap_wakeup_send(struct scap_wakeup *wakeup)
{
	if (wakeup->armed && atomic_exchange(&wakeup->armed, false))
		sem_post(&wakeup->semaphore);
}

/* The shard fills a slot, the worker runs it, and the shard releases it. */
struct scap_event_ring {
	_Alignas(64) atomic_uint filled;
	uint32_t released;
	_Alignas(64) atomic_uint done;
	_Alignas(64) uint32_t size; /* a power of two */
	struct scap_slot *slots;
};

static inline struct scap_slot *scap_event_ring_at(const struct scap_event_ring *ring,
						   uint32_t position)
{
	return &ring->slots[position & (ring->size - 1)];
}

/* From one shard to one worker. */
struct scap_channel {
	struct scap_event_ring creations, others;
	struct scap_wakeup *shard;
	struct scap_worker *worker;
	struct scap_client client;
	bool stuck; /* the shard's opinion of the worker */
};

/* The padding keeps the count, which every shard writes, off the lines that the worker reads. */
/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding) */
struct scap_worker {
	struct scap_wakeup wakeup;
	_Alignas(64) atomic_uint connections; /* of all shards, which keep the count */
	_Alignas(64) struct scap_channel *channels[SCAP_MAX_STREAM_SHARDS];
	unsigned int channel_count;
	unsigned int number;
	bool gives_way;
	atomic_bool stops;
	struct scap_worker_thread thread;
};

/* Its channels, its number and gives_way are set. */
bool scap_worker_start(struct scap_worker *worker, struct scap_error *error);

/* Returns once it has run every event. */
void scap_worker_stop(struct scap_worker *worker);

/* How many events wait for it, creations apart. Any thread may ask. */
uint32_t scap_worker_backlog(const struct scap_worker *worker);

#endif
