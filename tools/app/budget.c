/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/app/budget.h"

#include <malloc.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

static uint64_t limit;
static atomic_uint_least64_t used, refusals;

void budget_set_limit(uint64_t bytes)
{
	limit = bytes;
}

/* Workers that check at the same moment can pass the limit, but only by one block each. */
void *budget_resize(void *block, size_t size)
{
	size_t before = malloc_usable_size(block);
	void *resized = used - before + size <= limit ? realloc(block, size) : NULL;

	if (resized)
		used += malloc_usable_size(resized) - before;
	else
		refusals++;
	return resized;
}

void *budget_alloc(size_t size)
{
	void *block = budget_resize(NULL, size);

	return block ? memset(block, 0, size) : NULL;
}

void budget_free(void *block)
{
	if (block)
		used -= malloc_usable_size(block);
	free(block);
}

uint64_t budget_refusals(void)
{
	return refusals;
}
