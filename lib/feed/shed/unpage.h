/* SPDX-License-Identifier: GPL-2.0-only */
/* Gives up packets that wait in a spill, in memory or on disk, and books each of them. */
#ifndef SCAP_FEED_SHED_UNPAGE_H
#define SCAP_FEED_SHED_UNPAGE_H

#include "lib/feed/shed/shedder.h"

/* Sheds the spill's oldest packet in memory. Returns false if it has none. */
bool scap_unpage_oldest(struct scap_shedder *shedder, int spill);

void scap_unpage_disk(struct scap_shedder *shedder, enum scap_reason reason);

/* Is for the end of a capture, after which the pager leaves the shard alone. */
void scap_unpage_all(struct scap_shedder *shedder);

#endif
