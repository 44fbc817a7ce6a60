/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/base/database.h"

#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/port.h"
#include "lib/base/log_file.h"

#define BUSY_MS 10000
#define PAGE_SIZE 4096

#define WRITER_SETTINGS              \
	"PRAGMA synchronous=NORMAL;" \
	"PRAGMA secure_delete=OFF; PRAGMA temp_store=MEMORY; PRAGMA cache_size=-16384;"

static const char log_suffix[] = "-wal";
static const char *const suffixes[] = { log_suffix, "-shm", "" };

/* SQLite would make the file readable by all, and refuses links in the directory's path too. */
static bool prepare_file(const char *path, bool creates, char real[PATH_MAX])
{
	const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
	char parent[PATH_MAX];
	int directory_fd;

	snprintf(parent, sizeof(parent), "%s", path);
	if (!realpath(dirname(parent), real))
		return false;
	if (creates && (directory_fd = open(real, O_PATH | O_DIRECTORY | O_CLOEXEC)) >= 0) {
		int fd = scap_file_create_private(directory_fd, name, O_RDWR | O_EXCL);

		if (fd >= 0)
			close(fd);
		close(directory_fd);
	}
	snprintf(real + strlen(real), PATH_MAX - strlen(real), "/%s", name);
	return true;
}

static int set_up(sqlite3 *database, const struct scap_database_form *form, uint64_t *version)
{
	sqlite3_stmt *query;
	char stamp[32];
	int code;

	sqlite3_busy_timeout(database, BUSY_MS);
	/* Root may open a file that the engine's user has written. */
	sqlite3_db_config(database, SQLITE_DBCONFIG_DEFENSIVE, 1, NULL);
	sqlite3_db_config(database, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
	/* The last to close it leaves the log, empty: a reader that may not write could make none.
	 */
	sqlite3_file_control(database, NULL, SQLITE_FCNTL_PERSIST_WAL, &(int){ 1 });
	query = scap_database_query(database, "PRAGMA user_version", "");
	code = query ? sqlite3_step(query) : sqlite3_errcode(database);
	*version = code == SQLITE_ROW ? scap_database_column(query, 0) : 0;
	sqlite3_finalize(query);
	if (code != SQLITE_ROW)
		return code;
	if (*version > SCAP_DATABASE_VERSION)
		return *version <= UINT8_MAX ? SQLITE_MISMATCH : SQLITE_CORRUPT;
	scap_database_run(database, "PRAGMA journal_size_limit=0");
	if (!form)
		return *version ? SQLITE_OK : SQLITE_EMPTY;
	/* auto_vacuum must come before the first table. It gives deleted rows' space back. */
	if ((!*version && !scap_database_run(database, "PRAGMA auto_vacuum=FULL")) ||
	    !scap_database_run(database, WRITER_SETTINGS) ||
	    (form->has_log && !scap_database_run(database, "PRAGMA journal_mode=WAL")))
		return sqlite3_errcode(database);
	scap_database_bound_log(database, 0);
	if (*version)
		return SQLITE_OK;
	snprintf(stamp, sizeof(stamp), "PRAGMA user_version=%d", SCAP_DATABASE_VERSION);
	return scap_database_commit(database, scap_database_run(database, "BEGIN IMMEDIATE") &&
						      scap_database_run(database, form->schema) &&
						      scap_database_run(database, stamp));
}

int scap_database_open(const char *path, const struct scap_database_form *form, sqlite3 **database,
		       struct scap_error *error)
{
	char real[PATH_MAX];
	uint64_t version = 0;
	int code = SQLITE_CANTOPEN;

	*database = NULL;
	/* A reader asks for writing too, so that it can empty the log if it is the last. */
	if (prepare_file(path, form, real))
		code = sqlite3_open_v2(
			real, database,
			SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOFOLLOW | SQLITE_OPEN_NOMUTEX, NULL);
	if (code == SQLITE_OK)
		code = set_up(*database, form, &version);
	if (code == SQLITE_OK)
		return code;
	if (code == SQLITE_MISMATCH)
		scap_fail(error, "%s has format version %llu; use the release that wrote it", path,
			  (unsigned long long)version);
	else
		scap_fail(error, "cannot open %s: %s", path,
			  code == SQLITE_EMPTY	  ? "it is empty" :
			  code == SQLITE_CANTOPEN ? strerror(sqlite3_system_errno(*database)) :
						    sqlite3_errstr(code));
	sqlite3_close(*database);
	*database = NULL;
	return code;
}

void scap_database_remove(int directory_fd, const char *name)
{
	for (size_t i = 0; i < SCAP_COUNT_OF(suffixes); i++) {
		char file[PATH_MAX];

		snprintf(file, sizeof(file), "%s%s", name, suffixes[i]);
		unlinkat(directory_fd, file, 0);
	}
}

static int on_commit(void *most_pages, sqlite3 *database, const char *name, int pages)
{
	if ((uintptr_t)pages > (uintptr_t)most_pages)
		sqlite3_wal_checkpoint_v2(database, name, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL);
	return SQLITE_OK;
}

void scap_database_bound_log(sqlite3 *database, uint64_t bytes)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	sqlite3_wal_hook(database, on_commit, (void *)(uintptr_t)(bytes / PAGE_SIZE));
}

uint64_t scap_database_size(int directory_fd, const char *name)
{
	uint64_t size = 0;

	for (size_t i = 0; i < SCAP_COUNT_OF(suffixes); i++) {
		char file[PATH_MAX];
		struct stat status;

		snprintf(file, sizeof(file), "%s%s", name, suffixes[i]);
		if (fstatat(directory_fd, file, &status, AT_SYMLINK_NOFOLLOW) == 0)
			size += (uint64_t)status.st_size * (suffixes[i] == log_suffix ? 2 : 1);
	}
	return size;
}

static void bind_all(sqlite3_stmt *statement, const char *types, va_list values)
{
	for (int i = 1; statement && *types; i++, types++) {
		if (*types == 'i') {
			sqlite3_bind_int64(statement, i, (sqlite3_int64)va_arg(values, uint64_t));
		} else if (*types == 'd') {
			sqlite3_bind_double(statement, i, va_arg(values, double));
		} else if (*types == 't') {
			sqlite3_bind_text(statement, i, va_arg(values, const char *), -1,
					  SQLITE_STATIC);
		} else {
			const void *bytes = va_arg(values, const void *);

			sqlite3_bind_blob(statement, i, bytes, (int)va_arg(values, size_t),
					  SQLITE_STATIC);
		}
	}
}

sqlite3_stmt *scap_database_query(sqlite3 *database, const char *sql, const char *types, ...)
{
	sqlite3_stmt *statement = NULL;
	va_list values;

	sqlite3_prepare_v2(database, sql, -1, &statement, NULL);
	va_start(values, types);
	bind_all(statement, types, values);
	va_end(values);
	return statement;
}

sqlite3_stmt *scap_database_bind(sqlite3_stmt *statement, const char *types, ...)
{
	va_list values;

	sqlite3_reset(statement);
	va_start(values, types);
	bind_all(statement, types, values);
	va_end(values);
	return statement;
}

bool scap_database_finish(sqlite3_stmt *statement)
{
	int code = sqlite3_step(statement);

	sqlite3_finalize(statement);
	return code == SQLITE_DONE;
}

uint64_t scap_database_number(sqlite3_stmt *statement)
{
	uint64_t number =
		sqlite3_step(statement) == SQLITE_ROW ? scap_database_column(statement, 0) : 0;

	sqlite3_finalize(statement);
	return number;
}

bool scap_database_run(sqlite3 *database, const char *sql)
{
	return sqlite3_exec(database, sql, NULL, NULL, NULL) == SQLITE_OK;
}

int scap_database_commit(sqlite3 *database, bool ok)
{
	int code = SQLITE_OK;

	if (!ok || !scap_database_run(database, "COMMIT")) {
		code = sqlite3_errcode(database) ?: SQLITE_ERROR;
		scap_database_run(database, "ROLLBACK");
	}
	return code;
}
