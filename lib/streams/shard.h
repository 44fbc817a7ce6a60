/* SPDX-License-Identifier: GPL-2.0-only */
/* A shard of a capture in this process: a ring, the stream engine that it feeds, and its host. */
#ifndef SCAP_STREAMS_SHARD_H
#define SCAP_STREAMS_SHARD_H

#include "lib/streams/dispatch.h"
#include "lib/streams/handover.h"

struct scap_stream_shard;

struct scap_stream_shard_plan {
	const struct scap_settings *settings;
	struct scap_streams_config engine; /* with this shard's part of the memory */
	struct scap_source *source;
	struct scap_handover *handover; /* NULL unless there are several live rings */
	struct scap_kept_budget *kept_budget;
	struct scap_crew crew; /* without workers, callbacks run on the shard's thread */
	unsigned int number;   /* of its ring, and in that case of its worker */
};

/* Returns NULL, with errno set, if there is no memory. */
struct scap_stream_shard *scap_stream_shard_create(const struct scap_stream_shard_plan *plan);
void scap_stream_shard_destroy(struct scap_stream_shard *shard);

/* Reads its ring to the end, and ends every stream. Returns false if the source fails. */
bool scap_stream_shard_run(struct scap_stream_shard *shard, struct scap_error *failure);

/* Any thread may call. The sums pkts and bytes_captured are left to the caller. */
void scap_stream_shard_add_stats(struct scap_stream_shard *shard, scap_stats_t *sum);

#endif
