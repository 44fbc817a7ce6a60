/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/base/paths.h"

#include <stdarg.h>
#include <stdio.h>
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

bool scap_paths_print(struct scap_paths *paths, struct scap_error *error, const char *format, ...)
{
	va_list arguments;
	char *text;
	bool added;
	int len;

	va_start(arguments, format);
	len = vasprintf(&text, format, arguments);
	va_end(arguments);
	if (len < 0)
		return scap_fail(error, "out of memory");
	added = scap_paths_add(paths, text, error);
	free(text);
	return added;
}

void scap_paths_free(struct scap_paths *paths)
{
	while (paths->count)
		free(paths->list[--paths->count]);
	free(paths->list);
	paths->list = NULL;
}
