/* SPDX-License-Identifier: GPL-2.0-only */
/* Adds up the shards of a feed. */
#include "lib/feed/run/state.h"

void scap_feed_status(struct scap_feed *feed, struct scap_status *status)
{
	*status = (struct scap_status){ .cutoff = SCAP_NO_CUTOFF,
					.depth = SCAP_DEPTH_ALL,
					.settled_ns = UINT64_MAX };
	for (unsigned int i = 0; i < feed->shard_count; i++) {
		struct scap_status shard;

		scap_shard_status(&feed->shards[i], &shard);
		scap_counters_add(&status->counters, &shard.counters);
		status->step = SCAP_MAX(status->step, shard.step);
		status->cutoff = SCAP_MIN(status->cutoff, shard.cutoff);
		status->depth = SCAP_MIN(status->depth, shard.depth);
		status->backlog_bytes += shard.backlog_bytes;
		status->backlog_ms = SCAP_MAX(status->backlog_ms, shard.backlog_ms);
		status->spool_packets += shard.spool_packets;
		status->spool_bytes += shard.spool_bytes;
		status->spool_is_full |= shard.spool_is_full;
		status->spool_is_overdue |= shard.spool_is_overdue;
		status->deferred_packets += shard.deferred_packets;
		status->watchdog_low_ns = SCAP_MAX(status->watchdog_low_ns, shard.watchdog_low_ns);
		status->settled_ns = SCAP_MIN(status->settled_ns, shard.settled_ns);
		status->literals = shard.literals;
		status->literals_demoted =
			SCAP_MAX(status->literals_demoted, shard.literals_demoted);
	}
}
