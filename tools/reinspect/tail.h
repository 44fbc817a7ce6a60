/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Reads what has been added to a log since the last time, also if it has been rotated or compressed
 * meanwhile. A file is known by its first line, and the place in it is kept in LEDGER.looks.
 */
#ifndef SCAP_TOOLS_REINSPECT_TAIL_H
#define SCAP_TOOLS_REINSPECT_TAIL_H

#include "tools/records/looks.h"

/* Returns false if the database has failed. The line ends with its newline. */
typedef bool tail_take_fn(void *context, const char *line);

/* What take writes to the database is committed together with the place. It says what goes wrong.
 */
bool tail_read(sqlite3 *looks, const char *path, tail_take_fn *take, void *context);

typedef bool tail_test_fn(const char *line);

/*
 * Returns the oldest line that counts in the files that a log has been rotated to, or NULL. It
 * lasts until the next call. has_only_others tells that the whole log has lines, but none counts.
 */
const char *tail_oldest_line(const char *path, tail_test_fn *counts, bool *has_only_others);

#endif
