/* SPDX-License-Identifier: GPL-2.0-only */
/* The batch that a shard's worker has at hand. It is that thread's alone, and needs no lock. */
#ifndef SCAP_FEED_SHARD_WORKER_H
#define SCAP_FEED_SHARD_WORKER_H

#include "lib/feed/store/cold.h"
#include "lib/feed/tcp/merge.h"
#include "lib/watchdog/stopwatch.h"

#define SCAP_WORKER_BATCH 256

/* While the engine holds so many merged segments, it gets the wire's own. */
#define SCAP_MERGED_AT_ONCE 4

struct scap_worker {
	int count, received; /* of the batch */
	uint64_t held;	     /* received, and not yet finalized */
	bool slow;	     /* a packet may have put its flow under suspicion */
	struct scap_fifo finalized;
	struct scap_stopwatch stopwatch; /* runs for a packet, or else for the whole batch */
	bool times_packets;
	uint32_t batches, batches_to_time;
	uint32_t mean_cost_ns; /* in the last batch that was timed as a whole */
	struct scap_feed_packet *batch[SCAP_WORKER_BATCH];

	struct scap_worker_merged {
		struct scap_fifo parts; /* empty while it is free */
		unsigned int part_count;
		struct scap_merged segment;
	} merged[SCAP_MERGED_AT_ONCE];
} __attribute__((aligned(64)));

#endif
