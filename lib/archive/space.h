/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The account of an archive's size, between the thread that adds to it and the one that ages it.
 * Every byte is claimed before it is written, which is why the size is never passed.
 */
#ifndef SCAP_ARCHIVE_SPACE_H
#define SCAP_ARCHIVE_SPACE_H

#include <pthread.h>

#include "lib/archive/schedule.h"

struct scap_archive_space {
	struct scap_archive_limits limits;

	pthread_mutex_t lock; /* guards the rest */
	pthread_cond_t has_changed;
	uint64_t segments, index, marks;
	uint64_t most_held; /* by segments and the index, in this run */
	uint64_t allowed;   /* the size, or less while the disk is nearly full */
	uint64_t largest;   /* of the segments, which ageing must be able to copy */
	uint64_t excess;    /* what the recorder may use beyond a size that has been lowered */
	bool is_reviewed;
	uint64_t wanted; /* by the index, for a moment */
};

/* Returns how much of an archive of this size holds no segment and no index, once it is full. */
uint64_t scap_archive_space_overhead(uint64_t size);

void scap_archive_space_init(struct scap_archive_space *space,
			     const struct scap_archive_limits *limits);
void scap_archive_space_destroy(struct scap_archive_space *space);

/* Waits up to a second for ageing to make room for a segment to grow. */
bool scap_archive_space_claim(struct scap_archive_space *space, uint64_t bytes);

/* Books a change in the segments' size that needs no claim. */
void scap_archive_space_add(struct scap_archive_space *space, int64_t bytes);

/* Takes the sizes of the index and of the largest segment, and looks at the disk. */
void scap_archive_space_review(struct scap_archive_space *space, uint64_t index_size,
			       uint64_t largest, const struct scap_archive_directory *directory);

/* Keeps this much from the segments until the next call. Returns true if it is free now. */
bool scap_archive_space_set_aside(struct scap_archive_space *space, uint64_t bytes);

/* Returns true if it is time to age, and sets the size that the archive may have now. */
bool scap_archive_space_is_full(struct scap_archive_space *space, uint64_t *allowed);

/* Returns what the segments and the index take. */
uint64_t scap_archive_space_held(struct scap_archive_space *space);

#endif
