/* SPDX-License-Identifier: GPL-2.0-only */
/* Writes one segment. A failure sets errno, and leaves what had been written sound. */
#ifndef SCAP_ARCHIVE_OUTPUT_H
#define SCAP_ARCHIVE_OUTPUT_H

#include "lib/archive/contents.h"
#include "lib/archive/grader.h"

#define SCAP_ARCHIVE_MOST_BATCH 8

struct scap_archive_output {
	int fd; /* -1 while there is no segment */
	struct scap_archive_summary summary;
	uint64_t size;
	uint64_t graded[SCAP_ARCHIVE_GRADES]; /* bytes */
	struct scap_archive_contents *contents;
	struct scap_archive_grader *grader; /* NULL if the chunks come with their grades */
};

/* The summary has been set, and says nothing of any packets. */
bool scap_archive_output_create(struct scap_archive_output *output, int directory_fd,
				const char *name);

/* Seals up to SCAP_ARCHIVE_MOST_BATCH chunks, and appends all of them or none. */
bool scap_archive_output_append(struct scap_archive_output *output,
				struct scap_archive_chunk *const *chunks, int count);

/* Writes the summary as it is now. */
bool scap_archive_output_update(struct scap_archive_output *output);

/* Makes the segment final and durable, and closes it. The contents are then the caller's. */
bool scap_archive_output_close(struct scap_archive_output *output);

#endif
