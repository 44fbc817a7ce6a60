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

/* Returns the first line of the oldest file that a log has been rotated to, or NULL. It lasts until
 * the next call. */
const char *tail_oldest_line(const char *path);

#endif
