/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The flows that ageing spares: those that have alerted, and those that are owed a second look.
 * They are kept apart from the index, which can be deleted at any time. The oldest make way.
 * Functions that return an int return an SQLite code.
 */
#ifndef SCAP_ARCHIVE_MARKS_H
#define SCAP_ARCHIVE_MARKS_H

#include "lib/archive/directory.h"
#include "lib/base/database.h"
#include "lib/base/key_map.h"

/* An alert is about a flow that may go on, and nothing tells the archive when it ends. */
#define SCAP_ARCHIVE_ALERT_REACH_NS (3600 * SCAP_NS_PER_S)

struct scap_archive_flow_mark {
	union scap_flow_key key; /* the archive's */
	enum scap_archive_mark kind;
	uint64_t start_ns, end_ns;
	uint64_t run, number; /* of the ledger's record, for a flow that is owed */
};

struct scap_archive_marks {
	sqlite3 *database; /* NULL if it could not be opened */
	struct scap_key_map loaded;
	uint64_t last_row[SCAP_ARCHIVE_MARKS], loaded_rows;
	uint64_t data_version;
};

/* After this, also if it has failed, they are to be closed. */
int scap_archive_marks_open(struct scap_archive_marks *marks,
			    const struct scap_archive_directory *directory,
			    struct scap_error *error);
void scap_archive_marks_close(struct scap_archive_marks *marks);

/* Returns the most disk space that they take in an archive of this size. */
uint64_t scap_archive_marks_space(uint64_t archive_size);

/* Tells every later writer how many an archive of this size holds. */
int scap_archive_marks_set_bound(struct scap_archive_marks *marks, uint64_t archive_size);

int scap_archive_marks_add(struct scap_archive_marks *marks,
			   const struct scap_archive_flow_mark *list, size_t count);

/* Removes the marks of flows that are no longer owed. */
int scap_archive_marks_release(struct scap_archive_marks *marks,
			       bool (*is_paid)(void *context, uint64_t run, uint64_t number),
			       void *context);

/* Brings what find knows up to date. */
int scap_archive_marks_load(struct scap_archive_marks *marks);

/* Returns a bit for each kind of mark that the flow has at some of this time. */
unsigned int scap_archive_marks_find(const struct scap_archive_marks *marks,
				     const union scap_flow_key *key, uint64_t start_ns,
				     uint64_t end_ns);

#endif
