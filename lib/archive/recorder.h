/* SPDX-License-Identifier: GPL-2.0-only */
/* The thread that writes the queue's chunks to the open segment. */
#ifndef SCAP_ARCHIVE_RECORDER_H
#define SCAP_ARCHIVE_RECORDER_H

#include "lib/archive/keeper.h"
#include "lib/archive/queue.h"

struct scap_archive_recorder {
	struct scap_archive_queue *queue;
	struct scap_archive_keeper *keeper;
	struct scap_archive_origin origin;
	enum scap_archive_strategy strategy;
	uint64_t salt;
	uint64_t settled_ns; /* where the next segment begins; 0 for a file's first */

	struct scap_archive_output output;
	struct scap_archive_grader grader;
	char name[SCAP_ARCHIVE_NAME_SIZE];
	uint64_t last_ns; /* of the open segment's packets */
	uint32_t updated_ms;
	atomic_int failure; /* the errno of the last write */
	atomic_bool gives_up;
};

/* The members above output have been set. It returns once the queue has ended and is empty. */
void *scap_archive_recorder_run(void *argument);

#endif
