/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/triage/file_names.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static int is_rule_file(const struct dirent *entry)
{
	return fnmatch("*.rules", entry->d_name, FNM_PERIOD) == 0;
}

static bool each_in_directory(const char *directory, scap_file_name_fn *visit, void *context)
{
	const char *slash = directory[strlen(directory) - 1] == '/' ? "" : "/";
	struct dirent **entries = NULL;
	int count = scandir(directory, &entries, is_rule_file, alphasort);
	int failure = count < 0 ? errno : ENOENT;
	char path[PATH_MAX + NAME_MAX + 2];
	bool going = true;

	if (count <= 0) {
		snprintf(path, sizeof(path), "%s%s*.rules", directory, slash);
		going = visit(path, failure, context);
	}
	for (int i = 0; i < count; i++) {
		snprintf(path, sizeof(path), "%s%s%s", directory, slash, entries[i]->d_name);
		going = going && visit(path, 0, context);
		free(entries[i]);
	}
	free(entries);
	return going;
}

static bool each_match(const char *pattern, int failure, scap_file_name_fn *visit, void *context)
{
	glob_t found = { 0 };
	bool going = true;

	if (glob(pattern, 0, NULL, &found) != 0)
		going = visit(pattern, failure, context);
	for (size_t i = 0; going && i < found.gl_pathc; i++)
		going = visit(found.gl_pathv[i], 0, context);
	globfree(&found);
	return going;
}

bool scap_file_names_each(char *const *paths, size_t count, scap_file_name_fn *visit, void *context)
{
	bool going = true;

	for (size_t i = 0; going && i < count; i++) {
		struct stat status;

		if (stat(paths[i], &status) != 0)
			going = each_match(paths[i], errno, visit, context);
		else if (S_ISDIR(status.st_mode))
			going = each_in_directory(paths[i], visit, context);
		else
			going = visit(paths[i], 0, context);
	}
	return going;
}
