/* SPDX-License-Identifier: GPL-2.0-only */
/* The doctor's look at the spool's disk: its space and its speed. */
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/vfs.h>
#include <unistd.h>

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

#define OTHER_DISK "set spool-dir to a directory on %s; \"df -hT\" lists the disks"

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

static void check_speed(struct doctor *doctor, int fd, uint64_t free_bytes)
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
		doctor_find(doctor, FINDING_FAILURE, "spool", "a test write failed: %m");
		doctor_hint(OTHER_DISK, "a disk that works");
		return;
	}
	mbps = blocks * BLOCK * 8000 / (scap_clock_ns(CLOCK_MONOTONIC) - began_ns + 1);
	if (mbps >= SCAP_MAX(doctor->link_mbps, LEAST_MBPS)) {
		doctor_find(doctor, FINDING_OK, "spool", "its disk writes %llu Mbit/s",
			    (unsigned long long)mbps);
		return;
	}
	doctor_find(doctor, FINDING_NOTE, "spool",
		    "its disk writes %llu Mbit/s; a burst that outruns the engine by more is not "
		    "paged whole",
		    (unsigned long long)mbps);
	doctor_hint(OTHER_DISK, "a faster disk");
}

static void check_disk(struct doctor *doctor, int fd, const char *directory)
{
	uint64_t size = doctor->options.spool_size, free_bytes;
	bool automatic = size == SCAP_SPOOL_AUTO_SIZE;
	struct statfs disk = { 0 };

	fstatfs(fd, &disk);
	free_bytes = (uint64_t)disk.f_bavail * (uint64_t)disk.f_frsize;
	if (free_bytes < (automatic ? AUTO_NEEDS : size)) {
		doctor_find(doctor, FINDING_WARNING, "spool", "%s has only %s free", directory,
			    ctl_size(free_bytes).text);
		doctor_hint("%s" OTHER_DISK, automatic ? "" : "lower spool-size, or ",
			    "a larger disk");
	} else {
		doctor_find(doctor, FINDING_OK, "spool", "%s has %s free", directory,
			    ctl_size(free_bytes).text);
	}
	if (disk.f_type == TMPFS_MAGIC || disk.f_type == RAMFS_MAGIC) {
		doctor_find(doctor, FINDING_WARNING, "spool", "%s is in memory, not on a disk",
			    directory);
		doctor_hint(OTHER_DISK, "a disk");
	} else {
		check_speed(doctor, fd, free_bytes);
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

void doctor_check_spool(struct doctor *doctor)
{
	const struct scap_options *options = &doctor->options;
	bool asked_for = options->spool_dir || options->spool_size != SCAP_SPOOL_AUTO_SIZE;
	char directory[PATH_MAX];
	struct scap_error error;
	int fd;

	if (!options->spool_size) {
		doctor_find(doctor, FINDING_OK, "spool", "paging is off");
		return;
	}
	if (!scap_spool_name_directory(options->spool_dir, directory, sizeof(directory), &error)) {
		doctor_find(doctor, FINDING_FAILURE, "spool", "%s", error.text);
		doctor_hint(OTHER_DISK, "a disk with room");
		return;
	}
	fd = open_where_it_would_be(directory, options->spool_dir);
	if (fd < 0) {
		/* One that exists may be others' too, and is not to be taken from them. */
		int cause = errno;
		bool can_be_made = (cause == ENOENT || cause == EACCES) &&
				   access(directory, F_OK) != 0 && errno == ENOENT;

		doctor_find(doctor, asked_for ? FINDING_FAILURE : FINDING_WARNING, "spool",
			    "cannot write in %s: %s", directory, strerror(cause));
		if (can_be_made)
			doctor_fix("install -d -m 700 -o %u -- %s", (unsigned int)geteuid(),
				   doctor_quote(directory).text);
		else
			doctor_hint("set spool-dir to a directory of this user's own");
		return;
	}
	check_disk(doctor, fd, directory);
	close(fd);
}
