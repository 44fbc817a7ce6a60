/* SPDX-License-Identifier: GPL-2.0-only */
/* Divides a chunk among its packets, to learn when its bytes were captured. */
#ifndef SCAP_TOOLS_CHUNK_H
#define SCAP_TOOLS_CHUNK_H

#include <streamcap/scap.h>

#include "core/port.h"

/* Packets past these counts share one time. */
#define CHUNK_MAX_PIECES 1024
#define CHUNK_MAX_CARRIED 16

struct chunk_piece {
	const char *data;
	size_t len;
	uint64_t time_ns;
};

struct chunk_pieces {
	size_t count;
	struct chunk_piece list[CHUNK_MAX_PIECES];
};

/*
 * One for each stream, zeroed at first. A packet comes with the chunk that was open when it
 * arrived, so its bytes can belong to a later one: past the end of a full chunk, or behind a hole.
 */
struct chunk_carry {
	struct {
		uint64_t time_ns;
		size_t len;
	} packets[CHUNK_MAX_CARRIED];
	uint8_t count;
	bool expected;
};

/*
 * For every data callback, also one without bytes. The pieces cover the chunk exactly. Packets
 * that came out of order lend their times and lengths to their neighbours.
 */
void chunk_divide(stream_t *sd, struct chunk_carry *carry, struct chunk_pieces *pieces);

/* When the byte before this stream offset came. Outside a data callback, pieces is NULL. */
uint64_t chunk_time_at(const struct chunk_pieces *pieces, const stream_t *sd, uint64_t offset);

uint64_t timeval_ns(struct timeval time);

#endif
