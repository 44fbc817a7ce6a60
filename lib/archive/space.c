/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/archive/space.h"

#include "lib/archive/marks.h"
#include "lib/base/system.h"

#define CLAIM_MS 1000

/* Ageing begins this many segments before the recorder would have to wait for it. */
#define SLACK_SEGMENTS 2

/* The engine's logs are often on the same disk, so this much of it is left free. */
#define DISK_PER_MARGIN 50
#define MOST_MARGIN ((uint64_t)256 << 20)

static uint64_t slack(const struct scap_archive_limits *limits)
{
	return SLACK_SEGMENTS * limits->segment_size + SCAP_ARCHIVE_MOST_FRAME;
}

uint64_t scap_archive_space_overhead(uint64_t size)
{
	struct scap_archive_limits limits = scap_archive_limits_for(size);

	return scap_archive_marks_space(size) + limits.reserve + slack(&limits);
}

void scap_archive_space_init(struct scap_archive_space *space,
			     const struct scap_archive_limits *limits)
{
	*space = (struct scap_archive_space){ .limits = *limits,
					      .marks = scap_archive_marks_space(limits->size),
					      .allowed = limits->size };
	pthread_mutex_init(&space->lock, NULL);
	pthread_cond_init(&space->has_changed, NULL);
}

void scap_archive_space_destroy(struct scap_archive_space *space)
{
	pthread_cond_destroy(&space->has_changed);
	pthread_mutex_destroy(&space->lock);
}

static uint64_t used(const struct scap_archive_space *space)
{
	return space->segments + space->index + space->marks;
}

static uint64_t needed(const struct scap_archive_space *space)
{
	uint64_t reserve =
		SCAP_MAX(space->limits.reserve, space->largest + SCAP_ARCHIVE_MOST_FRAME);

	return used(space) + SCAP_MAX(reserve, space->wanted);
}

static bool has_room(const struct scap_archive_space *space, uint64_t bytes)
{
	return needed(space) + bytes <= space->allowed + space->excess;
}

/* While an archive ages down to a lower size, the recorder gets half of what each step frees. */
static void review_excess(struct scap_archive_space *space)
{
	uint64_t wanted = needed(space) + slack(&space->limits);
	uint64_t over = wanted - SCAP_MIN(wanted, space->limits.size);

	if (space->is_reviewed)
		space->excess = SCAP_MIN(space->excess, over);
	else if (space->segments + space->index > space->limits.size)
		space->excess = over;
	space->is_reviewed = true;
}

bool scap_archive_space_claim(struct scap_archive_space *space, uint64_t bytes)
{
	bool granted;

	pthread_mutex_lock(&space->lock);
	while (!has_room(space, bytes) &&
	       scap_condition_wait(&space->has_changed, &space->lock, CLAIM_MS))
		continue;
	granted = has_room(space, bytes);
	space->segments += granted ? bytes : 0;
	pthread_mutex_unlock(&space->lock);
	return granted;
}

void scap_archive_space_add(struct scap_archive_space *space, int64_t bytes)
{
	pthread_mutex_lock(&space->lock);
	space->segments += (uint64_t)bytes;
	if (bytes < 0) {
		space->excess -= SCAP_MIN(space->excess, (uint64_t)-bytes / 2);
		pthread_cond_signal(&space->has_changed);
	}
	pthread_mutex_unlock(&space->lock);
}

void scap_archive_space_review(struct scap_archive_space *space, uint64_t index_size,
			       uint64_t largest, const struct scap_archive_directory *directory)
{
	uint64_t disk_size, free = scap_archive_directory_free(directory, &disk_size);
	uint64_t margin = SCAP_MIN(disk_size / DISK_PER_MARGIN, MOST_MARGIN), held, least, before;

	pthread_mutex_lock(&space->lock);
	before = space->allowed - needed(space);
	space->index = index_size;
	space->largest = largest;
	review_excess(space);
	held = space->segments + index_size;
	space->most_held = SCAP_MAX(space->most_held, held);
	/* Whatever else fills the disk may take a quarter of the archive, but not all of the past.
	 */
	least = space->most_held / 4 * 3 + scap_archive_space_overhead(space->limits.size);
	space->allowed = SCAP_MIN(space->limits.size,
				  SCAP_MAX(held + free - SCAP_MIN(held + free, margin), least));
	if (space->allowed - needed(space) != before)
		pthread_cond_signal(&space->has_changed);
	pthread_mutex_unlock(&space->lock);
}

bool scap_archive_space_set_aside(struct scap_archive_space *space, uint64_t bytes)
{
	bool is_free;

	pthread_mutex_lock(&space->lock);
	if (space->wanted > SCAP_MAX(bytes, space->limits.reserve))
		pthread_cond_signal(&space->has_changed);
	space->wanted = bytes;
	is_free = used(space) + bytes <= space->limits.size + space->excess;
	pthread_mutex_unlock(&space->lock);
	return is_free;
}

bool scap_archive_space_is_full(struct scap_archive_space *space, uint64_t *allowed)
{
	bool is_full;

	pthread_mutex_lock(&space->lock);
	is_full = needed(space) + slack(&space->limits) > space->allowed;
	*allowed = space->allowed;
	pthread_mutex_unlock(&space->lock);
	return is_full;
}

uint64_t scap_archive_space_held(struct scap_archive_space *space)
{
	uint64_t held;

	pthread_mutex_lock(&space->lock);
	held = space->segments + space->index;
	pthread_mutex_unlock(&space->lock);
	return held;
}
