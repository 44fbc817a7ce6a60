/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The short path. While a shard is calm, its intake only copies packets into the inbox. The worker
 * decodes them, notes them in their flows' hot records and hands them to the engine as they lie.
 *
 * So a flow's record is never ahead of the engine, and nothing has to be undone when a backlog
 * begins: the intake just admits what is in the inbox, as if it had only now arrived.
 */
#ifndef SCAP_FEED_SHARD_INBOX_H
#define SCAP_FEED_SHARD_INBOX_H

#include "lib/feed/shard/shard.h"

/* Returns how many of the first packets there was room for. */
int scap_inbox_add(struct scap_shard *shard, const struct scap_feed_packet *packets, int count);

/* Returns true if the inbox holds more than a ripple. */
bool scap_inbox_is_behind(const struct scap_shard *shard);

/* Decodes up to so many of its first packets, which stay in it, and returns how many. */
int scap_inbox_peek(struct scap_shard *shard, struct scap_arrival *arrivals, int max);

/*
 * Takes out the first packet, of which this is the arrival. Returns it if the engine is to get it
 * as it is. Otherwise it has been admitted. No older packet may be queued or ready.
 */
struct scap_held_packet *scap_inbox_take(struct scap_shard *shard, struct scap_arrival *arrival);

/* Admits all that it holds. */
void scap_inbox_flush(struct scap_shard *shard);

#endif
