/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/records/rotation.h"

#include <ctype.h>
#include <dirent.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static bool is_rotation(const char *suffix)
{
	return strcmp(suffix, ".old") == 0 || strcmp(suffix, ".old.gz") == 0 ||
	       ((*suffix == '.' || *suffix == '-') && isdigit((unsigned char)suffix[1]));
}

static int by_order(const void *a, const void *b)
{
	const struct rotated *first = a, *second = b;

	return (first->order > second->order) - (first->order < second->order);
}

size_t rotation_find(const char *path, double (*order_of)(const char *path),
		     struct rotated found[ROTATION_MOST])
{
	const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
	const struct dirent *entry;
	char parent[PATH_MAX];
	size_t count = 0;
	DIR *directory;

	snprintf(parent, sizeof(parent), "%.*s.", (int)(name - path), path);
	directory = opendir(parent);
	while (directory && count < ROTATION_MOST && (entry = readdir(directory))) {
		struct stat status;

		if (strncmp(entry->d_name, name, strlen(name)) == 0 &&
		    is_rotation(entry->d_name + strlen(name)) &&
		    fstatat(dirfd(directory), entry->d_name, &status, 0) == 0 &&
		    S_ISREG(status.st_mode) &&
		    asprintf(&found[count].path, "%s%s", path, entry->d_name + strlen(name)) >= 0)
			count++;
	}
	if (directory)
		closedir(directory);
	for (size_t i = 0; i < count; i++)
		found[i].order = order_of(found[i].path);
	qsort(found, count, sizeof(*found), by_order);
	return count;
}
