/* SPDX-License-Identifier: GPL-2.0-only */
/* Takes a batch out of a shard's queues, and books it when it is back. These lock for themselves.
 */
#ifndef SCAP_FEED_SHARD_SERVE_H
#define SCAP_FEED_SHARD_SERVE_H

#include "lib/feed/shard/shard.h"

/* Returns what scap_shard_receive() does. */
int scap_serve_take(struct scap_shard *shard, struct scap_feed_packet **packets, int max,
		    unsigned int timeout_ms);

/* Books the packets by their verdicts and costs, and leaves the list empty. */
void scap_serve_release(struct scap_shard *shard, struct scap_fifo *packets);

/* Keeps the taken packets that are not to be deferred after all, and returns how many. */
int scap_serve_review(struct scap_shard *shard, struct scap_feed_packet **packets, int count);

#endif
