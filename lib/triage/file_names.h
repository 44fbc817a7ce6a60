/* SPDX-License-Identifier: GPL-2.0-only */
/* Turns files, directories and globs into the names of files. */
#ifndef SCAP_TRIAGE_FILE_NAMES_H
#define SCAP_TRIAGE_FILE_NAMES_H

#include <stdbool.h>
#include <stddef.h>

/* failure is 0, or an errno for a path that gave no name. False ends the listing. */
typedef bool scap_file_name_fn(const char *path, int failure, void *context);

/* A directory stands for its *.rules. False if visit was. */
bool scap_file_names_each(char *const *paths, size_t count, scap_file_name_fn *visit,
			  void *context);

#endif
