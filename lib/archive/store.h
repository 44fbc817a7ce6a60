/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What an archive holds, for its writer: the catalog and the index, kept in step with the
 * directory. It belongs to one thread at a time. Trouble with the index is logged and mended, and
 * never costs a packet.
 */
#ifndef SCAP_ARCHIVE_STORE_H
#define SCAP_ARCHIVE_STORE_H

#include "lib/archive/ageing.h"

struct scap_archive_store {
	struct scap_archive_directory directory;
	struct scap_archive_catalog catalog;
	sqlite3 *index; /* NULL while it cannot be opened */
	uint32_t index_failed_ms;
	bool has_index_failed;
	scap_log_fn *log;
};

/* The directory has been claimed. Opens the index, and recovers from a crash. */
bool scap_archive_store_open(struct scap_archive_store *store, struct scap_error *error);

/* It leaves the directory open. */
void scap_archive_store_close(struct scap_archive_store *store);

uint64_t scap_archive_store_index_size(const struct scap_archive_store *store);

bool scap_archive_store_has(const struct scap_archive_store *store, uint32_t id);

/* Returns a segment that the index lacks and may be given now, or NULL. */
const struct scap_archive_segment *scap_archive_store_unindexed(struct scap_archive_store *store);

/* Reads a segment's contents from its file. Returns NULL without memory. */
struct scap_archive_contents *scap_archive_store_scan(struct scap_archive_store *store,
						      uint32_t id);

/* Does nothing if the segment has gone. Without postings it is left to be searched by reading. */
void scap_archive_store_index(struct scap_archive_store *store, uint32_t id,
			      const struct scap_archive_postings *postings, uint64_t batch_size);

/*
 * Deletes the step's segments, and puts the draft in their place unless summary is NULL. On
 * failure it sets errno, and they stay.
 */
bool scap_archive_store_replace(struct scap_archive_store *store,
				const struct scap_archive_step *step,
				const struct scap_archive_summary *summary);

#endif
