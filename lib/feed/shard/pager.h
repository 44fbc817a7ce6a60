/* SPDX-License-Identifier: GPL-2.0-only */
/* Moves a shard's blocks to the spool and back, on two threads, and never waits under its lock. */
#ifndef SCAP_FEED_SHARD_PAGER_H
#define SCAP_FEED_SHARD_PAGER_H

#include "lib/feed/shard/shard.h"

struct scap_pager {
	struct scap_shard *shard;
	struct scap_spool_block *out, *in;
	const struct scap_spool_record *unloaded; /* the next of in, or NULL */
	int in_spill;
	uint32_t in_slot;
	pthread_t threads[2];
	int running;
	atomic_bool stops;
};

/* A shard's memory includes the pager's two blocks. Returns 0 if it is too small for them. */
uint32_t scap_pager_block_size(size_t shard_memory);

bool scap_pager_init(struct scap_pager *pager, struct scap_shard *shard, struct scap_error *error);
void scap_pager_destroy(struct scap_pager *pager);

bool scap_pager_start(struct scap_pager *pager, struct scap_error *error);

/* False if a thread is stuck on the disk. Then neither the pager nor its shard may be freed. */
bool scap_pager_stop(struct scap_pager *pager);

/* One block each, as the threads do it. False if nothing more can be done for now. */
bool scap_pager_write(struct scap_pager *pager);
bool scap_pager_read(struct scap_pager *pager);

#endif
