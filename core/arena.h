/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Hands out pieces of a fixed region, as offsets, and takes them back in any order.
 * It never touches the region, which may be shared with an untrusted reader. The caller locks.
 */
#ifndef SCAP_CORE_ARENA_H
#define SCAP_CORE_ARENA_H

#include "core/port.h"

#define SCAP_ARENA_PAGE 16384U
#define SCAP_ARENA_CLASSES 16
#define SCAP_ARENA_GRAIN 16U /* divides the size of every class */
#define SCAP_ARENA_FULL (~(size_t)0)

struct scap_arena_page;

struct scap_arena {
	struct scap_arena_page *pages;
	uint64_t *taken; /* a bit for each page */
	uint32_t page_count;
	uint32_t lowest_free; /* no page below this is free */
	uint32_t partial[SCAP_ARENA_CLASSES];
	size_t used;						      /* bytes, as rounded up */
	uint8_t class_of[SCAP_ARENA_PAGE / 2 / SCAP_ARENA_GRAIN + 1]; /* by a size in grains */
};

size_t scap_arena_bookkeeping_size(size_t region_size);
void scap_arena_init(struct scap_arena *arena, void *zeroed_bookkeeping, size_t region_size);

/* Returns an offset that is a multiple of 16, or SCAP_ARENA_FULL. */
size_t scap_arena_alloc(struct scap_arena *arena, uint32_t size);
void scap_arena_free(struct scap_arena *arena, size_t offset);

/* The real size of an allocated piece. */
uint32_t scap_arena_size_of(const struct scap_arena *arena, size_t offset);

SCAP_INLINE size_t scap_arena_capacity(const struct scap_arena *arena)
{
	return (size_t)arena->page_count * SCAP_ARENA_PAGE;
}

/* An arena over memory that its user can address. */
struct scap_pool {
	struct scap_arena arena;
	uint8_t *memory;
};

/* How much memory a pool of region_size takes, its bookkeeping included. */
size_t scap_pool_size(size_t region_size);
void scap_pool_init(struct scap_pool *pool, void *zeroed, size_t region_size);

SCAP_INLINE void *scap_pool_alloc(struct scap_pool *pool, uint32_t size)
{
	size_t offset = scap_arena_alloc(&pool->arena, size);

	return offset == SCAP_ARENA_FULL ? NULL : pool->memory + offset;
}

SCAP_INLINE void scap_pool_free(struct scap_pool *pool, void *piece)
{
	scap_arena_free(&pool->arena, (size_t)((uint8_t *)piece - pool->memory));
}

#endif
