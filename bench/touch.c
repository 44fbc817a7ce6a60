/* SPDX-License-Identifier: GPL-2.0-only */
#include "touch.h"

#include <inttypes.h>
#include <stdio.h>

enum { BLOCK = 256 };

static uint64_t bytes, sum;

void touch(const char *data, size_t size)
{
	const unsigned char *next = (const unsigned char *)data;
	uint64_t total = 0;

	bytes += size;
	/* A loop of fixed length is vectorized, so the callback hides little of the delivery. */
	for (; size >= BLOCK; size -= BLOCK, next += BLOCK) {
		uint32_t block = 0;

		for (int i = 0; i < BLOCK; i++)
			block += next[i];
		total += block;
	}
	while (size--)
		total += *next++;
	sum += total;
}

void touch_report(void)
{
	printf("{\"bytes\":%" PRIu64 ",\"sum\":%" PRIu64 "}\n", bytes, sum);
}
