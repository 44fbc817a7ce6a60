/* SPDX-License-Identifier: GPL-2.0-only */
/* For the files that a sensor writes, in directories where others may rotate or plant them. */
#ifndef SCAP_BASE_LOG_FILE_H
#define SCAP_BASE_LOG_FILE_H

#include <stdbool.h>
#include <sys/types.h>

bool scap_file_has_name(int fd, int directory_fd, const char *name);

/* Whether it may be a hard link with which another user leads us to a file that is not theirs. */
bool scap_file_is_planted(int fd, int directory_fd);

/* As openat(), but it follows no symbolic link, and fails with EMLINK for a planted file. */
int scap_file_open_in(int directory_fd, const char *name, int flags, mode_t mode);

/* The same, and it creates the file with mode 0600 and gives it away. */
int scap_file_create_private(int directory_fd, const char *name, int flags);

/*
 * Root gives a file to its directory's owner, since an engine that is about to become that user
 * must still be able to open it.
 */
void scap_file_give_away(int fd, int directory_fd);

/* Turns O_DIRECT on and returns true, if it works for this file. */
bool scap_file_try_direct_io(int fd);

/* A crash can leave half a line, which would spoil the next. fd must append. */
void scap_file_end_line(int fd, int directory_fd, const char *name);

#endif
