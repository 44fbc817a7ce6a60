/* SPDX-License-Identifier: GPL-2.0-only */
/* The alerts that have been raised already, live or late, so that none is written twice. */
#ifndef SCAP_TOOLS_REINSPECT_KNOWN_H
#define SCAP_TOOLS_REINSPECT_KNOWN_H

#include "tools/reinspect/plan.h"

/* Takes a line of a log, as tail_read() gives it. The context is LEDGER.looks. */
bool known_add_line(void *looks, const char *line);

/* Forgets the oldest, if there are too many. */
void known_trim(sqlite3 *looks);

/* From the closest match. Each is tried on all of a pass's alerts before the next. */
enum known_match {
	KNOWN_SAME_PACKET,
	KNOWN_SAME_FLOW,
	KNOWN_AT_TIMEOUT,
	KNOWN_SAME_SOURCE,
	KNOWN_MATCHES
};

/* Returns true if a known alert stands for this one. In one pass, each stands for only one. */
bool known_claim(sqlite3 *looks, uint64_t pass, enum known_match match, const struct alert *alert,
		 const struct plan *plan);

#endif
