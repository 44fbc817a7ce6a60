/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The files that a sensor's earlier runs have left. They count against the spool's size, but may
 * keep only half of it from paging. What is over is the excess. It is deleted once paging needs
 * its room, oldest file first, and each deletion is logged and recorded beforehand.
 */
#ifndef SCAP_SPOOL_LEFTOVERS_H
#define SCAP_SPOOL_LEFTOVERS_H

#include "lib/source/source.h"
#include "lib/spool/format.h"

#define SCAP_SPOOL_LEFT_SUFFIX ".left" SCAP_SPOOL_SUFFIX

/* Who hears of a deletion. Each may be NULL. */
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

/* A list, oldest first. Its files are held open, since a sensor may give up the right to do so. */
struct scap_excess;

/* The disk space that they take. */
uint64_t scap_leftovers_measure(const struct scap_leftovers *leftovers);

/* Lists what lies past the share as the excess, and returns the space that the rest takes. */
uint64_t scap_leftovers_divide(const struct scap_leftovers *leftovers, uint64_t share,
			       struct scap_excess **excess);

/* Deletes from the list until it takes at most this much space. */
void scap_excess_trim(struct scap_excess **excess, uint64_t room);

/* Frees the list, and deletes nothing. */
void scap_excess_free(struct scap_excess *excess);

/* Gives back the space of the blocks that a run had already read. */
void scap_leftover_compact(int fd, const struct scap_spool_header *header, uint64_t slots);

#endif
