/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The files that a sensor's earlier runs have left. They count against the spool's size, but may
 * keep only half of it from paging. What is over goes oldest first, and never without a word.
 */
#ifndef SCAP_SPOOL_LEFTOVERS_H
#define SCAP_SPOOL_LEFTOVERS_H

#include "lib/source/source.h"
#include "lib/spool/format.h"

#define SCAP_SPOOL_LEFT_SUFFIX ".left" SCAP_SPOOL_SUFFIX
#define SCAP_SPOOL_DELETIONS "deleted.log"

/* Who hears of a deletion, beside the file SCAP_SPOOL_DELETIONS. Each may be NULL. */
struct scap_deletion_audience {
	scap_log_fn *log;
	void (*record)(void *context, const struct scap_span *packets);
	void *context;
};

/* Those whose names are the stem, a dot, a time and the suffix. */
struct scap_leftovers {
	const char *directory;
	int directory_fd;
	const char *stem;
	struct scap_deletion_audience audience;
};

/* The end of a left file, which stays until paging needs its room. */
struct scap_excess;

/* The disk space that they take. */
uint64_t scap_leftovers_measure(const struct scap_leftovers *leftovers);

/*
 * Deletes the files that lie wholly past the share, and returns the space that the others will
 * take once the excess is gone. excess is set to NULL if there is none.
 */
uint64_t scap_leftovers_limit(const struct scap_leftovers *leftovers, uint64_t share,
			      struct scap_excess **excess);

uint64_t scap_excess_bytes(const struct scap_excess *excess);

/* False once the operator has deleted, moved or changed the file, which makes it theirs. */
bool scap_excess_is_untouched(const struct scap_excess *excess);

/* These need no privileges. Both free the excess, which for the second may be NULL. */
void scap_excess_delete(struct scap_excess *excess);
void scap_excess_keep(struct scap_excess *excess);

/* Gives back the space of the blocks that a run had already read. */
void scap_leftover_compact(int fd, const struct scap_spool_header *header, uint64_t slots);

#endif
