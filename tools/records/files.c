/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/records/files.h"

#include <float.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "core/port.h"
#include "tools/records/rotation.h"

/* Over twice the longest record that a sensor can write. */
#define LONGEST_LINE_KIB 64

/* A power cut can leave megabytes of zeros before good records. More than this is no ledger. */
#define MOST_JUNK_MIB 64
#define MOST_JUNK_LINES 10000

#define MOST_COMPLAINTS 3

static bool is_blank(const char *line, size_t len)
{
	return strspn(line, " \t\r\n") == len;
}

/* NULL if it is no record. Its length is given, since a crash can leave zeros in a file. */
static json_t *parse_line(const char *line, size_t len, struct scap_error *error)
{
	json_error_t syntax;
	json_t *record = json_loadb(line, len, 0, &syntax);

	if (!record)
		scap_fail(error, "it is not JSON in UTF-8: %s", syntax.text);
	else if (record_check_version(record, error))
		return record;
	json_decref(record);
	return NULL;
}

/* Returns its length, or 0 at the end. A long one comes in parts, each valid until the next. */
static size_t read_line(gzFile file, const char **line)
{
	static char text[(LONGEST_LINE_KIB << 10) + 1];
	z_off_t before = gztell(file);

	*line = text;
	return gzgets(file, text, sizeof(text)) ? (size_t)(gztell(file) - before) : 0;
}

static void note_damage(struct reading *reading, double until)
{
	reading->damaged_until = SCAP_MAX(reading->damaged_until, until);
}

/* The times of a pipe or a device say nothing of what comes out of it. */
static double changed_at(const char *path)
{
	struct stat status;

	return stat(path, &status) == 0 && S_ISREG(status.st_mode) ? (double)status.st_mtime + 1 :
								     DBL_MAX;
}

struct progress {
	const char *path;
	unsigned long long line, bad_lines;
	size_t junk_bytes, junk_lines; /* since the last record */
};

static void note_bad_line(struct progress *progress, const char *why)
{
	progress->junk_lines++;
	if (progress->bad_lines++ < MOST_COMPLAINTS)
		ctl_say("%s, line %llu: %s", progress->path, progress->line, why);
}

static void take_line(const char *line, size_t len, struct progress *progress,
		      struct reading *reading, bool *undated)
{
	struct scap_error error;
	json_t *record = NULL;

	if (len == LONGEST_LINE_KIB << 10 && line[len - 1] != '\n')
		scap_fail(&error, "it is longer than %d KiB", LONGEST_LINE_KIB);
	else if (is_blank(line, len))
		return;
	else
		record = parse_line(line, len, &error);
	if (!record) {
		note_bad_line(progress, error.text);
		*undated = true;
		return;
	}
	if (*undated && record_seconds(record, "written") > 0) {
		note_damage(reading, record_seconds(record, "written"));
		*undated = false;
	}
	progress->junk_bytes = progress->junk_lines = 0;
	reading->take(record, reading->context);
	json_decref(record);
}

static bool is_worth_reading(const struct progress *progress)
{
	if (progress->junk_bytes > (size_t)MOST_JUNK_MIB << 20)
		return ctl_say("%s has %d MiB without a record; the rest is not read",
			       progress->path, MOST_JUNK_MIB);
	return progress->junk_lines < MOST_JUNK_LINES ||
	       ctl_say("%s has %d lines in a row that are not records; the rest is not read",
		       progress->path, MOST_JUNK_LINES);
}

/* Returns false if it ends with damage that no later record dates. */
static bool read_lines(const char *path, gzFile file, struct reading *reading)
{
	struct progress progress = { .path = path, .line = 1 };
	bool undated = false, at_start = true;
	const char *line;

	for (size_t len; (len = read_line(file, &line)); progress.line += at_start) {
		progress.junk_bytes += len;
		if (at_start)
			take_line(line, len, &progress, reading, &undated);
		if (!is_worth_reading(&progress))
			return false;
		at_start = line[len - 1] == '\n';
	}
	if (progress.bad_lines > MOST_COMPLAINTS)
		ctl_say("%s has %llu more such lines", path, progress.bad_lines - MOST_COMPLAINTS);
	return !undated;
}

void ledger_read_file(const char *path, struct reading *reading)
{
	gzFile file = gzopen(path, "rb");
	bool whole = file ? read_lines(path, file, reading) : ctl_say("cannot open %s: %m", path);

	if (file) {
		int code;
		const char *trouble = gzerror(file, &code);

		if (code != Z_OK)
			whole = ctl_say("cannot read all of %s", trouble);
		gzclose(file);
	}
	if (!whole)
		note_damage(reading, changed_at(path));
}

/* By its first record, since a copy's own times say nothing. */
static double begun_at(const char *path)
{
	gzFile file = gzopen(path, "rb");
	struct scap_error unused;
	json_t *record = NULL;
	const char *line;
	double written;
	size_t len;

	if (!file)
		return 0;
	len = read_line(file, &line);
	if (len)
		record = parse_line(line, len, &unused);
	written = record ? record_seconds(record, "written") : changed_at(path);
	json_decref(record);
	gzclose(file);
	return written;
}

void ledger_read_rotated(const char *path, struct reading *reading)
{
	static struct rotated found[ROTATION_MOST];
	size_t count = rotation_find(path, begun_at, found);

	for (size_t i = 0; i < count; i++) {
		ledger_read_file(found[i].path, reading);
		free(found[i].path);
	}
	/* After a rotation there is none until the next run. */
	if (!count || access(path, F_OK) == 0)
		ledger_read_file(path, reading);
}
