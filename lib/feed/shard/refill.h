/* SPDX-License-Identifier: GPL-2.0-only */
/* Brings packets back from the spills into their queues. The caller holds the lock. */
#ifndef SCAP_FEED_SHARD_REFILL_H
#define SCAP_FEED_SHARD_REFILL_H

#include "lib/feed/shard/shard.h"

/* Brings back what never reached the disk, and wakes the pager if it has work. */
void scap_refill(struct scap_shard *shard);

/* Is for a packet that has been popped from the spill, or read from its block. */
void scap_refill_with(struct scap_shard *shard, int spill, struct scap_held_packet *packet);

#endif
