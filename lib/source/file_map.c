/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/source/file_map.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/system.h"
#include "lib/source/file_guard.h"
#include "lib/source/pcap_records.h"
#include "lib/source/strays.h"

/* What every reader has passed is unmapped in steps of this size, to bound the page tables. */
#define STRETCH ((size_t)8 << 20)

/* The kernel maps this much around a fault. */
#define FAULT_AROUND ((size_t)64 << 10)

/* A stop takes every reader to the furthest, so none should lead the slowest by more than this. */
#define MOST_LEAD ((size_t)64 << 20)

/* A reader that stands still for this long may be in a callback that waits for another reader. */
#define STUCK_MS 1000

/* No file is mapped whose offsets need this bit. */
#define STOPPED (~(SIZE_MAX / 2))

struct reader {
	_Alignas(64) size_t at;
	atomic_size_t finished_to; /* SIZE_MAX once it has ended */
	size_t free_to;		   /* it need not look at the others before this offset */
	size_t mapped_to;
	size_t stretches_passed;
	uint64_t packets;
	struct scap_file_guard guard;
	bool is_guarded;
};

struct scap_file_map {
	struct scap_source source;
	int fd;
	char *path;
	struct scap_record_format format;
	struct scap_guarded mapping;
	/* The end of the furthest batch that was given out. STOPPED in it fixes it for good. */
	atomic_size_t furthest;
	atomic_uint *passed_by; /* how many readers, for each stretch */
	struct reader *readers;
};

static bool is_regular(const char *path)
{
	struct stat status;

	return strcmp(path, "-") != 0 && stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

struct scap_file_map *scap_file_map_open(const char *path)
{
	struct scap_file_map *map = is_regular(path) ? calloc(1, sizeof(*map)) : NULL;
	uint8_t header[SCAP_PCAP_HEADER_LEN];

	if (!map)
		return NULL;
	map->fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	map->path = strdup(path);
	if (map->path && pread(map->fd, header, sizeof(header), 0) == sizeof(header) &&
	    scap_record_format_read(&map->format, header, 0))
		return map;
	scap_file_map_close(map);
	return NULL;
}

void scap_file_map_close(struct scap_file_map *map)
{
	if (!map)
		return;
	if (map->mapping.bytes)
		munmap(map->mapping.bytes, map->mapping.len);
	if (map->fd >= 0)
		close(map->fd);
	free(map->readers);
	free(map->passed_by);
	free(map->path);
	free(map);
}

/* A prefetch of a page that is not mapped does nothing. */
static void map_ahead(const struct scap_file_map *map, struct reader *reader)
{
	size_t until = SCAP_MIN(reader->at + 2 * SCAP_FILE_MAP_READ_AHEAD, map->mapping.len);

	for (; reader->mapped_to < until; reader->mapped_to += FAULT_AROUND)
		(void)*(const volatile uint8_t *)(map->mapping.bytes + reader->mapped_to);
}

static void leave_behind(struct scap_file_map *map, struct reader *reader)
{
	for (; reader->stretches_passed < reader->at / STRETCH; reader->stretches_passed++)
		if (++map->passed_by[reader->stretches_passed] == map->source.ring_count)
			madvise(map->mapping.bytes + reader->stretches_passed * STRETCH, STRETCH,
				MADV_DONTNEED);
}

static bool is_stopped(const struct scap_file_map *map)
{
	return map->furthest & STOPPED;
}

static size_t slowest_offset(const struct scap_file_map *map)
{
	size_t slowest = SIZE_MAX;

	for (unsigned int i = 0; i < map->source.ring_count; i++)
		slowest = SCAP_MIN(slowest, map->readers[i].finished_to);
	return slowest;
}

static void keep_pace(const struct scap_file_map *map, struct reader *reader)
{
	size_t waited_at = SIZE_MAX;
	uint32_t since_ms = 0;

	atomic_store_explicit(&reader->finished_to, reader->at, memory_order_relaxed);
	while (reader->at >= reader->free_to && !is_stopped(map)) {
		size_t slowest = slowest_offset(map), lead = reader->at - slowest;

		if (slowest != waited_at)
			since_ms = scap_clock_ms();
		waited_at = slowest;
		if (lead < MOST_LEAD)
			reader->free_to = slowest + MOST_LEAD;
		else if (scap_clock_ms() - since_ms >= STUCK_MS)
			/* A doubled lead reaches any offset soon, yet a pause costs little. */
			reader->free_to = reader->at + lead;
		else
			nanosleep(&(struct timespec){ .tv_nsec = SCAP_NS_PER_MS }, NULL);
	}
}

/* All readers cut the file into the same batches, so a stop gives each batch to all or to none. */
static bool claim_batch(struct scap_file_map *map, size_t batch_end)
{
	size_t furthest = map->furthest;

	while (batch_end > (furthest & ~STOPPED)) {
		if (furthest & STOPPED)
			return false;
		if (atomic_compare_exchange_weak(&map->furthest, &furthest, batch_end))
			break;
	}
	return true;
}

/* The rest of a page that the file no longer fills reads as zeros, and raises no signal. */
static bool has_shrunk(const struct scap_file_map *map)
{
	struct stat status;

	return fstat(map->fd, &status) == 0 && (size_t)status.st_size < map->mapping.len;
}

static int end(const struct scap_file_map *map, const struct reader *reader, int count,
	       struct scap_error *error)
{
	const char *damage = count ? SCAP_RECORD_IMPOSSIBLE : SCAP_RECORD_UNFINISHED;

	if (has_shrunk(map))
		damage = "it shrank while it was read";
	else if (map->mapping.failed)
		damage = "a page of it cannot be read";
	else if (is_stopped(map) || reader->at == map->mapping.len)
		return SCAP_SOURCE_END;
	scap_fail(error, "%s is cut off or damaged after packet %llu: %s", map->path,
		  (unsigned long long)reader->packets, damage);
	return SCAP_SOURCE_FAILED;
}

static int map_read(struct scap_source *source, unsigned int ring, struct scap_frame *frames,
		    int max, int timeout_ms, struct scap_error *error)
{
	struct scap_file_map *map = (struct scap_file_map *)source;
	struct reader *reader = &map->readers[ring];
	int count;

	(void)timeout_ms;
	if (!reader->is_guarded)
		scap_file_guard_enter(&reader->guard, &map->mapping);
	reader->is_guarded = true;
	leave_behind(map, reader);
	keep_pace(map, reader);
	map_ahead(map, reader);
	count = scap_records_take(&map->format, map->mapping.bytes, &reader->at, map->mapping.len,
				  frames, max);
	if (count > 0 && !map->mapping.failed && claim_batch(map, reader->at)) {
		reader->packets += (uint64_t)count;
		return count;
	}
	scap_file_guard_leave(&reader->guard);
	reader->is_guarded = false;
	reader->finished_to = SIZE_MAX;
	return end(map, reader, count, error);
}

static bool map_start(struct scap_source *source, struct scap_error *error)
{
	(void)source;
	(void)error;
	return true;
}

static void map_interrupt(struct scap_source *source)
{
	((struct scap_file_map *)source)->furthest |= STOPPED;
}

static bool map_has_slack(const struct scap_source *source, unsigned int ring)
{
	(void)ring;
	(void)source;
	return true;
}

/* The map has it all. */
static void map_close(struct scap_source *source)
{
	(void)source;
}

static const struct scap_source_ops map_ops = {
	.start = map_start,
	.read = map_read,
	.interrupt = map_interrupt,
	.has_slack = map_has_slack,
	.close = map_close,
};

static bool map_file(struct scap_file_map *map)
{
	struct stat status;
	void *bytes;

	if (fstat(map->fd, &status) != 0 || status.st_size < SCAP_PCAP_HEADER_LEN ||
	    (uint64_t)status.st_size > SIZE_MAX / 2)
		return false;
	bytes = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, map->fd, 0);
	if (bytes == MAP_FAILED)
		return false;
	map->mapping.bytes = bytes;
	map->mapping.len = (size_t)status.st_size;
	map->mapping.page_size = (size_t)sysconf(_SC_PAGESIZE);
	map->passed_by = calloc(map->mapping.len / STRETCH + 1, sizeof(*map->passed_by));
	return map->passed_by != NULL;
}

struct scap_source *scap_file_map_walk(struct scap_file_map *map, const struct scap_source *usual,
				       unsigned int rings)
{
	struct scap_error why_not;

	map->readers = aligned_alloc(_Alignof(struct reader), rings * sizeof(*map->readers));
	if (!map->readers || !scap_file_guard_is_available() || !map_file(map))
		return NULL;
	for (unsigned int i = 0; i < rings; i++)
		map->readers[i] = (struct reader){ .at = SCAP_PCAP_HEADER_LEN };
	map->format.snaplen = (uint32_t)usual->snaplen;
	map->source = *usual;
	map->source.ops = &map_ops;
	map->source.ring_count = rings;
	return scap_strays_mark(&map->source, &why_not);
}
