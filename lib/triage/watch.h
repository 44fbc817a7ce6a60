/* SPDX-License-Identifier: GPL-2.0-only */
/* Notices that rule files have changed. */
#ifndef SCAP_TRIAGE_WATCH_H
#define SCAP_TRIAGE_WATCH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* All zeros is a watch on nothing. */
struct scap_watch {
	char **files; /* all that the last load tried, included ones too */
	size_t count;
	uint64_t loaded, polled; /* digests of names, sizes and times */
};

/* Forgets the files. Call it before a load, and scap_watch_add() before each file is read. */
void scap_watch_begin(struct scap_watch *watch, char *const *paths, size_t path_count);
bool scap_watch_add(struct scap_watch *watch, const char *file);

/* True once the files differ from those loaded and are as at the last poll: not half written. */
bool scap_watch_poll(struct scap_watch *watch, char *const *paths, size_t path_count);

void scap_watch_free(struct scap_watch *watch);

#endif
