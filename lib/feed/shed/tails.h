/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The ways in which a queued tail leaves ahead of its turn. Heads cannot be shed one by one, so
 * whatever joins them here is either bounded or would have been a head anyway.
 */
#ifndef SCAP_FEED_SHED_TAILS_H
#define SCAP_FEED_SHED_TAILS_H

#include "lib/feed/shed/shedder.h"

/* Keeps of the flow's queued tail only what is head or a hit. */
void scap_tails_shed(struct scap_shedder *shedder, struct scap_feed_flow *flow,
		     enum scap_reason reason);

/* The same for some of the level's tails that wait for the disk. Returns false if it has none. */
bool scap_tails_shed_outgoing(struct scap_shedder *shedder, int level);

/* Makes heads of the flow's queued tail, unless it takes more than so many bytes. */
void scap_tails_promote(struct scap_shedder *shedder, struct scap_feed_flow *flow,
			size_t most_bytes);

#endif
