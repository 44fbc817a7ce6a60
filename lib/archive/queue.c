/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/archive/queue.h"

#include <stdlib.h>

#include "lib/base/system.h"

#define SHARED_CHUNKS 60
#define CHUNKS_PER_LANE 4
#define PEEK_MS 1000

static size_t memory_size(const struct scap_archive_queue *queue)
{
	return (size_t)queue->capacity * SCAP_ARCHIVE_CHUNK_SIZE;
}

bool scap_archive_queue_init(struct scap_archive_queue *queue, uint32_t lanes)
{
	*queue = (struct scap_archive_queue){ .capacity = SHARED_CHUNKS + CHUNKS_PER_LANE * lanes,
					      .lanes = lanes };
	pthread_mutex_init(&queue->lock, NULL);
	pthread_cond_init(&queue->has_work, NULL);
	pthread_cond_init(&queue->has_room, NULL);
	queue->memory = scap_memory_reserve(memory_size(queue));
	queue->free = calloc(queue->capacity, sizeof(struct scap_archive_chunk *));
	queue->waiting = calloc(queue->capacity, sizeof(*queue->waiting));
	if (!queue->memory || !queue->free || !queue->waiting)
		return false;
	for (size_t i = 0; i < queue->capacity; i++)
		queue->free[queue->free_count++] =
			(void *)(queue->memory + i * SCAP_ARCHIVE_CHUNK_SIZE);
	return true;
}

void scap_archive_queue_destroy(struct scap_archive_queue *queue)
{
	scap_memory_release(queue->memory, memory_size(queue));
	free(queue->free);
	free(queue->waiting);
	pthread_cond_destroy(&queue->has_room);
	pthread_cond_destroy(&queue->has_work);
	pthread_mutex_destroy(&queue->lock);
}

void scap_archive_queue_populate(struct scap_archive_queue *queue)
{
	scap_memory_populate(queue->memory, memory_size(queue));
}

/* The intakes read it for each batch, so its cache line is left alone if it can be. */
static void review_room(struct scap_archive_queue *queue)
{
	bool is_short = queue->free_count < queue->capacity / 2;

	if (queue->is_short != is_short)
		queue->is_short = is_short;
}

struct scap_archive_chunk *scap_archive_queue_take_free(struct scap_archive_queue *queue,
							bool waits)
{
	struct scap_archive_chunk *chunk;

	pthread_mutex_lock(&queue->lock);
	while (waits && !queue->free_count && !queue->has_ended)
		pthread_cond_wait(&queue->has_room, &queue->lock);
	chunk = queue->free_count && !queue->has_ended ? queue->free[--queue->free_count] : NULL;
	review_room(queue);
	pthread_mutex_unlock(&queue->lock);
	return chunk;
}

static uint64_t settled_of_lanes(const struct scap_archive_queue *queue)
{
	uint64_t settled_ns = UINT64_MAX;

	for (uint32_t lane = 0; lane < queue->lanes; lane++)
		settled_ns = SCAP_MIN(settled_ns, queue->lane_settled_ns[lane]);
	return settled_ns;
}

static struct scap_archive_queued *waiting_at(const struct scap_archive_queue *queue,
					      uint32_t place)
{
	return &queue->waiting[(queue->first + place) % queue->capacity];
}

void scap_archive_queue_put(struct scap_archive_queue *queue, uint32_t lane,
			    struct scap_archive_chunk *chunk, uint64_t settled_ns)
{
	pthread_mutex_lock(&queue->lock);
	queue->lane_settled_ns[lane] = settled_ns;
	if (chunk)
		*waiting_at(queue, queue->count++) =
			(struct scap_archive_queued){ chunk, settled_of_lanes(queue) };
	pthread_mutex_unlock(&queue->lock);
	if (chunk)
		pthread_cond_signal(&queue->has_work);
}

static void add_gap(struct scap_archive_queue *queue, struct scap_archive_gap gap)
{
	scap_archive_add_gap(&queue->gaps, gap);
	queue->last_cause = (enum scap_archive_cause)gap.cause;
	queue->missed += gap.packets;
}

void scap_archive_queue_add_gap(struct scap_archive_queue *queue, struct scap_archive_gap gap)
{
	pthread_mutex_lock(&queue->lock);
	add_gap(queue, gap);
	pthread_mutex_unlock(&queue->lock);
}

void scap_archive_queue_end(struct scap_archive_queue *queue)
{
	pthread_mutex_lock(&queue->lock);
	queue->has_ended = true;
	pthread_cond_signal(&queue->has_work);
	pthread_cond_broadcast(&queue->has_room);
	pthread_mutex_unlock(&queue->lock);
}

bool scap_archive_queue_peek(struct scap_archive_queue *queue, uint64_t most_bytes,
			     uint64_t most_packets, struct scap_archive_batch *batch)
{
	uint64_t bytes = 0, packets = 0;
	bool goes_on;

	pthread_mutex_lock(&queue->lock);
	if (!queue->count && !queue->has_ended)
		scap_condition_wait(&queue->has_work, &queue->lock, PEEK_MS);
	batch->settled_ns = settled_of_lanes(queue);
	for (batch->count = 0; batch->count < (int)SCAP_MIN(queue->count, SCAP_ARCHIVE_MOST_BATCH);
	     batch->count++) {
		const struct scap_archive_queued *next = waiting_at(queue, (uint32_t)batch->count);

		bytes += scap_archive_chunk_size(next->chunk);
		packets += next->chunk->packets;
		if (batch->count &&
		    (bytes > most_bytes || packets > most_packets ||
		     scap_archive_is_leap(batch->chunks[0]->start_ns, next->chunk->start_ns)))
			break;
		batch->chunks[batch->count] = next->chunk;
		batch->settled_ns = next->settled_ns;
	}
	goes_on = queue->count || !queue->has_ended;
	pthread_mutex_unlock(&queue->lock);
	return goes_on;
}

void scap_archive_queue_release(struct scap_archive_queue *queue,
				const struct scap_archive_batch *batch, bool written)
{
	pthread_mutex_lock(&queue->lock);
	for (int i = 0; i < batch->count; i++) {
		struct scap_archive_chunk *chunk = batch->chunks[i];

		if (written)
			queue->written += chunk->packets;
		else
			add_gap(queue,
				(struct scap_archive_gap){ chunk->start_ns, chunk->end_ns,
							   chunk->packets, SCAP_MISSED_DISK });
		queue->free[queue->free_count++] = chunk;
	}
	queue->first = (queue->first + (uint32_t)batch->count) % queue->capacity;
	queue->count -= (uint32_t)batch->count;
	review_room(queue);
	pthread_cond_broadcast(&queue->has_room);
	pthread_mutex_unlock(&queue->lock);
}

bool scap_archive_queue_take_gaps(struct scap_archive_queue *queue,
				  struct scap_archive_summary *summary)
{
	int count;

	pthread_mutex_lock(&queue->lock);
	count = queue->gaps.gap_count;
	for (int i = 0; summary && i < count; i++)
		scap_archive_add_gap(summary, queue->gaps.gaps[i]);
	if (summary)
		queue->gaps.gap_count = 0;
	pthread_mutex_unlock(&queue->lock);
	return count;
}
