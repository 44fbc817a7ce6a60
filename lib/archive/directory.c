/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/archive/directory.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "lib/base/log_file.h"

#define LOCK_NAME "lock"
#define MOST_LOCK_WAIT_MS 1000

bool scap_archive_directory_open(struct scap_archive_directory *directory, const char *path,
				 struct scap_error *error)
{
	char real[PATH_MAX];

	directory->fd = directory->lock_fd = -1;
	if (!realpath(path, real))
		return scap_fail(error, "cannot open archive %s: %m", path);
	if (snprintf(directory->path, sizeof(directory->path), "%s", real) >=
	    (int)sizeof(directory->path))
		return scap_fail(error, "archive %.80s...: the name is too long", path);
	directory->fd = open(real, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (directory->fd < 0)
		return scap_fail(error, "cannot open archive %s: %m", path);
	directory->lock_fd =
		openat(directory->fd, LOCK_NAME, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
	return true;
}

/*
 * Root's files go to the directory's owner, who may be the user that the engine is to become. So
 * that must not be someone who has merely been first to take the name.
 */
static bool settle_owner(const struct scap_archive_directory *directory, bool is_new,
			 struct scap_error *error)
{
	struct stat own, parent;

	if (fstat(directory->fd, &own) != 0 || fstatat(directory->fd, "..", &parent, 0) != 0)
		return scap_fail(error, "cannot open archive %s: %m", directory->path);
	if (own.st_mode & S_IWOTH || (parent.st_mode & S_IWOTH && own.st_uid != geteuid()))
		return scap_fail(
			error, "archive %s is not private: %s", directory->path,
			own.st_mode & S_IWOTH ?
				"anyone may write to it" :
				"it is another user's, in a directory that is open to all");
	return !is_new || geteuid() != 0 || parent.st_mode & S_IWOTH ||
	       fchown(directory->fd, parent.st_uid, parent.st_gid) == 0 || errno == EPERM ||
	       scap_fail(error, "cannot set the owner of archive %s: %m", directory->path);
}

bool scap_archive_directory_claim(struct scap_archive_directory *directory, const char *path,
				  struct scap_error *error)
{
	struct flock all = { .l_type = F_WRLCK };
	/* A mistyped parent must not end up on the root disk, so that has to exist. */
	bool is_new = mkdir(path, 0700) == 0;

	directory->fd = directory->lock_fd = -1;
	if (!is_new && errno != EEXIST)
		return scap_fail(error, "cannot create archive %s: %m", path);
	if (!scap_archive_directory_open(directory, path, error) ||
	    !settle_owner(directory, is_new, error))
		return false;
	if (directory->lock_fd >= 0)
		close(directory->lock_fd);
	directory->lock_fd = scap_file_create_private(directory->fd, LOCK_NAME, O_RDWR);
	if (directory->lock_fd < 0)
		return scap_fail(error, "cannot write to archive %s: %m", path);
	if (fcntl(directory->lock_fd, F_OFD_SETLK, &all) == 0)
		return true;
	if (errno != EAGAIN)
		return scap_fail(error, "cannot lock archive %s: %m", path);
	return scap_fail(error,
			 "archive %s is being written by another capture or import; each needs a "
			 "directory of its own",
			 path);
}

void scap_archive_directory_close(struct scap_archive_directory *directory)
{
	if (directory->lock_fd >= 0)
		close(directory->lock_fd);
	if (directory->fd >= 0)
		close(directory->fd);
	directory->fd = directory->lock_fd = -1;
}

bool scap_archive_directory_is_claimed(const struct scap_archive_directory *directory)
{
	struct flock all = { .l_type = F_RDLCK };

	return fcntl(directory->lock_fd, F_OFD_GETLK, &all) == 0 && all.l_type != F_UNLCK;
}

void scap_archive_directory_lock(const struct scap_archive_directory *directory, int operation)
{
	for (int waited_ms = 0; flock(directory->lock_fd, operation | LOCK_NB) != 0 &&
				errno == EWOULDBLOCK && waited_ms < MOST_LOCK_WAIT_MS;
	     waited_ms++)
		poll(NULL, 0, 1);
}

struct scap_archive_path scap_archive_path(const struct scap_archive_directory *directory,
					   const char *name)
{
	struct scap_archive_path path;

	snprintf(path.text, sizeof(path.text), "%s/%.*s", directory->path, NAME_MAX - 1, name);
	return path;
}

uint64_t scap_archive_directory_free(const struct scap_archive_directory *directory,
				     uint64_t *disk_size)
{
	struct statvfs space;

	if (fstatvfs(directory->fd, &space) != 0)
		return *disk_size = 0;
	*disk_size = (uint64_t)space.f_blocks * space.f_frsize;
	return (uint64_t)space.f_bavail * space.f_frsize;
}
