/* SPDX-License-Identifier: GPL-2.0-only */
/* LEDGER.looks (docs/formats.md): what the second look owes, and what it has done. */
#ifndef SCAP_TOOLS_RECORDS_LOOKS_H
#define SCAP_TOOLS_RECORDS_LOOKS_H

#include "lib/base/database.h"
#include "tools/ctl/record.h"

#define LOOKS_SUFFIX ".looks"

enum look_state { LOOK_OWED, LOOK_COMPLETE, LOOK_INCOMPLETE };

struct look {
	enum look_state state;
	uint64_t time_ns;
};

/* Each returns NULL if it fails, and says why. For a reader, a missing file is no failure. */
sqlite3 *looks_open_to_read(const char *ledger_path);
sqlite3 *looks_open_to_write(const char *ledger_path);

/* Says what has gone wrong, if anything has. */
bool looks_commit(sqlite3 *looks, bool ok);

/* Is for a flow record. looks may be NULL. */
struct look looks_find(sqlite3 *looks, const json_t *record);

/* Returns true if a range of this flow record lists what a second look makes up for. */
bool looks_is_owed(const json_t *record, const json_t *range);

#endif
