/* SPDX-License-Identifier: GPL-2.0-only */
/* Turns the ledger into debts in LEDGER.looks, and settles them. Each function says what goes
 * wrong. */
#ifndef SCAP_TOOLS_REINSPECT_DEBTS_H
#define SCAP_TOOLS_REINSPECT_DEBTS_H

#include "tools/ctl/tuple.h"
#include "tools/records/looks.h"
#include "tools/records/run_list.h"

enum debt_kind {
	DEBT_FLOW,
	DEBT_NEW_FLOWS, /* a time in which packets without a flow record were shed */
	DEBT_ALL_FLOWS, /* a time in which any flow may have had packets withheld */
};

struct debt {
	uint64_t row;
	enum debt_kind kind;
	union scap_flow_key tuple; /* side 0 is the client */
	uint64_t start_ns, end_ns, bytes;
	bool is_complete;
};

/* All zeros is the empty list. */
struct debts {
	struct debt *list;
	size_t count;
	uint64_t bytes;
};

/*
 * The runs have been read just before. It notes which of them are over. The live engine's alerts
 * before logged_since_ns may have been deleted.
 */
bool debts_read_ledger(sqlite3 *looks, const char *ledger, struct runs *runs,
		       uint64_t logged_since_ns);

/* Adds a run's debts that have ended by this time, as far as one pass has room. */
bool debts_take(sqlite3 *looks, const struct run *run, uint64_t until_ns, struct debts *debts);

/* Records the outcome of a pass that has begun at start_ns. */
bool debts_settle(sqlite3 *looks, const struct debts *debts, uint64_t start_ns, uint64_t alerts);

/* Returns true unless this record of the ledger is still owed, or has yet to be read. */
bool debts_is_paid(void *looks, uint64_t run, uint64_t number);

#endif
