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

struct scap_excess {
	struct scap_deletion_audience audience;
	int fd, deletions_fd;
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

/* 0 for a file that is not this sensor's to delete, such as one that has a second name. */
static uint64_t space_of(const struct scap_leftovers *leftovers, const char *name)
{
	size_t len = strlen(leftovers->stem);
	struct stat status;

	if (strncmp(name, leftovers->stem, len) != 0 || name[len] != '.' ||
	    strcmp(strchrnul(name + len + 1, '.'), SCAP_SPOOL_LEFT_SUFFIX) != 0 ||
	    fstatat(leftovers->directory_fd, name, &status, AT_SYMLINK_NOFOLLOW) != 0 ||
	    !S_ISREG(status.st_mode) || status.st_uid != geteuid() || status.st_nlink != 1)
		return 0;
	return (uint64_t)status.st_blocks * 512;
}

static int is_left(const struct dirent *entry)
{
	return strstr(entry->d_name, SCAP_SPOOL_LEFT_SUFFIX) != NULL;
}

/* Without the suffix, so that TIME-2 comes between TIME and TIME-10. */
static int newest_first(const struct dirent **a, const struct dirent **b)
{
	char first[NAME_MAX + 1], second[NAME_MAX + 1];

	*strstr(strcpy(first, (*a)->d_name), SCAP_SPOOL_LEFT_SUFFIX) = '\0';
	*strstr(strcpy(second, (*b)->d_name), SCAP_SPOOL_LEFT_SUFFIX) = '\0';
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

static struct scap_excess *find_excess(const struct scap_leftovers *leftovers, const char *name,
				       uint64_t space, uint64_t over)
{
	const int flags = O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;
	struct scap_excess *excess = calloc(1, sizeof(*excess));
	struct stat status;

	if (!excess)
		return NULL;
	excess->audience = leftovers->audience;
	snprintf(excess->path, sizeof(excess->path), "%s/%s", leftovers->directory, name);
	excess->fd = openat(leftovers->directory_fd, name, O_RDWR | flags);
	excess->deletions_fd = openat(leftovers->directory_fd, SCAP_SPOOL_DELETIONS,
				      O_WRONLY | O_APPEND | O_CREAT | flags, 0600);
	if (excess->fd < 0 || fstat(excess->fd, &status) != 0) {
		scap_excess_keep(excess);
		return NULL;
	}
	excess->changed = status.st_ctim;
	choose_blocks(excess, space, over);
	return excess;
}

/* Before the deed, and synced, so that no crash can make it a silent one. */
static void announce(const struct scap_excess *excess)
{
	const struct scap_deletion_audience *audience = &excess->audience;
	char now[SCAP_TIME_TEXT_SIZE], start[SCAP_TIME_TEXT_SIZE], end[SCAP_TIME_TEXT_SIZE];
	struct scap_error what;

	scap_clock_text(now, scap_clock_ns(CLOCK_REALTIME));
	scap_clock_text(start, excess->packets.start_ns);
	scap_clock_text(end, excess->packets.end_ns);
	if (excess->packets.packets)
		scap_fail(&what, "deleted %" PRIu64 " uninspected packets of %s to %s, %s %s",
			  excess->packets.packets, start, end,
			  excess->from ? "the end of" : "all of", excess->path);
	else
		scap_fail(&what, "deleted %" PRIu64 " bytes that could not be read, all of %s",
			  excess->bytes, excess->path);
	scap_log(audience->log, SCAP_LOG_WARNING, "to make room for paging, %s", what.text);
	if (dprintf(excess->deletions_fd, "%s %s\n", now, what.text) < 0 ||
	    fdatasync(excess->deletions_fd) != 0)
		scap_log(audience->log, SCAP_LOG_WARNING,
			 "cannot note that in the spool's " SCAP_SPOOL_DELETIONS);
	if (audience->record)
		audience->record(audience->context, &excess->packets);
}

/* Returns the space that the file will still take. */
static uint64_t cut_down(const struct scap_leftovers *leftovers, const char *name, uint64_t space,
			 uint64_t room, struct scap_excess **later)
{
	struct scap_excess *excess = find_excess(leftovers, name, space, space - room);
	bool deleted = false;

	if (excess && excess->from) {
		*later = excess;
		return space - excess->bytes;
	}
	if (excess && faccessat(leftovers->directory_fd, ".", W_OK, AT_EACCESS) == 0) {
		announce(excess);
		deleted = unlinkat(leftovers->directory_fd, name, 0) == 0;
	}
	if (!deleted)
		scap_log(leftovers->audience.log, SCAP_LOG_WARNING, "cannot delete %s/%s: %m",
			 leftovers->directory, name);
	scap_excess_keep(excess);
	return deleted ? 0 : space;
}

uint64_t scap_leftovers_limit(const struct scap_leftovers *leftovers, uint64_t share,
			      struct scap_excess **excess)
{
	struct dirent **entries = NULL;
	int count = scandirat(leftovers->directory_fd, ".", &entries, is_left, newest_first);
	uint64_t room = share, kept = 0;

	*excess = NULL;
	for (int i = 0; i < count; i++) {
		const char *name = entries[i]->d_name;
		uint64_t space = space_of(leftovers, name);

		kept += space <= room ? space : cut_down(leftovers, name, space, room, excess);
		room -= SCAP_MIN(room, space);
		free(entries[i]);
	}
	free(entries);
	return kept;
}

uint64_t scap_excess_bytes(const struct scap_excess *excess)
{
	return excess->bytes;
}

bool scap_excess_is_untouched(const struct scap_excess *excess)
{
	struct stat status;

	return fstat(excess->fd, &status) == 0 && status.st_nlink == 1 &&
	       status.st_ctim.tv_sec == excess->changed.tv_sec &&
	       status.st_ctim.tv_nsec == excess->changed.tv_nsec;
}

void scap_excess_delete(struct scap_excess *excess)
{
	announce(excess);
	if (ftruncate(excess->fd, (off_t)excess->from) != 0)
		scap_log(excess->audience.log, SCAP_LOG_WARNING, "cannot shorten %s: %m",
			 excess->path);
	scap_excess_keep(excess);
}

void scap_excess_keep(struct scap_excess *excess)
{
	if (!excess)
		return;
	if (excess->fd >= 0)
		close(excess->fd);
	if (excess->deletions_fd >= 0)
		close(excess->deletions_fd);
	free(excess);
}
