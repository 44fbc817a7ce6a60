/* SPDX-License-Identifier: GPL-2.0-only */
/* Arrays that grow while rules are loaded. */
#ifndef SCAP_TRIAGE_GROWTH_H
#define SCAP_TRIAGE_GROWTH_H

#include <stdlib.h>

/* Returns the array with room for one item more than count. On NULL, the old one is unchanged. */
static inline void *scap_grow(void *items, size_t count, size_t *capacity, size_t size)
{
	size_t larger = *capacity ? 2 * *capacity : 256;

	if (count < *capacity)
		return items;
	items = reallocarray(items, larger, size);
	if (items)
		*capacity = larger;
	return items;
}

#endif
