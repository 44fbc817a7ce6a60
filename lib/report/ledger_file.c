/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/report/ledger_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/log_file.h"

/* Non-blocking, or a pipe that nobody reads would hang the engine. */
#define FLAGS (O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NONBLOCK)
#define MODE 0640
#define OLD_SUFFIX ".old"

/* The descriptor is all that is needed later, so a chroot does not matter. */
static void open_directory(struct scap_ledger_file *file)
{
	char real[PATH_MAX], *slash;
	struct stat status;

	/* /dev/stdout may lead to a file, but not to one that is ours to rename. */
	if (fstat(file->fd, &status) != 0 || !S_ISREG(status.st_mode) ||
	    strncmp(file->path, "/dev/std", strlen("/dev/std")) == 0 ||
	    strstr(file->path, "/fd/") || !realpath(file->path, real))
		return;
	slash = strrchr(real, '/');
	snprintf(file->name, sizeof(file->name), "%s", slash + 1);
	slash[1] = '\0';
	file->directory_fd = open(real, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

bool scap_ledger_file_open(struct scap_ledger_file *file, const char *path, int flags,
			   uint64_t most_bytes, scap_log_fn *log, struct scap_error *error)
{
	bool is_new;

	*file = (struct scap_ledger_file){
		.path = path, .log = log, .most_bytes = most_bytes, .directory_fd = -1
	};
	file->fd = open(path, FLAGS | flags | O_EXCL, MODE);
	is_new = file->fd >= 0;
	if (!is_new)
		file->fd = open(path, FLAGS | flags, MODE);
	if (file->fd < 0)
		return scap_fail(error, "cannot open ledger %s: %m", path);
	open_directory(file);
	if (file->directory_fd < 0)
		return true;
	/* The name may have been given to another file since it was claimed. */
	if (flags & O_NOFOLLOW && scap_file_is_planted(file->fd, file->directory_fd))
		return scap_fail(error, "ledger %s is a hard link", path);
	if (is_new)
		scap_file_give_away(file->fd, file->directory_fd);
	scap_file_end_line(file->fd, file->directory_fd, file->name);
	return true;
}

void scap_ledger_file_close(struct scap_ledger_file *file)
{
	if (file->fd >= 0)
		close(file->fd);
	if (file->directory_fd >= 0)
		close(file->directory_fd);
}

static bool has_its_name(const struct scap_ledger_file *file)
{
	return scap_file_has_name(file->fd, file->directory_fd, file->name);
}

static void follow_name(struct scap_ledger_file *file)
{
	int fd;

	if (has_its_name(file))
		return;
	fd = scap_file_open_in(file->directory_fd, file->name, FLAGS, MODE);
	if (fd < 0 && !file->stuck)
		scap_log(
			file->log, SCAP_LOG_WARNING,
			"ledger %s was moved and cannot be opened again: %m; writing to the old file",
			file->path);
	file->stuck = fd < 0;
	if (fd < 0)
		return;
	close(file->fd);
	file->fd = fd;
}

static bool fits(const struct scap_ledger_file *file, size_t len)
{
	struct stat status;

	return fstat(file->fd, &status) != 0 || (uint64_t)status.st_size + len <= file->most_bytes;
}

/* The lock keeps two captures that share a ledger from rotating it twice. They hold it for a
 * moment, so whoever still does once the file is over its size is someone else. */
static bool rotate(struct scap_ledger_file *file)
{
	char old[sizeof(file->name) + sizeof(OLD_SUFFIX)];
	bool renamed;

	snprintf(old, sizeof(old), "%s" OLD_SUFFIX, file->name);
	if (flock(file->fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK && fits(file, 0))
		return true;
	renamed = !has_its_name(file) ||
		  renameat(file->directory_fd, file->name, file->directory_fd, old) == 0;
	if (!renamed && !file->full)
		scap_log(
			file->log, SCAP_LOG_WARNING,
			"ledger %s is full and cannot be renamed: %m; dropping records. Let the engine's user write to its directory",
			file->path);
	flock(file->fd, LOCK_UN);
	follow_name(file);
	return renamed && !file->stuck;
}

bool scap_ledger_file_make_room(struct scap_ledger_file *file, size_t len)
{
	if (file->directory_fd < 0)
		return true;
	follow_name(file);
	if (len)
		file->full = !fits(file, len) && !rotate(file);
	return !file->full;
}

uint64_t scap_ledger_file_write(struct scap_ledger_file *file, const char *text, size_t len)
{
	size_t done = 0, whole;
	uint64_t missing = 0;

	if (!len)
		return 0;
	while (done < len) {
		ssize_t written = write(file->fd, text + done, len - done);

		if (written < 0 && errno == EINTR)
			continue;
		if (written <= 0)
			break;
		done += (size_t)written;
	}
	if (done < len && !file->failing)
		scap_log(file->log, SCAP_LOG_WARNING,
			 "cannot write ledger %s: %m; dropping records", file->path);
	file->failing = done < len;
	for (whole = done; whole && text[whole - 1] != '\n'; whole--)
		continue;
	if (whole < done &&
	    ftruncate(file->fd, lseek(file->fd, 0, SEEK_CUR) - (off_t)(done - whole)) != 0)
		scap_log(file->log, SCAP_LOG_WARNING, "ledger %s has an incomplete line",
			 file->path);
	for (; whole < len; whole++)
		missing += text[whole] == '\n';
	return missing;
}
