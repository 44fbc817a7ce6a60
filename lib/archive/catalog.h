/* SPDX-License-Identifier: GPL-2.0-only */
/* An archive's segments. The directory says which there are, and the index spares opening each. */
#ifndef SCAP_ARCHIVE_CATALOG_H
#define SCAP_ARCHIVE_CATALOG_H

#include "lib/archive/directory.h"
#include "lib/archive/index.h"

enum scap_archive_state {
	SCAP_SEGMENT_SOUND,
	SCAP_SEGMENT_DAMAGED,  /* its summary has only the id, the start and the size */
	SCAP_SEGMENT_NEWER,    /* the same, because a later release wrote it */
	SCAP_SEGMENT_REPLACED, /* ageing was stopped before it had deleted the file */
};

struct scap_archive_segment {
	struct scap_archive_summary summary;
	char name[SCAP_ARCHIVE_NAME_SIZE];
	enum scap_archive_state state;
	bool is_indexed;
};

/* All zeros is the empty one. */
struct scap_archive_catalog {
	struct scap_archive_segment *list; /* oldest first */
	size_t count, capacity;
	int index_code;	    /* what SQLite has said of the index */
	uint32_t stale[64]; /* some ids that only the index still has */
	size_t stale_count;
	bool is_outdated; /* a segment that was listed has since been replaced or deleted */
};

/* index may be NULL. A damaged one is no failure: its segments count as not indexed. */
bool scap_archive_catalog_load(struct scap_archive_catalog *catalog,
			       const struct scap_archive_directory *directory, sqlite3 *index,
			       struct scap_error *error);
void scap_archive_catalog_free(struct scap_archive_catalog *catalog);

/* Returns false without memory. */
bool scap_archive_catalog_add(struct scap_archive_catalog *catalog,
			      const struct scap_archive_segment *segment);
void scap_archive_catalog_remove(struct scap_archive_catalog *catalog, size_t first, size_t count);

/* Opens a segment's file with one of open()'s access modes. Returns -1 and sets errno if it fails.
 */
int scap_archive_segment_open(const struct scap_archive_directory *directory,
			      const struct scap_archive_segment *segment, int mode);

/* Returns true if this errno of an opening is the segment's own fault, so that trying again is
 * vain. */
bool scap_archive_segment_is_lost(int number);

#endif
