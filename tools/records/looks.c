/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/records/looks.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/report/counters.h"

static const char schema[] =
	"CREATE TABLE IF NOT EXISTS files(first_line INTEGER PRIMARY KEY, read INTEGER, size INTEGER,"
	" seen_ns INTEGER);"
	"CREATE TABLE IF NOT EXISTS runs(run INTEGER PRIMARY KEY, flows INTEGER, bytes INTEGER,"
	" records INTEGER);"
	"CREATE TABLE IF NOT EXISTS last_records(run INTEGER PRIMARY KEY, number INTEGER,"
	" written_ns INTEGER);"
	"CREATE TABLE IF NOT EXISTS marked(archive TEXT PRIMARY KEY, alert INTEGER);"
	"CREATE TABLE IF NOT EXISTS debts(run INTEGER, number INTEGER, kind INTEGER, tuple BLOB,"
	" start_ns INTEGER, end_ns INTEGER, bytes INTEGER, ongoing INTEGER, state INTEGER,"
	" looked_ns INTEGER, UNIQUE(run, number));"
	"CREATE INDEX IF NOT EXISTS owed ON debts(run, ongoing, kind, bytes) WHERE state = 0;"
	"CREATE INDEX IF NOT EXISTS ongoing ON debts(run, tuple) WHERE ongoing;"
	"CREATE TABLE IF NOT EXISTS alerts(rule INTEGER, source BLOB, flow BLOB, time_ns INTEGER,"
	" is_fast INTEGER, matched INTEGER);"
	"CREATE INDEX IF NOT EXISTS by_flow ON alerts(rule, flow, time_ns);"
	"CREATE INDEX IF NOT EXISTS by_source ON alerts(rule, source, time_ns);"
	"CREATE TABLE IF NOT EXISTS spools(start_ns INTEGER, packets INTEGER,"
	" PRIMARY KEY(start_ns, packets));"
	"CREATE TABLE IF NOT EXISTS passes(start_ns INTEGER, end_ns INTEGER, flows INTEGER,"
	" incomplete INTEGER, bytes INTEGER, alerts INTEGER);";

static sqlite3 *open_looks(const char *path, const struct scap_database_form *form)
{
	struct scap_error error;
	sqlite3 *looks;
	int code = scap_database_open(path, form, &looks, &error);

	if (code != SQLITE_OK)
		ctl_say("%s%s", error.text,
			scap_database_is_damaged(code) ?
				"; delete it, and the second look begins anew" :
				"");
	return looks;
}

sqlite3 *looks_open_to_read(const char *ledger_path)
{
	char path[PATH_MAX + sizeof(LOOKS_SUFFIX)];
	struct stat status;

	snprintf(path, sizeof(path), "%s" LOOKS_SUFFIX, ledger_path);
	return stat(path, &status) == 0 && status.st_size ? open_looks(path, NULL) : NULL;
}

/* Whoever may read the ledger should get the same answers from it. */
sqlite3 *looks_open_to_write(const char *ledger_path)
{
	char path[PATH_MAX + sizeof(LOOKS_SUFFIX)];
	struct stat ledger;
	int fd;

	snprintf(path, sizeof(path), "%s" LOOKS_SUFFIX, ledger_path);
	fd = stat(ledger_path, &ledger) == 0 ?
		     open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600) :
		     -1;
	if (fd >= 0 && fchown(fd, geteuid() ? geteuid() : ledger.st_uid, ledger.st_gid) == 0)
		fchmod(fd, 0600 | (ledger.st_mode & S_IRGRP));
	if (fd >= 0)
		close(fd);
	return open_looks(path, &(struct scap_database_form){ .schema = schema });
}

bool looks_commit(sqlite3 *looks, bool ok)
{
	int code = scap_database_commit(looks, ok);

	return code == SQLITE_OK ||
	       ctl_say("cannot write %s: %s", sqlite3_db_filename(looks, "main"),
		       sqlite3_errstr(code));
}

struct look looks_find(sqlite3 *looks, const json_t *record)
{
	sqlite3_stmt *query =
		looks ? scap_database_query(
				looks,
				"SELECT state, looked_ns FROM debts WHERE run = ? AND number = ?"
				" AND kind = 0",
				"ii", (uint64_t)record_count(record, "run"),
				(uint64_t)record_count(record, "number")) :
			NULL;
	struct look look = { .state = LOOK_OWED };

	if (query && sqlite3_step(query) == SQLITE_ROW)
		look = (struct look){ (enum look_state)scap_database_column(query, 0),
				      scap_database_column(query, 1) };
	sqlite3_finalize(query);
	return look;
}

bool looks_is_owed(const json_t *record, const json_t *range)
{
	enum scap_reason reason = 0;

	while (reason < SCAP_REASONS &&
	       strcmp(scap_reason_name(reason), record_text(range, "reason")) != 0)
		reason++;
	return scap_reason_is_owed(reason, record_flag(record, "dry_run"));
}
