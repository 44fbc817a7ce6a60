/* SPDX-License-Identifier: GPL-2.0-only */
/* Serves a lane's batches one packet at a time, for engines that finish each before the next. */
#ifndef SCAP_FEED_READER_H
#define SCAP_FEED_READER_H

#include "lib/feed/merge.h"

#define SCAP_READER_BATCH 256

/* Zero it and set lane. It belongs to one thread. */
struct scap_reader {
	struct scap_lane *lane;
	int count;
	int served;
	int wire_packets; /* how many the packet last served stands for */
	struct scap_feed_packet *batch[SCAP_READER_BATCH];
	struct scap_merged merged;
};

/* Returns 1, or what scap_lane_take() does. The packet is valid until the next call. */
int scap_reader_next(struct scap_reader *reader, unsigned int timeout_ms,
		     const struct scap_feed_packet **packet);

/* Bypasses the flow of the packet last served, in the rest of this batch too. */
bool scap_reader_bypass(struct scap_reader *reader, struct scap_bypass *bypass);

/* Gives the batch back. Packets that were not served count as uninspected. */
void scap_reader_release(struct scap_reader *reader);

#endif
