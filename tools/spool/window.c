/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/spool/window.h"

#include <stdlib.h>

static bool is_before(const struct spool_place *a, const struct spool_place *b)
{
	return a->number != b->number ? a->number < b->number : a->offset < b->offset;
}

static int compare(const void *a, const void *b)
{
	return is_before(b, a) - is_before(a, b);
}

/* A sorted array is a heap too. */
static void forget_later_half(struct spool_window *window)
{
	qsort(window->heap, window->count, sizeof(*window->heap), compare);
	window->count /= 2;
	window->ceiling = window->heap[window->count];
	window->overflowed = true;
}

void spool_window_add(struct spool_window *window, struct spool_place place)
{
	size_t at;

	if (window->count == SPOOL_WINDOW_SIZE)
		forget_later_half(window);
	if (is_before(&place, &window->floor) ||
	    (window->overflowed && !is_before(&place, &window->ceiling)))
		return;
	for (at = window->count++; at && is_before(&place, &window->heap[(at - 1) / 2]);
	     at = (at - 1) / 2)
		window->heap[at] = window->heap[(at - 1) / 2];
	window->heap[at] = place;
}

struct spool_place spool_window_pop(struct spool_window *window)
{
	struct spool_place *heap = window->heap;
	struct spool_place first = heap[0], last = heap[--window->count];
	size_t at = 0;

	for (size_t child = 1; child < window->count; at = child, child = 2 * at + 1) {
		child += child + 1 < window->count && is_before(&heap[child + 1], &heap[child]);
		if (!is_before(&heap[child], &last))
			break;
		heap[at] = heap[child];
	}
	heap[at] = last;
	return first;
}

bool spool_window_next_pass(struct spool_window *window)
{
	bool needed = window->overflowed;

	window->floor = window->ceiling;
	window->overflowed = false;
	return needed;
}
