/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Serves a lane's batches one packet at a time, for engines that finish each before the next.
 * It times the engine for the watchdog, from serving a packet until it is asked for another.
 */
#ifndef SCAP_FEED_READER_H
#define SCAP_FEED_READER_H

#include "lib/feed/tcp/merge.h"
#include "lib/watchdog/stopwatch.h"

#define SCAP_READER_BATCH 256

/* Zero it and set lane. It belongs to one thread. */
struct scap_reader {
	struct scap_lane *lane;
	int count;
	int served;
	int wire_packets; /* how many the packet last served stands for */
	bool slow;	  /* the packet last served may have put its flow under suspicion */
	struct scap_stopwatch stopwatch;
	struct scap_feed_packet *batch[SCAP_READER_BATCH];
	struct scap_merged merged;
};

/* Returns 1, or what scap_lane_take() does. The packet is valid until the next call. */
int scap_reader_next(struct scap_reader *reader, unsigned int timeout_ms,
		     const struct scap_feed_packet **packet);

/*
 * For an engine that does other work around a packet. The packet's time begins anew, ends now,
 * or, unless it has ended already, is not to be counted at all.
 */
void scap_reader_begin_work(struct scap_reader *reader);
void scap_reader_end_work(struct scap_reader *reader);
void scap_reader_cancel_work(struct scap_reader *reader);

/* Is for an engine that can tell that it has not reassembled the packet last served. */
void scap_reader_note_reception(struct scap_reader *reader, enum scap_reception reception);

/* Bypasses the flow of the packet last served, in the rest of this batch too. */
bool scap_reader_bypass(struct scap_reader *reader, struct scap_bypass *bypass);

/* Takes the packet last served for unserved, just before the batch is given back. */
void scap_reader_unread(struct scap_reader *reader);

/* Gives the batch back. Packets that were not served count as uninspected. */
void scap_reader_release(struct scap_reader *reader);

/* The engine has alerted on the packet that it got last. */
void scap_reader_promote(struct scap_reader *reader);

#endif
