/* SPDX-License-Identifier: GPL-2.0-only */
/* How a shard's intake and its worker wait for each other. The caller holds the lock. */
#ifndef SCAP_FEED_SHARD_WAKE_H
#define SCAP_FEED_SHARD_WAKE_H

#include "lib/feed/shard/shard.h"

/* Releases the lock while it waits. Returns false if waiting cannot help. */
bool scap_shard_wait_for_room(struct scap_shard *shard);

/* Wakes the worker if it has work: after the unlock, or it would run straight into the lock. */
void scap_shard_unlock(struct scap_shard *shard);

#endif
