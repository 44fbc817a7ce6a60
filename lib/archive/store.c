/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/archive/store.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#include "lib/archive/reader.h"
#include "lib/archive/recovery.h"
#include "lib/base/log_file.h"
#include "lib/base/system.h"

#define RETRY_MS 10000
#define LOG_BYTES_PER_POSTING 256

static int open_index(struct scap_archive_store *store, struct scap_error *error)
{
	return scap_database_open(
		scap_archive_path(&store->directory, SCAP_ARCHIVE_INDEX_NAME).text,
		&scap_archive_index_form, &store->index, error);
}

static int renew_index(struct scap_archive_store *store, struct scap_error *error)
{
	sqlite3_close(store->index);
	scap_database_remove(store->directory.fd, SCAP_ARCHIVE_INDEX_NAME);
	for (size_t i = 0; i < store->catalog.count; i++)
		store->catalog.list[i].is_indexed = false;
	store->catalog.stale_count = 0;
	return open_index(store, error);
}

/* Returns true if the code is that of success. */
static bool check(struct scap_archive_store *store, int code)
{
	struct scap_archive_path path =
		scap_archive_path(&store->directory, SCAP_ARCHIVE_INDEX_NAME);
	struct scap_error unused;

	if (scap_database_is_damaged(code)) {
		scap_log(store->log, SCAP_LOG_WARNING,
			 "%s is damaged; rebuilding it from the segments", path.text);
		if (renew_index(store, &unused) == SQLITE_OK && !store->has_index_failed) {
			/* If the new one is damaged too, it is the disk that fails. */
			store->has_index_failed = true;
			store->index_failed_ms = scap_clock_ms() - RETRY_MS;
			return false;
		}
	} else if (code != SQLITE_OK && !store->has_index_failed) {
		scap_log(store->log, SCAP_LOG_WARNING,
			 "cannot write %s: %s; searches are slower until that works", path.text,
			 sqlite3_errstr(code));
	}
	store->has_index_failed = code != SQLITE_OK;
	store->index_failed_ms = scap_clock_ms();
	return code == SQLITE_OK;
}

static bool load(struct scap_archive_store *store, struct scap_error *error)
{
	struct scap_archive_catalog *catalog = &store->catalog;

	do
		if (!scap_archive_catalog_load(catalog, &store->directory, store->index, error))
			return false;
	while (check(store, catalog->index_code) && catalog->stale_count &&
	       check(store, scap_archive_index_remove(store->index, catalog->stale,
						      catalog->stale_count)));
	return true;
}

bool scap_archive_store_open(struct scap_archive_store *store, struct scap_error *error)
{
	int code = open_index(store, error);
	size_t count;

	if (code == SQLITE_MISMATCH)
		return false;
	check(store, code);
	if (!load(store, error))
		return false;
	count = store->catalog.count;
	if (!scap_archive_recover(&store->directory, &store->catalog, store->log, error))
		return false;
	/* The index still has the segments that recovery has deleted. */
	return count == store->catalog.count ||
	       (load(store, error) &&
		scap_archive_recover(&store->directory, &store->catalog, NULL, error));
}

void scap_archive_store_close(struct scap_archive_store *store)
{
	sqlite3_close(store->index);
	store->index = NULL;
	scap_archive_catalog_free(&store->catalog);
}

uint64_t scap_archive_store_index_size(const struct scap_archive_store *store)
{
	return scap_database_size(store->directory.fd, SCAP_ARCHIVE_INDEX_NAME);
}

/* Deleting the index is how an operator asks for a new one. A chroot only hides its path. */
static bool is_index_usable(struct scap_archive_store *store)
{
	struct scap_error unused;

	if (store->has_index_failed && scap_clock_ms() - store->index_failed_ms < RETRY_MS)
		return false;
	if (faccessat(store->directory.fd, SCAP_ARCHIVE_INDEX_NAME, F_OK, 0) != 0 &&
	    errno == ENOENT)
		return check(store, renew_index(store, &unused));
	return store->index || check(store, open_index(store, &unused));
}

const struct scap_archive_segment *scap_archive_store_unindexed(struct scap_archive_store *store)
{
	if (!is_index_usable(store))
		return NULL;
	for (size_t i = store->catalog.count; i--;)
		if (!store->catalog.list[i].is_indexed &&
		    store->catalog.list[i].state == SCAP_SEGMENT_SOUND)
			return &store->catalog.list[i];
	return NULL;
}

static struct scap_archive_segment *find(const struct scap_archive_store *store, uint32_t id)
{
	for (size_t i = store->catalog.count; i--;)
		if (store->catalog.list[i].summary.id == id)
			return &store->catalog.list[i];
	return NULL;
}

bool scap_archive_store_has(const struct scap_archive_store *store, uint32_t id)
{
	return find(store, id);
}

static bool add_packet(void *contents, const struct scap_archive_input *input,
		       const struct scap_archive_record *record, uint64_t offset)
{
	struct scap_packet packet;

	(void)input;
	scap_archive_contents_add(contents, &record->frame, offset, &packet);
	return true;
}

struct scap_archive_contents *scap_archive_store_scan(struct scap_archive_store *store, uint32_t id)
{
	struct scap_archive_segment *segment = find(store, id);
	struct scap_archive_summary *summary = &segment->summary;
	struct scap_archive_contents *contents = scap_archive_contents_create(&summary->origin);
	struct scap_archive_input input = {
		.summary = summary,
		.fd = scap_archive_segment_open(&store->directory, segment, O_RDONLY),
		.extent = SCAP_ARCHIVE_EVERYWHERE,
	};

	scap_file_try_direct_io(input.fd);
	if (contents && !scap_archive_read(&input, 1, add_packet, contents))
		contents->is_partial = true;
	if (input.fd >= 0)
		close(input.fd);
	/* No search will be led to the damage, so the index itself has to tell of it. */
	if (input.damaged_at) {
		scap_log(store->log, SCAP_LOG_WARNING, "%s is damaged; indexing what can be read",
			 scap_archive_path(&store->directory, segment->name).text);
		scap_archive_add_gap(summary,
				     (struct scap_archive_gap){ summary->start_ns, summary->end_ns,
								0, SCAP_MISSED_DAMAGE });
	}
	if (contents)
		summary->flows = contents->flows.count;
	return contents;
}

void scap_archive_store_index(struct scap_archive_store *store, uint32_t id,
			      const struct scap_archive_postings *postings, uint64_t batch_size)
{
	struct scap_archive_segment *segment = find(store, id);

	if (!segment || !is_index_usable(store))
		return;
	scap_archive_summary_seal(&segment->summary);
	/* Emptying the log waits for the disk twice. */
	scap_database_bound_log(store->index, batch_size * LOG_BYTES_PER_POSTING);
	segment->is_indexed =
		!postings || check(store, scap_archive_index_add(store->index, &segment->summary,
								 postings, batch_size));
}

/*
 * The new segment names those that it replaces. So once its name is on the disk, a crash at any
 * point leaves every packet that was to be kept, and none twice.
 */
bool scap_archive_store_replace(struct scap_archive_store *store,
				const struct scap_archive_step *step,
				const struct scap_archive_summary *summary)
{
	const struct scap_archive_directory *directory = &store->directory;
	const struct scap_archive_segment *old = &store->catalog.list[step->first];
	struct scap_archive_segment segment = { 0 };
	uint32_t ids[SCAP_ARCHIVE_MOST_MERGED];
	bool ok = true;

	scap_archive_directory_lock(directory, LOCK_EX);
	if (summary) {
		segment.summary = *summary;
		scap_archive_name(summary, segment.name);
		ok = renameat(directory->fd, SCAP_ARCHIVE_DRAFT_NAME, directory->fd,
			      segment.name) == 0;
	}
	if (summary && ok)
		fsync(directory->fd);
	for (size_t i = 0; ok && i < step->count; i++) {
		ids[i] = old[i].summary.id;
		ok = unlinkat(directory->fd, old[i].name, 0) == 0 || errno == ENOENT || summary;
	}
	scap_archive_directory_lock(directory, LOCK_UN);
	if (!ok)
		return false;
	scap_archive_catalog_remove(&store->catalog, step->first, step->count);
	if (summary)
		scap_archive_catalog_add(&store->catalog, &segment);
	if (store->index)
		check(store, scap_archive_index_remove(store->index, ids, step->count));
	return true;
}
