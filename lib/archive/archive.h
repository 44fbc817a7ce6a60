/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * An archive that is being written (docs/archive.md).
 *
 * open (with privileges, before any fork) -> start (after it) -> the lanes -> drain -> finish ->
 * close. Those from scap_archive_mark() on take NULL for the archive, and then do nothing.
 */
#ifndef SCAP_ARCHIVE_ARCHIVE_H
#define SCAP_ARCHIVE_ARCHIVE_H

#include "lib/archive/lane.h"
#include "lib/archive/marks.h"

#define SCAP_ARCHIVE_LEAST_SIZE ((uint64_t)8 << 20)

/* The source of packets that were read from files. */
#define SCAP_ARCHIVE_FILES "files"

struct scap_archive;

struct scap_archive_config {
	const char *path;
	uint64_t size; /* 0 to take half of the disk's free space */
	enum scap_archive_strategy strategy;
	struct scap_archive_origin origin;
	uint32_t lanes;
	uint64_t head; /* what each direction of a flow keeps when the disk is too slow */
	bool live;     /* otherwise the lanes wait for the disk */
	scap_log_fn *log;
};

struct scap_archive_status {
	const char *path;
	uint64_t size, bytes;
	uint64_t start_ns; /* of what it holds; 0 until a segment has been closed */
	uint64_t written, missed;
	enum scap_archive_cause cause; /* of the last that were missed */
	int failure;		       /* the errno of a disk that fails now, or 0 */
};

/* Returns NULL on failure. */
struct scap_archive *scap_archive_open(const struct scap_archive_config *config,
				       struct scap_error *error);

/* Recovers from a crash, and starts the threads. */
bool scap_archive_start(struct scap_archive *archive, struct scap_error *error);

struct scap_archive_lane *scap_archive_lane(struct scap_archive *archive, uint32_t number);

/* Any thread may call these three. The mark's key may be any of the flow's. */
void scap_archive_mark(struct scap_archive *archive, struct scap_archive_flow_mark mark);

/* Says that every flow which is owed a look at earlier packets has been marked. */
void scap_archive_settle(struct scap_archive *archive, uint64_t settled_ns);
void scap_archive_status(struct scap_archive *archive, struct scap_archive_status *status);

/* Once every lane has ended: writes what waits. A live archive gives its disk a few seconds. */
void scap_archive_drain(struct scap_archive *archive);

/* Completes the index and stores the last marks. */
void scap_archive_finish(struct scap_archive *archive);
void scap_archive_close(struct scap_archive *archive);

#endif
