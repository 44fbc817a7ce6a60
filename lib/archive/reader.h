/* SPDX-License-Identifier: GPL-2.0-only */
/* Reads segments' packets in order of time, without changing the order of any lane. */
#ifndef SCAP_ARCHIVE_READER_H
#define SCAP_ARCHIVE_READER_H

#include "lib/archive/contents.h"

#define SCAP_ARCHIVE_EVERYWHERE ((struct scap_archive_extent){ 1, UINT32_MAX })

struct scap_archive_input {
	const struct scap_archive_summary *summary;
	int fd;
	struct scap_archive_extent extent;

	/* The reader sets these. */
	uint64_t damaged_at; /* the first offset that could not be read, or 0 */
	uint64_t sound_size; /* where the last chunk that it has read ends */
};

/* offset is that of the record's chunk. Returns false to stop. */
typedef bool scap_archive_visit_fn(void *context, const struct scap_archive_input *input,
				   const struct scap_archive_record *record, uint64_t offset);

/*
 * The inputs are in order of their starts. Damage costs only the chunks that it touches. Returns
 * false if visit has stopped it, or memory has run out.
 */
bool scap_archive_read(struct scap_archive_input *inputs, size_t count,
		       scap_archive_visit_fn *visit, void *context);

#endif
