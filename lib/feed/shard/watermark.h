/* SPDX-License-Identifier: GPL-2.0-only */
/* Up to when a shard has dealt with every packet: for the ledger, and for the engine's clock. */
#ifndef SCAP_FEED_SHARD_WATERMARK_H
#define SCAP_FEED_SHARD_WATERMARK_H

#include "lib/feed/shard/shard.h"

/* Is for each tick. */
struct scap_watermark scap_watermark_advance(struct scap_shard *shard);

#endif
