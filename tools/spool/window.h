/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A heap of the records that are next in order, in fixed memory. When it is full it
 * forgets its later half and refuses everything from there on, until the next pass.
 */
#ifndef SCAP_TOOLS_SPOOL_WINDOW_H
#define SCAP_TOOLS_SPOOL_WINDOW_H

#include "core/port.h"

#define SPOOL_WINDOW_SIZE (1U << 20)

/* Ordered by number, then by offset, so that no two records are equal. */
struct spool_place {
	uint64_t number;
	uint64_t offset;
	uint32_t captured_len;
};

/* Zero it. */
struct spool_window {
	struct spool_place floor;   /* what is before it came out in earlier passes */
	struct spool_place ceiling; /* the first that was forgotten */
	bool overflowed;
	size_t count;
	struct spool_place heap[SPOOL_WINDOW_SIZE];
};

void spool_window_add(struct spool_window *window, struct spool_place place);

/* Removes heap[0]. */
struct spool_place spool_window_pop(struct spool_window *window);

/* Once it is empty. False if nothing was forgotten. */
bool spool_window_next_pass(struct spool_window *window);

#endif
