/* SPDX-License-Identifier: GPL-2.0-only */
/* The chunks between the intakes and the disk, and the account of what has missed them. */
#ifndef SCAP_ARCHIVE_QUEUE_H
#define SCAP_ARCHIVE_QUEUE_H

#include <pthread.h>
#include <stdatomic.h>

#include "lib/archive/output.h"

struct scap_archive_queued {
	struct scap_archive_chunk *chunk;
	uint64_t settled_ns;
};

struct scap_archive_queue {
	uint8_t *memory;
	uint32_t capacity, lanes;
	atomic_bool is_short; /* half of the chunks are in use */
	atomic_ullong written, missed;
	_Atomic enum scap_archive_cause last_cause;

	pthread_mutex_t lock; /* guards the rest */
	pthread_cond_t has_work, has_room;
	struct scap_archive_chunk **free; /* a stack, so that a calm sensor keeps to a few */
	uint32_t free_count;
	struct scap_archive_queued *waiting;
	uint32_t first, count;
	uint64_t lane_settled_ns[SCAP_ARCHIVE_MOST_LANES];
	struct scap_archive_summary gaps; /* only its gaps */
	bool has_ended;
};

struct scap_archive_batch {
	struct scap_archive_chunk *chunks[SCAP_ARCHIVE_MOST_BATCH];
	int count;
	/* Once these are written, every earlier packet is in the archive or in a gap. */
	uint64_t settled_ns;
};

/* After this, also if it has failed, the queue is to be destroyed. */
bool scap_archive_queue_init(struct scap_archive_queue *queue, uint32_t lanes);
void scap_archive_queue_destroy(struct scap_archive_queue *queue);

/* Gives RAM to the chunks, so that no intake waits for it. */
void scap_archive_queue_populate(struct scap_archive_queue *queue);

/* Returns a free chunk, or NULL. With waits, that is only once the queue has ended. */
struct scap_archive_chunk *scap_archive_queue_take_free(struct scap_archive_queue *queue,
							bool waits);

/* chunk may be NULL. The lane has no packet from before settled_ns left to tell of. */
void scap_archive_queue_put(struct scap_archive_queue *queue, uint32_t lane,
			    struct scap_archive_chunk *chunk, uint64_t settled_ns);
void scap_archive_queue_add_gap(struct scap_archive_queue *queue, struct scap_archive_gap gap);
void scap_archive_queue_end(struct scap_archive_queue *queue);

/*
 * Looks at the first chunks, within these bytes and packets if there is more than one. It waits up
 * to a second for any. Returns false once the queue is empty and has ended.
 */
bool scap_archive_queue_peek(struct scap_archive_queue *queue, uint64_t most_bytes,
			     uint64_t most_packets, struct scap_archive_batch *batch);

/* Frees the chunks of the last peek. If they have not been written, they become a gap. */
void scap_archive_queue_release(struct scap_archive_queue *queue,
				const struct scap_archive_batch *batch, bool written);

/* Moves the gaps into the summary, which may be NULL to leave them. Returns true if there are any.
 */
bool scap_archive_queue_take_gaps(struct scap_archive_queue *queue,
				  struct scap_archive_summary *summary);

#endif
