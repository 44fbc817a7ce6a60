/* SPDX-License-Identifier: GPL-2.0-only */
/* The doctor's look at the disks of the spool and the archive: their space and their speed. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "lib/archive/archive.h"
#include "lib/base/log_file.h"
#include "lib/base/system.h"
#include "lib/spool/place.h"
#include "tools/doctor/doctor.h"

#define BLOCK ((size_t)1 << 20)
#define MOST_BLOCKS 128
#define MOST_TEST_MS 2000

/* With spool-size=auto, less than this leaves a spool no larger than the usual memory. */
#define AUTO_NEEDS ((uint64_t)512 << 20)

/* Slower than this is of little use on any link. */
#define LEAST_MBPS 400

struct disk_use {
	const char *topic; /* with which the names of its options begin */
	const char *directory;
	bool is_named, is_sized; /* by those options */
	uint64_t needs;		 /* free bytes */
	const char *if_slow;
};

static void hint_at_other_disk(const struct disk_use *use, const char *disk)
{
	doctor_hint("set %s-dir to a directory on %s; \"df -hT\" lists the disks", use->topic,
		    disk);
}

/* It has no name from the start, or at once, so nothing is left behind. */
static int open_scratch(const char *directory)
{
	char path[PATH_MAX + 32];
	int fd = open(directory, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);

	if (fd >= 0 || errno != EOPNOTSUPP)
		return fd;
	snprintf(path, sizeof(path), "%s/.scapctl-XXXXXX", directory);
	fd = mkstemp(path);
	if (fd >= 0)
		unlink(path);
	return fd;
}

static void check_speed(struct doctor *doctor, const struct disk_use *use, int fd,
			uint64_t free_bytes)
{
	static _Alignas(SCAP_SPOOL_PAGE) uint8_t block[BLOCK];
	uint64_t most = SCAP_MIN(MOST_BLOCKS, free_bytes / 8 / BLOCK), blocks = 0, began_ns, mbps;
	bool ok = getrandom(block, BLOCK, 0) > 0; /* or a disk that compresses would shine */

	if (!most)
		return;
	/* As the spool does. Where the file system refuses, the sync below still finds the disk. */
	scap_file_try_direct_io(fd);
	began_ns = scap_clock_ns(CLOCK_MONOTONIC);
	for (; ok && blocks < most &&
	       scap_clock_ns(CLOCK_MONOTONIC) - began_ns < MOST_TEST_MS * SCAP_NS_PER_MS;
	     blocks++)
		ok = write(fd, block, BLOCK) == (ssize_t)BLOCK;
	if (!ok || fdatasync(fd) != 0) {
		doctor_find(doctor, FINDING_FAILURE, use->topic, "a test write failed: %m");
		hint_at_other_disk(use, "a disk that works");
		return;
	}
	mbps = blocks * BLOCK * 8000 / (scap_clock_ns(CLOCK_MONOTONIC) - began_ns + 1);
	if (mbps >= SCAP_MAX(doctor->link_mbps, LEAST_MBPS)) {
		doctor_find(doctor, FINDING_OK, use->topic, "its disk writes %llu Mbit/s",
			    (unsigned long long)mbps);
		return;
	}
	doctor_find(doctor, FINDING_NOTE, use->topic, "its disk writes %llu Mbit/s; %s",
		    (unsigned long long)mbps, use->if_slow);
	hint_at_other_disk(use, "a faster disk");
}

static void check_disk(struct doctor *doctor, const struct disk_use *use, int fd)
{
	const char *directory = use->directory;
	struct statfs disk = { 0 };
	uint64_t free_bytes;

	fstatfs(fd, &disk);
	free_bytes = (uint64_t)disk.f_bavail * (uint64_t)disk.f_frsize;
	if (free_bytes < use->needs) {
		doctor_find(doctor, FINDING_WARNING, use->topic, "%s has only %s free", directory,
			    ctl_size(free_bytes).text);
		if (use->is_sized)
			doctor_hint("lower %s-size", use->topic);
		hint_at_other_disk(use, "a larger disk");
	} else {
		doctor_find(doctor, FINDING_OK, use->topic, "%s has %s free", directory,
			    ctl_size(free_bytes).text);
	}
	if (disk.f_type == TMPFS_MAGIC || disk.f_type == RAMFS_MAGIC) {
		doctor_find(doctor, FINDING_WARNING, use->topic, "%s is in memory, not on a disk",
			    directory);
		hint_at_other_disk(use, "a disk");
	} else {
		check_speed(doctor, use, fd, free_bytes);
	}
}

/* As the engine would create it: a named one only if its parent is there. */
static int open_where_it_would_be(const char *directory, bool named)
{
	char path[PATH_MAX], *parent = path;
	int fd = open_scratch(directory);

	snprintf(path, sizeof(path), "%s", directory);
	for (int up = 0; fd < 0 && errno == ENOENT && up < (named ? 1 : 4); up++) {
		parent = dirname(parent);
		fd = open_scratch(parent);
	}
	return fd;
}

static void check_use(struct doctor *doctor, const struct disk_use *use)
{
	int fd = open_where_it_would_be(use->directory, use->is_named), cause = errno;

	if (fd >= 0) {
		check_disk(doctor, use, fd);
		close(fd);
		return;
	}
	doctor_find(doctor, use->is_named || use->is_sized ? FINDING_FAILURE : FINDING_WARNING,
		    use->topic, "cannot write in %s: %s", use->directory, strerror(cause));
	/* One that exists may be others' too, and is not to be taken from them. */
	if ((cause == ENOENT || cause == EACCES) && access(use->directory, F_OK) != 0 &&
	    errno == ENOENT)
		doctor_fix("install -d -m 700 -o %u -- %s", (unsigned int)geteuid(),
			   doctor_quote(use->directory).text);
	else
		doctor_hint("set %s-dir to a directory of this user's own", use->topic);
}

void doctor_check_spool(struct doctor *doctor)
{
	const struct scap_options *options = &doctor->options;
	bool is_sized = options->spool_size != SCAP_SPOOL_AUTO_SIZE;
	char directory[PATH_MAX];
	const struct disk_use use = {
		.topic = "spool",
		.directory = directory,
		.is_named = options->spool_dir,
		.is_sized = is_sized,
		.needs = is_sized ? options->spool_size : AUTO_NEEDS,
		.if_slow = "a burst that outruns the engine by more is not paged whole",
	};
	struct scap_error error;

	if (!options->spool_size) {
		doctor_find(doctor, FINDING_OK, use.topic, "paging is off");
	} else if (scap_spool_name_directory(options->spool_dir, directory, sizeof(directory),
					     &error)) {
		check_use(doctor, &use);
	} else {
		doctor_find(doctor, FINDING_FAILURE, use.topic, "%s", error.text);
		hint_at_other_disk(&use, "a disk with room");
	}
}

static uint64_t bytes_held_in(const char *path)
{
	DIR *directory = opendir(path);
	struct dirent *entry;
	struct stat status;
	uint64_t bytes = 0;

	if (!directory)
		return 0;
	while ((entry = readdir(directory)))
		if (fstatat(dirfd(directory), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
		    S_ISREG(status.st_mode))
			bytes += (uint64_t)status.st_size;
	closedir(directory);
	return bytes;
}

void doctor_check_archive(struct doctor *doctor)
{
	const struct scap_options *options = &doctor->options;
	struct disk_use use = {
		.topic = "archive",
		.directory = options->archive_dir,
		.is_named = true,
		.is_sized = options->archive_size,
		.needs = options->archive_size ?: SCAP_ARCHIVE_LEAST_SIZE,
		.if_slow = "of faster traffic, tails are not archived",
	};
	uint64_t held;

	if (!use.directory)
		return;
	held = bytes_held_in(use.directory);
	use.needs -= SCAP_MIN(use.needs, held);
	check_use(doctor, &use);
}
