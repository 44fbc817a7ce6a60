/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * One ring's way into the archive. It belongs to that ring's intake, and costs it one copy of each
 * frame. In a live capture it never waits: when chunks run short it leaves out tails, and then all.
 */
#ifndef SCAP_ARCHIVE_LANE_H
#define SCAP_ARCHIVE_LANE_H

#include "lib/archive/queue.h"

#define SCAP_ARCHIVE_LANE_FLOWS 4096

struct scap_archive_lane {
	/* The shards read this. While it is set, they let the kernel drop nothing. */
	_Alignas(64) atomic_bool wants_tails;

	_Alignas(64) struct scap_archive_queue *queue;
	uint32_t number, chunk_size;
	uint64_t head;
	bool waits; /* for a file, of which nothing is left out */
	struct scap_hash_secret secret;
	struct scap_archive_chunk *chunk;
	uint64_t shortage_ns; /* of the last packet that has found chunks short */
	uint64_t latest_ns, ticked_ns;
	bool has_had_packets; /* since the last tick */
	uint64_t yields_until_ns;
	struct scap_archive_gap missed[2]; /* tails, and all else */

	/* Only while chunks are short. A flow that loses its place gets another head. */
	struct scap_archive_decoder decoder;
	struct scap_archive_lane_flow {
		uint32_t tag, bytes;
	} flows[SCAP_ARCHIVE_LANE_FLOWS];
};

void scap_archive_lane_add(struct scap_archive_lane *lane, const struct scap_frame *frame);

/* Records packets that have not reached the intake. */
void scap_archive_lane_miss(struct scap_archive_lane *lane, struct scap_archive_gap gap);

/* Lets the kernel cut flows for a while, because the intake cannot keep up with all of them. */
void scap_archive_lane_yield(struct scap_archive_lane *lane);

/* Is for a live capture, a few times a second. */
void scap_archive_lane_tick(struct scap_archive_lane *lane, uint64_t now_ns);

/* Hands over what it holds. The capture has run until end_ns, which is 0 for a file. */
void scap_archive_lane_end(struct scap_archive_lane *lane, uint64_t end_ns);

#endif
