/* SPDX-License-Identifier: GPL-2.0-only */
/* What an engine's word on one packet does to its flow. These lock for themselves. */
#ifndef SCAP_FEED_SHARD_VERDICTS_H
#define SCAP_FEED_SHARD_VERDICTS_H

#include "lib/feed/shard/shard.h"

/* Does what scap_shard_bypass() says, but not to the packets that have been taken. */
bool scap_verdict_bypass(struct scap_shard *shard, const struct scap_feed_packet *packet,
			 struct scap_bypass *bypass);

/* Returns true if a taken packet falls under the bypass that cause has led to. It takes no lock. */
bool scap_bypass_covers(const struct scap_feed_packet *cause,
			const struct scap_feed_packet *packet);

void scap_verdict_promote(struct scap_shard *shard, const struct scap_feed_packet *packet);

#endif
