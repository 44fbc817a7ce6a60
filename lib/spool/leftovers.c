/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/spool/leftovers.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/system.h"
#include "lib/spool/survey.h"

/* Each takes a descriptor. Any older ones are deleted at the start. */
#define MOST_EXCESS_FILES 64

/* A file from some offset to its end. */
struct scap_excess {
	struct scap_excess *newer;
	struct scap_deletion_audience audience;
	int fd;
	struct timespec changed; /* a rename changes it too */
	uint64_t from, bytes;
	struct scap_span packets;
	char path[PATH_MAX];
};

static bool read_block(int fd, const struct scap_spool_header *header, uint64_t slot,
		       struct scap_spool_block *block)
{
	off_t at = (off_t)scap_spool_offset(header->block_size, slot);

	return pread(fd, block, sizeof(*block), at) == sizeof(*block) &&
	       block->magic == SCAP_SPOOL_BLOCK_MAGIC;
}

void scap_leftover_compact(int fd, const struct scap_spool_header *header, uint64_t slots)
{
	for (uint64_t slot = 0; slot < slots; slot++) {
		off_t at = (off_t)scap_spool_offset(header->block_size, slot);
		struct scap_spool_block block;

		/* Only zeros show that it was read back. A damaged block may yet be of use. */
		if (pread(fd, &block, sizeof(block), at) == sizeof(block) && !block.magic &&
		    !block.checksum)
			fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, at,
				  header->block_size);
	}
}

/* A file that has a second name or another owner is not this sensor's to count or to delete. */
static bool is_ours(const struct scap_leftovers *leftovers, const char *name, struct stat *status)
{
	size_t len = strlen(leftovers->stem);

	return strncmp(name, leftovers->stem, len) == 0 && name[len] == '.' &&
	       strcmp(strchrnul(name + len + 1, '.'), SCAP_SPOOL_LEFT_SUFFIX) == 0 &&
	       fstatat(leftovers->directory_fd, name, status, AT_SYMLINK_NOFOLLOW) == 0 &&
	       S_ISREG(status->st_mode) && status->st_uid == geteuid() && status->st_nlink == 1;
}

static uint64_t space_of(const struct scap_leftovers *leftovers, const char *name)
{
	struct stat status;

	return is_ours(leftovers, name, &status) ? (uint64_t)status.st_blocks * 512 : 0;
}

/* The run that emptied it may have had no right to remove its name. */
static void remove_if_emptied(const struct scap_leftovers *leftovers, const char *name)
{
	struct stat status;

	if (is_ours(leftovers, name, &status) && !status.st_size)
		unlinkat(leftovers->directory_fd, name, 0);
}

static int is_left(const struct dirent *entry)
{
	return strstr(entry->d_name, SCAP_SPOOL_LEFT_SUFFIX) != NULL;
}

static void drop_suffix(char stem[NAME_MAX + 1], const char *name)
{
	snprintf(stem, NAME_MAX + 1, "%.*s", (int)(strstr(name, SCAP_SPOOL_LEFT_SUFFIX) - name),
		 name);
}

/* Without the suffix, so that TIME-2 comes between TIME and TIME-10. */
static int newest_first(const struct dirent **a, const struct dirent **b)
{
	char first[NAME_MAX + 1], second[NAME_MAX + 1];

	drop_suffix(first, (*a)->d_name);
	drop_suffix(second, (*b)->d_name);
	return strverscmp(second, first);
}

uint64_t scap_leftovers_measure(const struct scap_leftovers *leftovers)
{
	struct dirent **entries = NULL;
	int count = scandirat(leftovers->directory_fd, ".", &entries, is_left, NULL);
	uint64_t bytes = 0;

	for (int i = 0; i < count; i++) {
		bytes += space_of(leftovers, entries[i]->d_name);
		free(entries[i]);
	}
	free(entries);
	return bytes;
}

/* Takes blocks from the file's end until they are worth this much, or else takes the whole. */
static void choose_blocks(struct scap_excess *excess, uint64_t space, uint64_t over)
{
	struct scap_spool_survey survey;
	struct scap_error unreadable;
	uint64_t slot, chosen = 0;

	excess->bytes = space;
	if (!scap_spool_survey(excess->fd, excess->path, &survey, &unreadable))
		return;
	for (slot = survey.slots; slot && chosen < over;) {
		struct scap_spool_block block;

		if (!read_block(excess->fd, &survey.header, --slot, &block))
			continue;
		chosen += SCAP_MIN(block.used, survey.header.block_size);
		scap_span_add(&excess->packets, block.packets, block.start_ns, block.end_ns);
	}
	if (excess->packets.packets == survey.packets.packets)
		return;
	excess->from = scap_spool_offset(survey.header.block_size, slot);
	excess->bytes = SCAP_MIN(chosen, space);
}

static void pop(struct scap_excess **list)
{
	struct scap_excess *oldest = *list;

	*list = oldest->newer;
	close(oldest->fd);
	free(oldest);
}

static bool push(struct scap_excess **list, const struct scap_leftovers *leftovers,
		 const char *name, uint64_t space, uint64_t over)
{
	int fd =
		openat(leftovers->directory_fd, name, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	struct stat status;
	struct scap_excess *excess =
		fd >= 0 && fstat(fd, &status) == 0 ? malloc(sizeof(*excess)) : NULL;

	if (!excess) {
		scap_log(leftovers->audience.log, SCAP_LOG_WARNING,
			 "%s/%s cannot make room for paging: %m", leftovers->directory, name);
		if (fd >= 0)
			close(fd);
		return false;
	}
	*excess = (struct scap_excess){
		.newer = *list, .audience = leftovers->audience, .fd = fd, .changed = status.st_ctim
	};
	snprintf(excess->path, sizeof(excess->path), "%s/%s", leftovers->directory, name);
	choose_blocks(excess, space, over);
	*list = excess;
	return true;
}

static void announce(const struct scap_excess *excess)
{
	const struct scap_deletion_audience *audience = &excess->audience;
	char start[SCAP_TIME_TEXT_SIZE], end[SCAP_TIME_TEXT_SIZE];

	if (!excess->packets.packets) {
		scap_log(audience->log, SCAP_LOG_WARNING,
			 "to make room for paging, deleted %" PRIu64
			 " bytes that could not be read, all of %s",
			 excess->bytes, excess->path);
		return;
	}
	scap_clock_text(start, excess->packets.start_ns);
	scap_clock_text(end, excess->packets.end_ns);
	scap_log(audience->log, SCAP_LOG_WARNING,
		 "to make room for paging, deleted %" PRIu64
		 " uninspected packets of %s to %s, %s %s",
		 excess->packets.packets, start, end, excess->from ? "the end of" : "all of",
		 excess->path);
	if (audience->record)
		audience->record(audience->context, &excess->packets);
}

/* It is announced first, so that no crash can make it a silent deletion. */
static void delete_oldest(struct scap_excess **list)
{
	const struct scap_excess *oldest = *list;

	announce(oldest);
	if (ftruncate(oldest->fd, (off_t)oldest->from) != 0)
		scap_log(oldest->audience.log, SCAP_LOG_WARNING, "cannot shorten %s: %m",
			 oldest->path);
	pop(list);
}

uint64_t scap_leftovers_divide(const struct scap_leftovers *leftovers, uint64_t share,
			       struct scap_excess **excess)
{
	struct dirent **entries = NULL;
	int count = scandirat(leftovers->directory_fd, ".", &entries, is_left, newest_first);
	uint64_t room = share, kept = 0;
	int held = 0;

	*excess = NULL;
	for (int i = 0; i < count; i++) {
		const char *name = entries[i]->d_name;
		uint64_t space = space_of(leftovers, name);

		kept += space;
		if (space > room && push(excess, leftovers, name, space, space - room)) {
			kept -= (*excess)->bytes;
			if (++held > MOST_EXCESS_FILES)
				delete_oldest(excess);
		}
		room -= SCAP_MIN(room, space);
		remove_if_emptied(leftovers, name);
		free(entries[i]);
	}
	free(entries);
	return kept;
}

static bool is_untouched(const struct scap_excess *excess)
{
	struct stat status;

	return fstat(excess->fd, &status) == 0 && status.st_nlink == 1 &&
	       status.st_ctim.tv_sec == excess->changed.tv_sec &&
	       status.st_ctim.tv_nsec == excess->changed.tv_nsec;
}

void scap_excess_trim(struct scap_excess **excess, uint64_t room)
{
	uint64_t bytes = 0;

	/* A file that the operator has moved is theirs, and a deleted one must free its space. */
	for (struct scap_excess **link = excess; *link;)
		if (is_untouched(*link)) {
			bytes += (*link)->bytes;
			link = &(*link)->newer;
		} else {
			pop(link);
		}
	while (*excess && bytes > room) {
		bytes -= (*excess)->bytes;
		delete_oldest(excess);
	}
}

void scap_excess_free(struct scap_excess *excess)
{
	while (excess)
		pop(&excess);
}
