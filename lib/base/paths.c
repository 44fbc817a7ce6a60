/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/base/paths.h"

#include <stdlib.h>
#include <string.h>

#define MOST_PATHS 4096

bool scap_paths_add(struct scap_paths *paths, const char *path, struct scap_error *error)
{
	char **list;

	if (paths->count == MOST_PATHS)
		return scap_fail(error, "more than %d files are named", MOST_PATHS);
	list = realloc(paths->list, (paths->count + 1) * sizeof(*list));
	if (!list)
		return scap_fail(error, "out of memory");
	paths->list = list;
	list[paths->count] = strdup(path);
	if (!list[paths->count])
		return scap_fail(error, "out of memory");
	paths->count++;
	return true;
}

void scap_paths_free(struct scap_paths *paths)
{
	while (paths->count)
		free(paths->list[--paths->count]);
	free(paths->list);
	paths->list = NULL;
}
