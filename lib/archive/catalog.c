/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/archive/catalog.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/log_file.h"

#define MOST_SEGMENTS (1 << 20)

/* The writer rewrites an open segment's summary in place, and a reader may catch it halfway. */
#define READ_ATTEMPTS 3

static int by_id(const void *a, const void *b)
{
	const struct scap_archive_segment *first = a, *second = b;

	return (first->summary.id > second->summary.id) - (first->summary.id < second->summary.id);
}

static int by_age(const void *a, const void *b)
{
	const struct scap_archive_summary *first = a, *second = b;

	return first->start_ns == second->start_ns ? by_id(a, b) :
	       first->start_ns > second->start_ns  ? 1 :
						     -1;
}

static bool append(struct scap_archive_catalog *catalog, const struct scap_archive_segment *segment)
{
	if (catalog->count == catalog->capacity) {
		size_t capacity = SCAP_MAX(2 * catalog->capacity, 64);
		struct scap_archive_segment *list =
			capacity <= MOST_SEGMENTS ?
				reallocarray(catalog->list, capacity, sizeof(*list)) :
				NULL;

		if (!list)
			return false;
		catalog->list = list;
		catalog->capacity = capacity;
	}
	catalog->list[catalog->count++] = *segment;
	return true;
}

bool scap_archive_catalog_add(struct scap_archive_catalog *catalog,
			      const struct scap_archive_segment *segment)
{
	size_t at = catalog->count;

	if (!append(catalog, segment))
		return false;
	for (; at && by_age(&catalog->list[at - 1], segment) > 0; at--)
		catalog->list[at] = catalog->list[at - 1];
	catalog->list[at] = *segment;
	return true;
}

void scap_archive_catalog_remove(struct scap_archive_catalog *catalog, size_t first, size_t count)
{
	catalog->count -= count;
	memmove(catalog->list + first, catalog->list + first + count,
		(catalog->count - first) * sizeof(*catalog->list));
}

void scap_archive_catalog_free(struct scap_archive_catalog *catalog)
{
	free(catalog->list);
	*catalog = (struct scap_archive_catalog){ 0 };
}

int scap_archive_segment_open(const struct scap_archive_directory *directory,
			      const struct scap_archive_segment *segment, int mode)
{
	/* Without O_NONBLOCK, a pipe of that name would never open. */
	return scap_file_open_in(directory->fd, segment->name, mode | O_NONBLOCK | O_CLOEXEC, 0);
}

bool scap_archive_segment_is_lost(int number)
{
	bool is_no_plain_file = number == ELOOP || number == EMLINK || number == ENXIO;

	return number == ENOENT || is_no_plain_file || number == EIO || number == EUCLEAN ||
	       number == EBADMSG;
}

static bool list_names(struct scap_archive_catalog *catalog,
		       const struct scap_archive_directory *directory)
{
	int fd = openat(directory->fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *entries = fd < 0 ? NULL : fdopendir(fd);
	const struct dirent *entry;
	bool ok = entries;

	while (ok && (entry = readdir(entries))) {
		struct scap_archive_segment segment = { .state = SCAP_SEGMENT_DAMAGED };

		if (!scap_archive_parse_name(entry->d_name, &segment.summary))
			continue;
		memcpy(segment.name, entry->d_name, strlen(entry->d_name));
		ok = append(catalog, &segment);
	}
	if (entries)
		closedir(entries);
	return ok;
}

static struct scap_archive_segment *find(const struct scap_archive_catalog *catalog, uint32_t id)
{
	struct scap_archive_segment key;

	key.summary.id = id;
	return catalog->count ? bsearch(&key, catalog->list, catalog->count, sizeof(key), by_id) :
				NULL;
}

static void take_indexed(void *context, uint32_t id, const struct scap_archive_summary *summary)
{
	struct scap_archive_catalog *catalog = context;
	struct scap_archive_segment *segment = find(catalog, id);

	if (segment) {
		segment->summary = *summary;
		segment->state = SCAP_SEGMENT_SOUND;
		segment->is_indexed = true;
	} else if (catalog->stale_count < SCAP_COUNT_OF(catalog->stale)) {
		catalog->stale[catalog->stale_count++] = id;
	}
}

static bool read_summary(struct scap_archive_catalog *catalog,
			 const struct scap_archive_directory *directory,
			 struct scap_archive_segment *segment, struct scap_error *error)
{
	int fd = scap_archive_segment_open(directory, segment, O_RDONLY);
	struct scap_archive_summary summary = { 0 };
	uint8_t page[SCAP_ARCHIVE_PAGE];
	struct stat status;

	catalog->is_outdated |= fd < 0 && errno == ENOENT;
	if (fd < 0)
		return scap_archive_segment_is_lost(errno) ||
		       scap_fail(error, "cannot open %s: %m",
				 scap_archive_path(directory, segment->name).text);
	for (int i = 0; i < READ_ATTEMPTS && !scap_archive_summary_is_sound(&summary) &&
			pread(fd, page, sizeof(page), 0) == sizeof(page);
	     i++)
		scap_archive_page_read(page, &summary);
	if (scap_archive_summary_is_sound(&summary) && summary.id == segment->summary.id) {
		segment->summary = summary;
		segment->state = SCAP_SEGMENT_SOUND;
	} else {
		segment->summary.end_ns = segment->summary.start_ns;
		segment->summary.size = fstat(fd, &status) == 0 ? (uint64_t)status.st_size : 0;
		if (scap_archive_summary_is_newer(&summary))
			segment->state = SCAP_SEGMENT_NEWER;
	}
	close(fd);
	return true;
}

static void note_replaced(struct scap_archive_catalog *catalog,
			  const struct scap_archive_summary *summary)
{
	for (int i = 0; i < SCAP_ARCHIVE_MOST_MERGED && summary->replaces[i]; i++) {
		struct scap_archive_segment *old = find(catalog, summary->replaces[i]);

		if (old)
			old->state = SCAP_SEGMENT_REPLACED;
	}
}

bool scap_archive_catalog_load(struct scap_archive_catalog *catalog,
			       const struct scap_archive_directory *directory, sqlite3 *index,
			       struct scap_error *error)
{
	scap_archive_catalog_free(catalog);
	if (!list_names(catalog, directory))
		return scap_fail(error, "cannot list archive %s: %m", directory->path);
	if (catalog->count)
		qsort(catalog->list, catalog->count, sizeof(*catalog->list), by_id);
	if (index)
		catalog->index_code = scap_archive_index_list(index, take_indexed, catalog);
	for (size_t i = 0; i < catalog->count; i++) {
		struct scap_archive_segment *segment = &catalog->list[i];

		segment->is_indexed &= catalog->index_code == SQLITE_OK;
		if (segment->state != SCAP_SEGMENT_SOUND &&
		    !read_summary(catalog, directory, segment, error))
			return false;
	}
	for (size_t i = 0; i < catalog->count; i++)
		note_replaced(catalog, &catalog->list[i].summary);
	if (catalog->count)
		qsort(catalog->list, catalog->count, sizeof(*catalog->list), by_age);
	return true;
}
