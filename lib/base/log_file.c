/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/base/log_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define DIRECT_IO_ALIGNMENT 4096

bool scap_file_has_name(int fd, int directory_fd, const char *name)
{
	struct stat ours, named;

	/* After a change of user the directory may be closed to us, which moves nothing. */
	if (fstatat(directory_fd, name, &named, AT_SYMLINK_NOFOLLOW) != 0)
		return errno != ENOENT;
	return fstat(fd, &ours) == 0 && ours.st_ino == named.st_ino && ours.st_dev == named.st_dev;
}

bool scap_file_is_planted(int fd, int directory_fd)
{
	struct stat file, directory;

	if (fstat(fd, &file) != 0 || fstat(directory_fd, &directory) != 0)
		return true;
	/* A backup may link to a file too, which is harmless if only its owner can make names here.
	 */
	return file.st_nlink > 1 &&
	       (file.st_uid != directory.st_uid || directory.st_mode & (S_IWGRP | S_IWOTH));
}

int scap_file_open_in(int directory_fd, const char *name, int flags, mode_t mode)
{
	int fd = openat(directory_fd, name, flags | O_NOFOLLOW, mode);

	if (fd < 0 || !scap_file_is_planted(fd, directory_fd))
		return fd;
	close(fd);
	errno = EMLINK;
	return -1;
}

void scap_file_give_away(int fd, int directory_fd)
{
	struct stat directory;

	/* Without CAP_CHOWN, root cannot become another user either. */
	if (geteuid() == 0 && fstat(directory_fd, &directory) == 0 && directory.st_uid &&
	    fchown(fd, directory.st_uid, directory.st_gid) != 0)
		errno = 0;
}

int scap_file_create_private(int directory_fd, const char *name, int flags)
{
	int fd = scap_file_open_in(directory_fd, name, flags | O_CREAT | O_CLOEXEC, 0600);

	if (fd >= 0)
		scap_file_give_away(fd, directory_fd);
	return fd;
}

bool scap_file_try_direct_io(int fd)
{
	_Alignas(DIRECT_IO_ALIGNMENT) char page[DIRECT_IO_ALIGNMENT];

	/* An overlay accepts the flag for a layer below it that then refuses each transfer. */
	if (fcntl(fd, F_SETFL, O_DIRECT) == 0 && pread(fd, page, sizeof(page), 0) >= 0)
		return true;
	fcntl(fd, F_SETFL, 0);
	return false;
}

void scap_file_end_line(int fd, int directory_fd, const char *name)
{
	int reader = openat(directory_fd, name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
	char last;

	if (reader < 0)
		return;
	if (lseek(reader, -1, SEEK_END) >= 0 && read(reader, &last, 1) == 1 && last != '\n')
		dprintf(fd, "\n");
	close(reader);
}
