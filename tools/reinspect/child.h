/* SPDX-License-Identifier: GPL-2.0-only */
/* A program that reads what we write to it, and stands still while a live engine has a backlog. */
#ifndef SCAP_TOOLS_REINSPECT_CHILD_H
#define SCAP_TOOLS_REINSPECT_CHILD_H

#include <stdio.h>
#include <sys/types.h>

#include "lib/base/paths.h"

struct child {
	pid_t pid;
	const char *name, *log;
	int fd;
	FILE *input;
};

/* All that it prints goes to the log, which must not exist. It says what goes wrong. */
bool child_start(struct child *child, const struct scap_paths *command, const char *log);

/*
 * Ends its input and waits for it, or kills it if we have failed ourselves. Returns true if it has
 * taken all and succeeded, and otherwise shows the end of its log.
 */
bool child_finish(struct child *child, bool is_whole);

/* Opens a file that a child has written. It follows no link, since that may have been another user.
 */
FILE *child_open_output(const char *path);

#endif
