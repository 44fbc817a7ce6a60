/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/spool/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/log_file.h"
#include "lib/base/system.h"

#define RETRY_MS 10000
#define NO_SLOT (~0U)

struct scap_spool {
	_Alignas(SCAP_SPOOL_PAGE) uint8_t header_page[SCAP_SPOOL_PAGE];
	uint8_t zero_page[SCAP_SPOOL_PAGE];
	struct scap_spool_place place;
	scap_log_fn *log;
	uint32_t block_size;
	uint32_t capacity;
	struct scap_spool_slot *slots;
	bool direct;

	atomic_uint used;
	atomic_uint failed_ms;
	atomic_bool failing, broken;
	atomic_int logged; /* the error that the log has been told of */

	pthread_mutex_t lock; /* guards the rest, the place's excess, and the file's length */
	uint32_t ever_used;
	uint32_t free;
};

static size_t slots_size(const struct scap_spool *spool)
{
	return spool->capacity * sizeof(*spool->slots);
}

struct scap_spool *scap_spool_create(const struct scap_spool_place *place,
				     const struct scap_spool_header *header, scap_log_fn *log,
				     struct scap_error *error)
{
	struct scap_spool *spool = scap_memory_reserve(sizeof(*spool));

	if (!spool) {
		scap_spool_place_close(place);
		scap_fail(error, "out of memory");
		return NULL;
	}
	spool->place = *place;
	spool->log = log;
	spool->block_size = header->block_size;
	spool->capacity = (uint32_t)((place->size - SCAP_SPOOL_PAGE) / header->block_size);
	spool->free = NO_SLOT;
	spool->direct = scap_file_try_direct_io(place->fd);
	pthread_mutex_init(&spool->lock, NULL);
	scap_spool_header_seal(memcpy(spool->header_page, header, sizeof(*header)));
	spool->slots = scap_memory_reserve(slots_size(spool));
	if (spool->slots)
		return spool;
	scap_fail(error, "cannot reserve memory: %m; lower spool-size");
	scap_spool_close(spool);
	return NULL;
}

void scap_spool_close(struct scap_spool *spool)
{
	if (!spool)
		return;
	scap_spool_shrink(spool);
	scap_spool_place_close(&spool->place);
	pthread_mutex_destroy(&spool->lock);
	scap_memory_release(spool->slots, slots_size(spool));
	scap_memory_release(spool, sizeof(*spool));
}

struct scap_spool_state scap_spool_state(struct scap_spool *spool)
{
	uint64_t used = spool->used;

	if (spool->failing && scap_clock_ms() - spool->failed_ms >= RETRY_MS)
		spool->failing = false;
	return (struct scap_spool_state){ !spool->failing && !spool->broken,
					  (uint32_t)(used * 1000 / spool->capacity),
					  spool->capacity, used * spool->block_size };
}

uint32_t scap_spool_block_size(const struct scap_spool *spool)
{
	return spool->block_size;
}

struct scap_spool_slot *scap_spool_slot(const struct scap_spool *spool, uint32_t slot)
{
	return &spool->slots[slot];
}

/* Where there is no direct I/O, the page cache must still not grow with the spool. */
static void uncache(const struct scap_spool *spool, off_t at, size_t len)
{
	if (!spool->direct)
		posix_fadvise(spool->place.fd, at, (off_t)len, POSIX_FADV_DONTNEED);
}

static bool put(const struct scap_spool *spool, const void *bytes, size_t len, uint64_t offset)
{
	for (size_t done = 0; done < len;) {
		ssize_t written = pwrite(spool->place.fd, (const uint8_t *)bytes + done, len - done,
					 (off_t)(offset + done));

		if (written <= 0)
			return false;
		done += (size_t)written;
	}
	if (!spool->direct &&
	    sync_file_range(spool->place.fd, (off_t)offset, (off_t)len,
			    SYNC_FILE_RANGE_WRITE_AND_WAIT) != 0 &&
	    errno != EINVAL)
		return false;
	uncache(spool, (off_t)offset, len);
	return true;
}

/* Whoever has deleted the file wants its space, and no crash would leave it to be found. */
static bool is_still_there(const struct scap_spool *spool)
{
	struct stat status;

	if (fstat(spool->place.fd, &status) != 0)
		return false;
	errno = ENOENT;
	return status.st_nlink > 0;
}

static bool fail_to_write(struct scap_spool *spool)
{
	int cause = errno;

	spool->failed_ms = scap_clock_ms();
	spool->failing = true;
	if (atomic_exchange(&spool->logged, cause) != cause)
		scap_log(spool->log, SCAP_LOG_WARNING,
			 "cannot write spool %s: %s; shedding instead of paging", spool->place.path,
			 cause == ENOENT ? "it has been deleted" : strerror(cause));
	return false;
}

/* Earlier runs' files yield only what the slots that have been used leave no room for. */
static void make_room(struct scap_spool *spool)
{
	scap_excess_trim(&spool->place.excess,
			 spool->place.size -
				 scap_spool_offset(spool->block_size, spool->ever_used));
}

static uint32_t take_slot(struct scap_spool *spool)
{
	uint32_t slot = NO_SLOT;

	pthread_mutex_lock(&spool->lock);
	if (spool->free != NO_SLOT) {
		slot = spool->free;
		spool->free = spool->slots[slot].next;
	} else if (!spool->ever_used && !put(spool, spool->header_page, SCAP_SPOOL_PAGE, 0)) {
		fail_to_write(spool);
	} else if (spool->ever_used < spool->capacity) {
		slot = spool->ever_used++;
		make_room(spool);
	}
	spool->used += slot != NO_SLOT;
	pthread_mutex_unlock(&spool->lock);
	return slot;
}

void scap_spool_free(struct scap_spool *spool, uint32_t slot)
{
	/* If this fails, an export has one block too many, which is the lesser evil. */
	put(spool, spool->zero_page, SCAP_SPOOL_PAGE, scap_spool_offset(spool->block_size, slot));
	pthread_mutex_lock(&spool->lock);
	spool->slots[slot].next = spool->free;
	spool->free = slot;
	spool->used--;
	pthread_mutex_unlock(&spool->lock);
}

bool scap_spool_write(struct scap_spool *spool, struct scap_spool_block *block, uint32_t *slot)
{
	uint32_t len = scap_spool_block_seal(block);

	if (!is_still_there(spool))
		return fail_to_write(spool);
	*slot = take_slot(spool);
	if (*slot == NO_SLOT)
		return false;
	spool->slots[*slot] = (struct scap_spool_slot){ .len = len, .block = *block };
	if (put(spool, block, len, scap_spool_offset(spool->block_size, *slot)))
		return true;
	fail_to_write(spool);
	scap_spool_free(spool, *slot);
	return false;
}

bool scap_spool_read(struct scap_spool *spool, uint32_t slot, struct scap_spool_block *block)
{
	const struct scap_spool_slot *expected = &spool->slots[slot];
	off_t at = (off_t)scap_spool_offset(spool->block_size, slot);
	ssize_t len = pread(spool->place.fd, block, expected->len, at);
	int cause = errno;

	uncache(spool, at, expected->len);
	if (len > 0 && scap_spool_block_check(block, (size_t)len) &&
	    block->checksum == expected->block.checksum)
		return true;
	if (!atomic_exchange(&spool->broken, true))
		scap_log(
			spool->log, SCAP_LOG_WARNING,
			"cannot read spool %s back: %s; giving up what it holds, and paging no more",
			spool->place.path,
			len < 0 ? strerror(cause) : "a block is damaged or missing");
	return false;
}

void scap_spool_shrink(struct scap_spool *spool)
{
	pthread_mutex_lock(&spool->lock);
	scap_excess_trim(&spool->place.excess, UINT64_MAX);
	if (!spool->used && spool->ever_used && ftruncate(spool->place.fd, 0) == 0) {
		spool->ever_used = 0;
		spool->free = NO_SLOT;
	}
	pthread_mutex_unlock(&spool->lock);
}
