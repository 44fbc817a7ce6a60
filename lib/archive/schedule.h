/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Decides what is aged next, once the archive is full. A segment's age is the traffic that has come
 * since, so a quiet week ages nothing. The newest eighth of the archive stays whole. Beyond that,
 * what a flow keeps is in inverse proportion to its age.
 */
#ifndef SCAP_ARCHIVE_SCHEDULE_H
#define SCAP_ARCHIVE_SCHEDULE_H

#include "lib/archive/catalog.h"

struct scap_archive_limits {
	uint64_t size;
	uint64_t segment_size;
	uint32_t segment_flows;
	uint32_t chunk_size;
	uint64_t batch_size; /* of the index */
	uint64_t reserve;    /* for what ageing and the index write before they free anything */
};

enum scap_archive_action {
	SCAP_ARCHIVE_NOTHING,
	SCAP_ARCHIVE_SHRINK,
	SCAP_ARCHIVE_DELETE,
};

struct scap_archive_step {
	enum scap_archive_action action;
	size_t first, count; /* neighbours in the catalog, which become one segment */
	/* The kind of mark whose own level is to be lowered, or SCAP_ARCHIVE_MARKS for none. */
	enum scap_archive_mark kind;
	uint32_t level;
};

struct scap_archive_limits scap_archive_limits_for(uint64_t size);

/* Flows that are owed a second look have been marked up to settled_ns. */
struct scap_archive_step scap_archive_schedule(const struct scap_archive_catalog *catalog,
					       const struct scap_archive_limits *limits,
					       uint64_t settled_ns);

#endif
