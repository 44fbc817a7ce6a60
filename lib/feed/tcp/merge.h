/* SPDX-License-Identifier: GPL-2.0-only */
/* Joins a run of a flow's plain segments into one. It works on taken packets, without a lock. */
#ifndef SCAP_FEED_TCP_MERGE_H
#define SCAP_FEED_TCP_MERGE_H

#include "lib/feed/feed.h"

/* Together they stay under the 65,535 bytes that both engines take. */
#define SCAP_MAX_MERGED_PAYLOAD (60 * 1024)
#define SCAP_MAX_MERGED_HEADERS 255

struct scap_merged {
	struct scap_feed_packet view;
	uint8_t data[SCAP_MAX_MERGED_HEADERS + SCAP_MAX_MERGED_PAYLOAD];
};

/*
 * Returns how many of the first packets merged now stands for, or 0 if the first is to be
 * delivered as it is. Of the receiver's ACKs within the run, the last is moved to follow it.
 * So many of the run's last segments are spared, and left as they are.
 */
int scap_merge(struct scap_feed_packet **packets, int count, int spared,
	       struct scap_merged *merged);

#endif
