/* SPDX-License-Identifier: GPL-2.0-only */
/* An archive's directory. One process writes to it, and any number read. */
#ifndef SCAP_ARCHIVE_DIRECTORY_H
#define SCAP_ARCHIVE_DIRECTORY_H

#include <limits.h>

#include "lib/archive/format.h"

#define SCAP_ARCHIVE_INDEX_NAME "index.sqlite"
#define SCAP_ARCHIVE_MARKS_NAME "marks.sqlite"

/* What ageing writes has this name until it is complete. */
#define SCAP_ARCHIVE_DRAFT_NAME "ageing.tmp"

struct scap_archive_directory {
	char path[PATH_MAX - NAME_MAX];
	int fd;
	int lock_fd; /* -1 if a reader has found no such file */
};

/* A file's name, by value so that it can stand in an argument list. */
struct scap_archive_path {
	char text[PATH_MAX];
};

/* After this, also if it has failed, the directory is to be closed. */
bool scap_archive_directory_open(struct scap_archive_directory *directory, const char *path,
				 struct scap_error *error);

/* The same for the writer. It makes the directory if that is missing. */
bool scap_archive_directory_claim(struct scap_archive_directory *directory, const char *path,
				  struct scap_error *error);
void scap_archive_directory_close(struct scap_archive_directory *directory);

/* Returns true if some process has claimed it. */
bool scap_archive_directory_is_claimed(const struct scap_archive_directory *directory);

/*
 * Readers hold this shared while they list and open segments, and the writer holds it alone while
 * it replaces some. operation is one of flock()'s. After a second it goes on without, since a
 * reader that has been suspended must not stop a sensor. That reader may then miss a segment.
 */
void scap_archive_directory_lock(const struct scap_archive_directory *directory, int operation);

struct scap_archive_path scap_archive_path(const struct scap_archive_directory *directory,
					   const char *name);

/* Returns how many bytes an unprivileged user may still write, and sets the disk's size. */
uint64_t scap_archive_directory_free(const struct scap_archive_directory *directory,
				     uint64_t *disk_size);

#endif
