/* SPDX-License-Identifier: GPL-2.0-only */
/* scapctl archive reindex. */
#include <stdlib.h>

#include "lib/archive/store.h"
#include "tools/archive/commands.h"
#include "tools/archive/view.h"

static bool has_warned;

static void warn(enum scap_log_level level, const char *text)
{
	has_warned = true;
	ctl_log(level, text);
}

static size_t index_all(struct scap_archive_store *store)
{
	const struct scap_archive_segment *segment;
	uint64_t size = 0;
	size_t count = 0;

	for (size_t i = 0; i < store->catalog.count; i++)
		size += store->catalog.list[i].summary.size;
	for (; (segment = scap_archive_store_unindexed(store)); count++) {
		uint32_t id = segment->summary.id;
		struct scap_archive_contents *contents = scap_archive_store_scan(store, id);
		struct scap_archive_postings postings = { 0 };
		bool has_postings = scap_archive_postings_make(
			contents, segment->summary.origin.community_seed, &postings);

		scap_archive_store_index(store, id, has_postings ? &postings : NULL,
					 scap_archive_limits_for(size).batch_size);
		free(postings.list);
		scap_archive_contents_free(contents);
	}
	return count;
}

/* A mistyped directory must not become an archive. */
static bool has_segments(const struct scap_archive_directory *directory, struct scap_error *error)
{
	struct scap_archive_catalog catalog = { 0 };
	bool ok = scap_archive_catalog_load(&catalog, directory, NULL, error) &&
		  (catalog.count || scap_fail(error, "%s has no segments", directory->path));

	for (size_t i = 0; ok && i < catalog.count; i++)
		ok = catalog.list[i].state != SCAP_SEGMENT_NEWER ||
		     scap_fail(error, "%s has a later format; use the scapctl of that release",
			       directory->path);
	scap_archive_catalog_free(&catalog);
	return ok;
}

static bool reindex(struct scap_archive_store *store, const char *path, struct scap_error *error)
{
	struct scap_archive_directory *directory = &store->directory;

	if (!scap_archive_directory_open(directory, path, error) || !has_segments(directory, error))
		return false;
	if (scap_archive_directory_is_claimed(directory)) {
		scap_database_remove(directory->fd, SCAP_ARCHIVE_INDEX_NAME);
		ctl_print("Removed the index. The running sensor now rebuilds it.");
		return true;
	}
	scap_archive_directory_close(directory);
	if (!scap_archive_directory_claim(directory, path, error))
		return false;
	scap_database_remove(directory->fd, SCAP_ARCHIVE_INDEX_NAME);
	if (!scap_archive_store_open(store, error))
		return false;
	ctl_print("Indexed %zu segments.", index_all(store));
	return true;
}

int archive_reindex_command(int argc, char **argv)
{
	struct scap_archive_store store = { .log = warn };
	struct scap_error error;
	bool ok;

	if (!flags_check_only_operands(argc, argv, 1, 1, ARCHIVE_OPERAND, ctl_say))
		return ctl_misuse();
	ok = reindex(&store, argv[optind], &error) || ctl_say("%s", error.text);
	scap_archive_store_close(&store);
	scap_archive_directory_close(&store.directory);
	return ctl_finish(ok && !has_warned ? EXIT_SUCCESS : EXIT_FAILURE);
}
