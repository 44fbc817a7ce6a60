/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The index (docs/formats.md): each closed segment's summary, and where in it each address, port
 * and Community ID lies. It only saves time, for all that it says is in the segments too.
 * Functions that return an int return an SQLite code.
 */
#ifndef SCAP_ARCHIVE_INDEX_H
#define SCAP_ARCHIVE_INDEX_H

#include "lib/archive/contents.h"
#include "lib/base/database.h"
#include "lib/base/endpoints.h"

/* A letter for its kind, and then its value in network byte order. */
struct scap_archive_term {
	uint8_t len;
	uint8_t bytes[19];
};

struct scap_archive_posting {
	struct scap_archive_term term;
	struct scap_archive_extent extent;
};

struct scap_archive_postings {
	struct scap_archive_posting *list; /* in order of their terms */
	size_t count;
};

/* A closed range of terms. */
struct scap_archive_terms {
	struct scap_archive_term first, last;
};

extern const struct scap_database_form scap_archive_index_form;

struct scap_archive_terms scap_archive_terms_of_endpoint(const struct scap_endpoint *endpoint);

/* For NULL, returns the term of all flows that have more IDs than the index lists. */
struct scap_archive_terms scap_archive_terms_of_id(const char *community_id);

/* Returns false if the contents are NULL or partial, or without memory. The caller frees the list.
 */
bool scap_archive_postings_make(const struct scap_archive_contents *contents, uint16_t seed,
				struct scap_archive_postings *postings);

/* Returns the most disk space that adding so many postings takes, even for a moment. */
uint64_t scap_archive_index_need(uint64_t postings, uint64_t batch_size);

/* Segments share a batch until it has batch_size postings. */
int scap_archive_index_add(sqlite3 *index, const struct scap_archive_summary *summary,
			   const struct scap_archive_postings *postings, uint64_t batch_size);
int scap_archive_index_remove(sqlite3 *index, const uint32_t *ids, size_t count);

/* Visits every summary, by id. */
int scap_archive_index_list(sqlite3 *index,
			    void (*visit)(void *context, uint32_t id,
					  const struct scap_archive_summary *summary),
			    void *context);

/* Visits each posting of these terms. */
int scap_archive_index_find(sqlite3 *index, const struct scap_archive_terms *terms,
			    void (*visit)(void *context, uint32_t id,
					  struct scap_archive_extent extent),
			    void *context);

#endif
