/* SPDX-License-Identifier: GPL-2.0-only */
/* Decides what becomes of an arriving packet, and queues it if the engine is to see it. */
#ifndef SCAP_FEED_SHARD_ADMIT_H
#define SCAP_FEED_SHARD_ADMIT_H

#include "lib/feed/shard/shard.h"

/* The caller counts it as seen afterwards, since others may read the counters while this waits. */
void scap_admit(struct scap_shard *shard, struct scap_arrival *arrival);

#endif
