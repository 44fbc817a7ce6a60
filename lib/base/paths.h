/* SPDX-License-Identifier: GPL-2.0-only */
/* A list of paths that owns them. All zeros is the empty list. */
#ifndef SCAP_BASE_PATHS_H
#define SCAP_BASE_PATHS_H

#include <stddef.h>

#include "lib/base/message.h"

struct scap_paths {
	char **list;
	size_t count;
};

bool scap_paths_add(struct scap_paths *paths, const char *path, struct scap_error *error);
bool scap_paths_print(struct scap_paths *paths, struct scap_error *error, const char *format, ...)
	SCAP_PRINTF(3);
void scap_paths_free(struct scap_paths *paths);

#endif
