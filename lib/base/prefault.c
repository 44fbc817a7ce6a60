/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/base/prefault.h"

#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "lib/base/system.h"

#define HUGE_PAGE ((uintptr_t)2 << 20)
#define CODE_INTERVAL_MS 2000

void scap_prefaulter_init(struct scap_prefaulter *prefaulter)
{
	*prefaulter = (struct scap_prefaulter){ 0 };
	sem_init(&prefaulter->work, 0, 0);
}

void scap_prefaulter_add(struct scap_prefaulter *prefaulter, struct scap_prefault_region *region)
{
	region->next = prefaulter->regions;
	prefaulter->regions = region;
}

/* Returns how far the region reaches to the first boundary of a huge page past so many bytes. */
static size_t next_boundary(const struct scap_prefault_region *region, size_t bytes)
{
	uintptr_t edge = (uintptr_t)region->start + (region->grows_down ? region->size : 0);
	size_t past = (region->grows_down ? bytes - edge : bytes + edge) % HUGE_PAGE;

	return SCAP_MIN(bytes - past + HUGE_PAGE, region->size);
}

/* Takes one page, so that no region waits for all of another. Returns false if none is wanted. */
static bool advance(struct scap_prefault_region *region)
{
	size_t ready = next_boundary(region, region->ready), len = ready - region->ready;
	uint8_t *start =
		region->start + (region->grows_down ? region->size - ready : region->ready);
	size_t past_page = (uintptr_t)start % (uintptr_t)getpagesize();

	if (region->ready >= region->wanted)
		return false;
	scap_memory_populate(start - past_page, len + past_page);
	region->ready = ready;
	return true;
}

static int map_code(struct dl_phdr_info *library, size_t size, void *unused)
{
	uintptr_t page = (uintptr_t)getpagesize();

	(void)size;
	(void)unused;
	if (!strstr(library->dlpi_name, "/libstreamcap.so") &&
	    !strstr(library->dlpi_name, "/libhs.so") && !strstr(library->dlpi_name, "/libc.so"))
		return 0;
	for (int i = 0; i < library->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &library->dlpi_phdr[i];
		uintptr_t start = library->dlpi_addr + segment->p_vaddr;

		if (segment->p_type != PT_LOAD)
			continue;
		/* NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives only integers. */
		madvise((void *)(start - start % page), segment->p_filesz + start % page,
			MADV_POPULATE_READ);
	}
	return 0;
}

static void *run(void *argument)
{
	struct scap_prefaulter *prefaulter = argument;
	uint32_t mapped_ms = scap_clock_ms() - CODE_INTERVAL_MS;

	while (!prefaulter->stops) {
		bool has_advanced = false;

		for (struct scap_prefault_region *region = prefaulter->regions; region;
		     region = region->next)
			has_advanced |= advance(region);
		if (has_advanced)
			continue;
		if (scap_clock_ms() - mapped_ms >= CODE_INTERVAL_MS) {
			dl_iterate_phdr(map_code, NULL);
			mapped_ms = scap_clock_ms();
		}
		scap_semaphore_wait(&prefaulter->work, CODE_INTERVAL_MS);
	}
	return NULL;
}

bool scap_prefaulter_start(struct scap_prefaulter *prefaulter, struct scap_error *error)
{
	prefaulter->runs =
		scap_thread_start(&prefaulter->thread, "scap-prefault", run, prefaulter, error);
	return prefaulter->runs;
}

void scap_prefaulter_destroy(struct scap_prefaulter *prefaulter)
{
	prefaulter->stops = true;
	sem_post(&prefaulter->work);
	if (prefaulter->runs)
		pthread_join(prefaulter->thread, NULL);
	sem_destroy(&prefaulter->work);
}

void scap_prefaulter_ask(struct scap_prefaulter *prefaulter, struct scap_prefault_region *region,
			 size_t bytes)
{
	if (SCAP_MIN(bytes, region->size) <= region->wanted)
		return;
	region->wanted = next_boundary(region, bytes);
	sem_post(&prefaulter->work);
}
