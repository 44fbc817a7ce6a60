/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A page holds pieces of one size, or is part of one large piece. Small pieces take the
 * lowest free page, which keeps a calm arena in cache; large ones take the highest run.
 */
#include "core/arena.h"

#define NO_PAGE (~0U)
#define RUN_CLASS SCAP_ARENA_CLASSES
#define INVERSE_BITS 22

struct scap_arena_page {
	uint64_t slots_taken[2];
	uint32_t previous, next; /* among the pages of its class that have room */
	uint32_t piece_size;
	uint8_t class;
	uint8_t slots_free;
	uint16_t
		inverse; /* of piece_size, in units of 2^-22 and rounded up; it spares a division */
};

/* Each nearly divides a page. 1632 holds a full Ethernet frame with its descriptor. */
static const uint16_t class_size[SCAP_ARENA_CLASSES] = {
	128, 192, 256, 320, 384, 512, 640, 768, 1024, 1360, 1632, 2048, 2720, 4096, 5456, 8192,
};

static size_t bitmap_size(size_t pages)
{
	return (pages + 63) / 64 * sizeof(uint64_t);
}

size_t scap_arena_bookkeeping_size(size_t region_size)
{
	size_t pages = region_size / SCAP_ARENA_PAGE;

	return bitmap_size(pages) + pages * sizeof(struct scap_arena_page);
}

void scap_arena_init(struct scap_arena *arena, void *zeroed_bookkeeping, size_t region_size)
{
	size_t pages = region_size / SCAP_ARENA_PAGE;

	arena->taken = zeroed_bookkeeping;
	arena->pages = (void *)((uint8_t *)zeroed_bookkeeping + bitmap_size(pages));
	arena->page_count = (uint32_t)pages;
	arena->lowest_free = 0;
	arena->used = 0;
	for (int class = 0; class < SCAP_ARENA_CLASSES; class ++)
		arena->partial[class] = NO_PAGE;
	for (uint32_t grains = 0, class = 0; grains < SCAP_COUNT_OF(arena->class_of); grains++) {
		class += class_size[class] < grains * SCAP_ARENA_GRAIN;
		arena->class_of[grains] = (uint8_t) class;
	}
}

static void flip_pages(struct scap_arena *arena, uint32_t first, uint32_t count)
{
	for (uint32_t page = first; page < first + count; page++)
		arena->taken[page / 64] ^= 1ULL << page % 64;
}

static uint32_t take_lowest_page(struct scap_arena *arena)
{
	for (uint32_t word = arena->lowest_free / 64; word * 64 < arena->page_count; word++) {
		uint32_t page;

		if (arena->taken[word] == ~0ULL)
			continue;
		page = word * 64 + (uint32_t)__builtin_ctzll(~arena->taken[word]);
		if (page >= arena->page_count)
			break;
		flip_pages(arena, page, 1);
		arena->lowest_free = page + 1;
		return page;
	}
	arena->lowest_free = arena->page_count;
	return NO_PAGE;
}

static uint32_t take_highest_run(struct scap_arena *arena, uint32_t count)
{
	uint32_t run = 0;

	for (uint32_t page = arena->page_count; page-- > arena->lowest_free;) {
		uint64_t word = arena->taken[page / 64];

		if (word == ~0ULL)
			page -= page % 64;
		run = word >> page % 64 & 1 ? 0 : run + 1;
		if (run == count) {
			flip_pages(arena, page, count);
			return page;
		}
	}
	return NO_PAGE;
}

static void release_pages(struct scap_arena *arena, uint32_t first, uint32_t count)
{
	flip_pages(arena, first, count);
	arena->lowest_free = SCAP_MIN(arena->lowest_free, first);
}

static void partial_link(struct scap_arena *arena, uint32_t index)
{
	struct scap_arena_page *page = &arena->pages[index];

	page->previous = NO_PAGE;
	page->next = arena->partial[page->class];
	if (page->next != NO_PAGE)
		arena->pages[page->next].previous = index;
	arena->partial[page->class] = index;
}

static void partial_unlink(struct scap_arena *arena, const struct scap_arena_page *page)
{
	if (page->previous == NO_PAGE)
		arena->partial[page->class] = page->next;
	else
		arena->pages[page->previous].next = page->next;
	if (page->next != NO_PAGE)
		arena->pages[page->next].previous = page->previous;
}

static size_t alloc_run(struct scap_arena *arena, uint32_t size)
{
	uint32_t count = (size - 1) / SCAP_ARENA_PAGE + 1;
	uint32_t index = count == 1 ? take_lowest_page(arena) : take_highest_run(arena, count);

	if (index == NO_PAGE)
		return SCAP_ARENA_FULL;
	arena->pages[index].class = RUN_CLASS;
	arena->pages[index].piece_size = count * SCAP_ARENA_PAGE;
	arena->used += arena->pages[index].piece_size;
	return (size_t)index * SCAP_ARENA_PAGE;
}

/* Returns a page with room for a piece of the class, or NO_PAGE. */
static uint32_t page_for(struct scap_arena *arena, uint8_t class)
{
	uint32_t index = arena->partial[class];

	if (index != NO_PAGE)
		return index;
	index = take_lowest_page(arena);
	if (index != NO_PAGE) {
		arena->pages[index] = (struct scap_arena_page){
			.piece_size = class_size[class],
			.class = class,
			.inverse = (uint16_t)((1U << INVERSE_BITS) / class_size[class] + 1),
			.slots_free = (uint8_t)(SCAP_ARENA_PAGE / class_size[class]),
		};
		partial_link(arena, index);
	}
	/* Pieces that are freed out of turn leave holes in every page, and none empty. */
	while (index == NO_PAGE && ++class < SCAP_ARENA_CLASSES)
		index = arena->partial[class];
	return index;
}

size_t scap_arena_alloc(struct scap_arena *arena, uint32_t size)
{
	struct scap_arena_page *page;
	uint32_t index, word, bit;

	if (size > class_size[SCAP_ARENA_CLASSES - 1])
		return alloc_run(arena, size);
	index = page_for(arena, arena->class_of[(size + SCAP_ARENA_GRAIN - 1) / SCAP_ARENA_GRAIN]);
	if (index == NO_PAGE)
		return SCAP_ARENA_FULL;
	page = &arena->pages[index];
	word = page->slots_taken[0] == ~0ULL;
	bit = (uint32_t)__builtin_ctzll(~page->slots_taken[word]);
	page->slots_taken[word] |= 1ULL << bit;
	if (--page->slots_free == 0)
		partial_unlink(arena, page);
	arena->used += page->piece_size;
	return (size_t)index * SCAP_ARENA_PAGE + (size_t)(word * 64 + bit) * page->piece_size;
}

void scap_arena_free(struct scap_arena *arena, size_t offset)
{
	uint32_t index = (uint32_t)(offset / SCAP_ARENA_PAGE);
	struct scap_arena_page *page = &arena->pages[index];
	uint32_t slot = (uint32_t)(offset % SCAP_ARENA_PAGE) * page->inverse >> INVERSE_BITS;

	arena->used -= page->piece_size;
	if (page->class == RUN_CLASS) {
		release_pages(arena, index, page->piece_size / SCAP_ARENA_PAGE);
		return;
	}
	page->slots_taken[slot / 64] &= ~(1ULL << slot % 64);
	if (page->slots_free++ == 0)
		partial_link(arena, index);
	if (!(page->slots_taken[0] | page->slots_taken[1])) {
		partial_unlink(arena, page);
		release_pages(arena, index, 1);
	}
}

uint32_t scap_arena_size_of(const struct scap_arena *arena, size_t offset)
{
	return arena->pages[offset / SCAP_ARENA_PAGE].piece_size;
}

size_t scap_pool_size(size_t region_size)
{
	return region_size / SCAP_ARENA_PAGE * SCAP_ARENA_PAGE +
	       scap_arena_bookkeeping_size(region_size);
}

void scap_pool_init(struct scap_pool *pool, void *zeroed, size_t region_size)
{
	pool->memory = zeroed;
	scap_arena_init(&pool->arena,
			pool->memory + region_size / SCAP_ARENA_PAGE * SCAP_ARENA_PAGE,
			region_size);
}
