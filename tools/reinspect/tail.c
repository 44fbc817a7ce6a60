/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/reinspect/tail.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <xxhash.h>
#include <zlib.h>

#include "lib/base/system.h"
#include "tools/records/rotation.h"
#include "tools/reinspect/pause.h"

/* An alert with its payload can be long. A longer line is passed over. */
#define MOST_LINE (16 << 20)

/* Readers of the database wait while a transaction commits. */
#define LINES_PER_COMMIT 50000

#define FORGET_NS (SCAP_NS_PER_S * 400 * 86400)

struct tail {
	sqlite3 *looks;
	tail_take_fn *take;
	void *context;
	gzFile file;
	uint64_t id, read;
};

static char line[MOST_LINE];
static struct rotated found[ROTATION_MOST];

/* Returns false at the end, and at a line that is still being written. */
static bool next_line(gzFile file)
{
	bool is_whole = true;

	for (;;) {
		z_off_t before = gztell(file);
		size_t len = gzgets(file, line, MOST_LINE) ? (size_t)(gztell(file) - before) : 0;

		if (!len)
			return false;
		if (line[len - 1] == '\n' && is_whole)
			return true;
		is_whole = line[len - 1] == '\n';
	}
}

/* A size of 0 says that there is more to read. */
static bool note_place(const struct tail *tail, uint64_t size)
{
	return scap_database_finish(
		scap_database_query(tail->looks, "REPLACE INTO files VALUES(?, ?, ?, ?)", "iiii",
				    tail->id, tail->read, size, scap_clock_ns(CLOCK_REALTIME)));
}

static bool read_rest(struct tail *tail, uint64_t size)
{
	bool ok = true, has_more = gzseek(tail->file, (z_off_t)tail->read, SEEK_SET) >= 0;

	while (ok && has_more && !pause_is_told_to_end()) {
		ok = scap_database_run(tail->looks, "BEGIN IMMEDIATE");
		for (int i = 0; ok && i < LINES_PER_COMMIT && (has_more = next_line(tail->file));
		     i++) {
			ok = tail->take(tail->context, line);
			tail->read = (uint64_t)gztell(tail->file);
		}
		ok = looks_commit(tail->looks, ok && note_place(tail, has_more ? 0 : size));
	}
	return ok && !has_more;
}

static bool read_file(struct tail *tail, const char *path)
{
	struct stat status;
	bool ok = true;

	if (stat(path, &status) != 0)
		return errno == ENOENT || ctl_say("cannot open %s: %m", path);
	if (!S_ISREG(status.st_mode))
		return ctl_say("%s is not a regular file", path);
	tail->file = gzopen(path, "rbe");
	if (!tail->file)
		return ctl_say("cannot open %s: %m", path);
	if (next_line(tail->file)) {
		tail->id = XXH3_64bits(line, strlen(line));
		tail->read = scap_database_number(scap_database_query(
			tail->looks, "SELECT read FROM files WHERE first_line = ?", "i", tail->id));
		/* To seek in a compressed file is to read it. */
		if (!scap_database_number(scap_database_query(
			    tail->looks, "SELECT 1 FROM files WHERE first_line = ? AND size = ?",
			    "ii", tail->id, (uint64_t)status.st_size)))
			ok = read_rest(tail, (uint64_t)status.st_size);
	}
	gzclose(tail->file);
	return ok;
}

static double changed_at(const char *path)
{
	struct stat status;

	return stat(path, &status) == 0 ? (double)status.st_mtime : 0;
}

bool tail_read(sqlite3 *looks, const char *path, tail_take_fn *take, void *context)
{
	struct tail tail = { .looks = looks, .take = take, .context = context };
	size_t count = rotation_find(path, changed_at, found);
	bool ok = true;

	for (size_t i = 0; i < count; i++) {
		ok = ok && read_file(&tail, found[i].path);
		free(found[i].path);
	}
	scap_database_finish(scap_database_query(looks, "DELETE FROM files WHERE seen_ns < ?", "i",
						 scap_clock_ns(CLOCK_REALTIME) - FORGET_NS));
	return ok && read_file(&tail, path);
}

/* Returns true at the first line that counts, and notes if it has passed over any. */
static bool find_line(const char *path, tail_test_fn *counts, bool *has_others)
{
	struct stat status;
	gzFile file =
		stat(path, &status) == 0 && S_ISREG(status.st_mode) ? gzopen(path, "rbe") : NULL;
	bool is_found = false;

	if (!file)
		return false;
	while (!is_found && next_line(file)) {
		is_found = counts(line);
		*has_others |= !is_found;
	}
	gzclose(file);
	return is_found;
}

const char *tail_oldest_line(const char *path, tail_test_fn *counts, bool *has_only_others)
{
	size_t count = rotation_find(path, changed_at, found);
	bool has_line = false, has_others = false;

	for (size_t i = 0; i < count; i++) {
		has_line = has_line || find_line(found[i].path, counts, &has_others);
		free(found[i].path);
	}
	*has_only_others = !has_line && !find_line(path, counts, &has_others) && has_others;
	return has_line ? line : NULL;
}
