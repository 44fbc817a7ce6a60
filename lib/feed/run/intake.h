/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * An intake drains one ring until it ends, however busy the engine is. Each shard has its own,
 * unless the source has only one ring for them all. That ring's intake then steers.
 */
#ifndef SCAP_FEED_RUN_INTAKE_H
#define SCAP_FEED_RUN_INTAKE_H

#include "lib/feed/shard/shard.h"

/* What the intakes of a feed tell it. */
struct scap_intake_news {
	/* Of the capture, once known; of a file's packets so far. */
	atomic_ullong first_ns, last_ns;
	/* The first one. It is set before a shard ends for it. */
	_Atomic(const struct scap_error *) failure;
};

struct scap_intake_config {
	struct scap_source *source;
	unsigned int ring;
	struct scap_shard *shards; /* its own */
	unsigned int shard_count;
	struct scap_routes *routes; /* needed with more than one shard */
	struct scap_ledger *ledger;
	struct scap_archive_lane *lane;	      /* NULL without an archive */
	const struct scap_filter *filter;     /* NULL if the source has applied it */
	const atomic_uint *ignored_checksums; /* flags to add to each frame */
	uint32_t tick_ms;
	scap_watermark_fn *follow_watermark; /* may be NULL */
	void *watermark_context;
	struct scap_intake_news *news;
};

/* All zeros at first. */
struct scap_intake {
	_Alignas(64) struct scap_intake_config config;
	pthread_t thread;
	struct scap_filter *code;		 /* takes the place of the filter */
	_Atomic(struct scap_filter *) next_code; /* on its way there */
	uint64_t number;			 /* of the last packet */
	struct scap_span read;			 /* from a file */
	uint64_t overflowed;			 /* since the last tick, as of the last batch */
	uint64_t cpu_ns;			 /* the thread's, at the last tick */
	uint32_t last_tick_ms;
	struct scap_error failure;
};

bool scap_intake_start(struct scap_intake *intake, const struct scap_intake_config *config,
		       struct scap_error *error);

/* Returns once the ring has ended, and with it the shards. */
void scap_intake_join(struct scap_intake *intake);
void scap_intake_destroy(struct scap_intake *intake);

/* Replaces the filter with a copy of this one, at any time. False without memory. */
bool scap_intake_set_code(struct scap_intake *intake, const struct scap_filter *filter);

#endif
