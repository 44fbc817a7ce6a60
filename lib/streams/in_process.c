/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/streams/in_process.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/system.h"
#include "lib/source/cut_filter.h"
#include "lib/streams/refusal.h"
#include "lib/streams/shard.h"
#include "lib/streams/worker_thread.h"

#define DEFAULT_MAX_CONNECTIONS (1U << 24)

/* Smaller shards would lose holes and evict connections that one engine has room for. */
#define LEAST_SHARD_MEMORY (8U << 20)
#define LEAST_SHARD_CONNECTIONS 1024

/* This holds about as many fragments of full size as the table has datagrams. */
#define AMPLE_FRAGMENT_MEMORY ((size_t)8 << 20)

#define MEMORY_PER_EVENT 4096
#define LEAST_EVENTS 2048
#define MOST_EVENTS 131072

struct shard_thread {
	struct scap_stream_shard *shard;
	struct scap_worker_thread thread;
	bool failed;
	struct scap_error failure;
};

struct scap_in_process {
	struct scap_kept_budget kept_budget;
	struct scap_worker workers[SCAP_MAX_WORKERS];
	unsigned int worker_count; /* 0 if each shard runs its callbacks itself */
	struct shard_thread shards[SCAP_MAX_STREAM_SHARDS];
	unsigned int shard_count;
	uint32_t priorities; /* that are in use in any shard */
	struct scap_device *device;
	struct scap_handover *handover;
	atomic_uint_least64_t stragglers; /* dropped in the kernel as their entries were removed */
};

static uint32_t max_connections(const struct scap_settings *settings)
{
	uint64_t ram = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);

	return settings->engine.max_connections ?:
		       (uint32_t)SCAP_MIN(ram / 4 / 256, DEFAULT_MAX_CONNECTIONS);
}

static unsigned int shards_wanted(const struct scap_settings *settings)
{
	const struct scap_streams_config *engine = &settings->engine;
	size_t count = SCAP_MIN(settings->worker_count, settings->max_shards);

	count = SCAP_MIN(count, settings->memory_size / LEAST_SHARD_MEMORY);
	count = SCAP_MIN(count, engine->chunk_memory / 4 / engine->parameters.chunk_size);
	count = SCAP_MIN(count, max_connections(settings) / LEAST_SHARD_CONNECTIONS);
	return (unsigned int)SCAP_MAX(count, 1);
}

static uint32_t ring_size(const struct scap_settings *settings)
{
	uint32_t size = LEAST_EVENTS;

	while (size < MOST_EVENTS &&
	       size < settings->memory_size / MEMORY_PER_EVENT / settings->worker_count)
		size *= 2;
	return size;
}

static struct scap_crew crew_of(struct scap_in_process *capture,
				const struct scap_settings *settings, unsigned int shard,
				unsigned int shards)
{
	unsigned int workers = capture->worker_count;
	unsigned int first = shard * workers / shards, end = (shard + 1) * workers / shards;

	return (struct scap_crew){
		.workers = capture->workers,
		.count = workers,
		.first_own = first,
		.own_count = end - first,
		.ring_size = ring_size(settings),
	};
}

/* Fragments do not divide among shards: each of a file has all, and a tunnel's all go to one. */
static size_t fragment_limit(const struct scap_settings *settings, unsigned int shards)
{
	size_t whole = settings->engine.waiting_memory / 4;

	return shards > 1 ? SCAP_MAX(whole / shards, SCAP_MIN(whole, AMPLE_FRAGMENT_MEMORY)) : 0;
}

static struct scap_stream_shard *create_shard(struct scap_in_process *capture,
					      const struct scap_settings *settings,
					      unsigned int number, unsigned int shards)
{
	const struct scap_device *device = capture->device;
	struct scap_stream_shard_plan plan = {
		.settings = settings,
		.engine = settings->engine,
		.source = device->source,
		.handover = capture->handover,
		.kept_budget = &capture->kept_budget,
		.number = number,
	};

	plan.engine.priorities = &capture->priorities;
	plan.engine.chunk_memory /= shards;
	plan.engine.waiting_memory /= shards;
	plan.engine.max_connections = (max_connections(settings) + shards - 1) / shards;
	if (device->is_mapped) {
		plan.engine.share = (struct scap_share){ number, shards };
		plan.engine.read_ahead = SCAP_FILE_MAP_READ_AHEAD;
	}
	plan.crew = crew_of(capture, settings, number, shards);
	plan.engine.fragment_limit = fragment_limit(settings, shards);
	return scap_stream_shard_create(&plan);
}

struct scap_in_process *scap_in_process_create(const struct scap_settings *settings,
					       struct scap_device *device, struct scap_error *error)
{
	struct scap_in_process *capture =
		aligned_alloc(_Alignof(struct scap_in_process), sizeof(*capture));
	unsigned int shards;

	if (!capture) {
		scap_fail(error, "out of memory");
		return NULL;
	}
	memset(capture, 0, sizeof(*capture));
	capture->device = device;
	capture->priorities = scap_rules_priorities(&settings->rules);
	capture->kept_budget.limit = settings->memory_size;
	scap_device_divide(device, shards_wanted(settings));
	shards = device->source->ring_count;
	if (device->live && shards > 1) {
		capture->handover = scap_handover_create(device->source, device->config.ring_size);
		if (!capture->handover) {
			scap_fail(error, "out of memory");
			scap_in_process_destroy(capture);
			return NULL;
		}
	}
	/*
	 * A file can wait for a callback. A ring cannot: it would lose packets at random, where a
	 * shard that goes on reading loses those of low priority.
	 */
	if (device->live || shards < settings->worker_count)
		capture->worker_count = settings->worker_count;
	for (unsigned int i = 0; i < capture->worker_count; i++) {
		capture->workers[i].number = i;
		capture->workers[i].gives_way = device->live;
	}
	for (unsigned int i = 0; i < shards; i++, capture->shard_count++) {
		capture->shards[i].shard = create_shard(capture, settings, i, shards);
		if (!capture->shards[i].shard) {
			scap_fail(error, SCAP_CANNOT_RESERVE);
			scap_in_process_destroy(capture);
			return NULL;
		}
	}
	return capture;
}

void scap_in_process_destroy(struct scap_in_process *capture)
{
	for (unsigned int i = 0; i < capture->shard_count; i++)
		scap_stream_shard_destroy(capture->shards[i].shard);
	scap_handover_destroy(capture->handover);
	free(capture);
}

void scap_in_process_read_stats(struct scap_in_process *capture, scap_stats_t *stats)
{
	uint64_t stragglers = capture->stragglers;

	*stats = (scap_stats_t){ .pkts_discarded = stragglers, .pkts_kernel = stragglers };
	for (unsigned int i = 0; i < capture->shard_count; i++)
		scap_stream_shard_add_stats(capture->shards[i].shard, stats);
}

static void *run_shard(void *argument)
{
	struct shard_thread *self = argument;

	self->failed = !scap_stream_shard_run(self->shard, &self->failure);
	return NULL;
}

static bool start_shard(struct scap_in_process *capture, unsigned int number,
			struct scap_error *error)
{
	struct shard_thread *shard = &capture->shards[number];

	if (capture->worker_count)
		return scap_thread_start(&shard->thread.id, "scap-capture", run_shard, shard,
					 error);
	return scap_worker_thread_start(&shard->thread, number, run_shard, shard, error);
}

/* The calling thread takes the first shard, unless that is one of several workers, to be pinned. */
static bool run_shards(struct scap_in_process *capture, struct scap_error *failure)
{
	unsigned int first = capture->worker_count || capture->shard_count == 1, started = first;
	bool captured;

	while (started < capture->shard_count && start_shard(capture, started, failure))
		started++;
	captured = started == capture->shard_count;
	if (!captured)
		scap_device_stop(capture->device);
	for (unsigned int i = started; capture->handover && i < capture->shard_count; i++)
		scap_handover_withdraw(capture->handover, i);
	if (first)
		run_shard(&capture->shards[0]);
	for (unsigned int i = 0; i < started; i++) {
		if (i >= first)
			pthread_join(capture->shards[i].thread.id, NULL);
		if (captured && capture->shards[i].failed)
			*failure = capture->shards[i].failure;
		captured &= !capture->shards[i].failed;
	}
	return captured;
}

bool scap_in_process_run(struct scap_in_process *capture, struct scap_error *failure)
{
	struct scap_source *source = capture->device->source;
	unsigned int started = 0;
	uint64_t stragglers = 0;
	bool captured;

	while (started < capture->worker_count &&
	       scap_worker_start(&capture->workers[started], failure))
		started++;
	captured = started == capture->worker_count && source->ops->start(source, failure) &&
		   run_shards(capture, failure);
	if (source->cut_filter)
		scap_cut_filter_sweep(source->cut_filter, &stragglers);
	capture->stragglers = stragglers;
	while (started)
		scap_worker_stop(&capture->workers[--started]);
	return captured;
}
