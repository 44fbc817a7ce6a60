/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/triage/watch.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "lib/triage/file_names.h"

static bool digest_name(const char *path, int failure, void *context)
{
	uint64_t *digest = context;

	*digest = XXH64(path, strlen(path), *digest + (uint64_t)failure);
	return true;
}

/* A directory or a glob may come to stand for other files. */
static uint64_t digest_names(char *const *paths, size_t count)
{
	uint64_t digest = 0;

	scap_file_names_each(paths, count, digest_name, &digest);
	return digest;
}

static uint64_t digest_file(const char *path, uint64_t digest)
{
	struct stat status;

	if (stat(path, &status) != 0)
		return digest + 1;

	/* The time of change shows new rights too, and a copy that kept the older file's time. */
	int64_t facts[] = { (int64_t)status.st_ino, status.st_size,	   status.st_mtim.tv_sec,
			    status.st_mtim.tv_nsec, status.st_ctim.tv_sec, status.st_ctim.tv_nsec };

	return XXH64(facts, sizeof(facts), digest);
}

void scap_watch_begin(struct scap_watch *watch, char *const *paths, size_t path_count)
{
	scap_watch_free(watch);
	watch->loaded = digest_names(paths, path_count);
}

bool scap_watch_add(struct scap_watch *watch, const char *file)
{
	char **files = reallocarray(watch->files, watch->count + 1, sizeof(*files));

	if (!files)
		return false;
	watch->files = files;
	files[watch->count] = strdup(file);
	if (!files[watch->count])
		return false;
	watch->count++;
	watch->loaded = digest_file(file, watch->loaded);
	return true;
}

bool scap_watch_poll(struct scap_watch *watch, char *const *paths, size_t path_count)
{
	uint64_t digest = digest_names(paths, path_count), previous = watch->polled;

	for (size_t i = 0; i < watch->count; i++)
		digest = digest_file(watch->files[i], digest);
	watch->polled = digest;
	return digest != watch->loaded && digest == previous;
}

void scap_watch_free(struct scap_watch *watch)
{
	for (size_t i = 0; i < watch->count; i++)
		free(watch->files[i]);
	free(watch->files);
	*watch = (struct scap_watch){ 0 };
}
