/* SPDX-License-Identifier: GPL-2.0-only */
/* An SQLite file of this project's: private, with a format version, and readable while written. */
#ifndef SCAP_BASE_DATABASE_H
#define SCAP_BASE_DATABASE_H

#include <sqlite3.h>
#include <stdint.h>

#include "lib/base/message.h"

#define SCAP_DATABASE_VERSION 1

struct scap_database_form {
	const char *schema;
	/* With a log, no file is opened later and readers never wait, but they must be able to
	 * write. */
	bool has_log;
};

/*
 * With a form, the file is opened for writing and made if it is missing. Without one it is only
 * read. Returns SQLITE_OK, or else another code and leaves *database NULL.
 */
int scap_database_open(const char *path, const struct scap_database_form *form, sqlite3 **database,
		       struct scap_error *error);

/* Returns true if the code means that the file's content is beyond use. */
static inline bool scap_database_is_damaged(int code)
{
	return code == SQLITE_CORRUPT || code == SQLITE_NOTADB;
}

/* Deletes the file and its log. */
void scap_database_remove(int directory_fd, const char *name);

/* The log is emptied after a transaction that has left it longer than this, at first 0. */
void scap_database_bound_log(sqlite3 *database, uint64_t bytes);

/* Returns the bytes that the file and its log take, and that emptying the log may add. */
uint64_t scap_database_size(int directory_fd, const char *name);

/*
 * types has a letter for each parameter that follows it: i for a uint64_t, d for a double, t for a
 * string, and b for a pointer and a size_t. Returns NULL on failure, which sqlite3_step() and
 * sqlite3_finalize() accept.
 */
sqlite3_stmt *scap_database_query(sqlite3 *database, const char *sql, const char *types, ...);

/* Resets a statement, and gives it new parameters. */
sqlite3_stmt *scap_database_bind(sqlite3_stmt *statement, const char *types, ...);

/* Runs a statement to its end and finalizes it. */
bool scap_database_finish(sqlite3_stmt *statement);

/* Returns the first column of a statement's first row, or 0, and finalizes it. */
uint64_t scap_database_number(sqlite3_stmt *statement);

/* These statements have no parameters. */
bool scap_database_run(sqlite3 *database, const char *sql);

/* Commits if ok, and otherwise rolls back. Returns SQLITE_OK, or what has gone wrong. */
int scap_database_commit(sqlite3 *database, bool ok);

static inline uint64_t scap_database_column(sqlite3_stmt *statement, int column)
{
	return (uint64_t)sqlite3_column_int64(statement, column);
}

#endif
