/* SPDX-License-Identifier: GPL-2.0-only */
/* Where a shard's flows begin, are taken over by a new connection, and end. */
#ifndef SCAP_FEED_SHARD_FLOWS_H
#define SCAP_FEED_SHARD_FLOWS_H

#include "lib/feed/shard/shard.h"

/* Overlaps the cache misses of a batch's lookups. */
void scap_flows_prefetch(struct scap_shard *shard, struct scap_arrival *arrivals, int count);

/* Creates the flow if it is new. Returns NULL if there is none, or no record to spare for it. */
struct scap_feed_flow *scap_flows_find(struct scap_shard *shard,
				       const struct scap_arrival *arrival);

/* Places the packet within its flow, whose cold record must not be listed as idle. */
void scap_flows_track(struct scap_shard *shard, struct scap_feed_flow *flow,
		      const struct scap_arrival *arrival, struct scap_segment *segment);

/* Comes first for each packet. A file has no ticks, so its packets' time ends flows and waits. */
void scap_flows_note_arrival(struct scap_shard *shard, const struct scap_arrival *arrival);

void scap_flows_expire(struct scap_shard *shard, uint64_t now_ns);
void scap_flows_end_all(struct scap_shard *shard);

#endif
