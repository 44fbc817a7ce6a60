/* SPDX-License-Identifier: GPL-2.0-only */
/* A list of patterns, compiled, with what each worker needs to scan for them. */
#ifndef SCAP_TOOLS_DATABASE_H
#define SCAP_TOOLS_DATABASE_H

#include <hs/hs.h>

#include "tools/app/app.h"
#include "tools/scan/confirm.h"

/* The most that a scan takes at once, and what it keeps without PCRE2, for excerpts. */
#define SCAN_MAX_CHUNK 16384
#define SCAN_MIN_WINDOW 128

struct compiled_pattern {
	bool anchored;	  /* to the start of the stream */
	pcre2_code *code; /* NULL if Hyperscan's word is final; then the rest is unused */
	size_t slot;	  /* its place in database.confirmed */
	size_t context;	  /* bytes before a match that it may look at */
	bool fits_window; /* no match can be longer than the window */
};

struct scan_worker {
	hs_scratch_t *scratch;
	struct confirmer *confirmer;
	char *subject; /* a stream's window, then its chunk */
};

struct database {
	struct pattern_list patterns;
	struct compiled_pattern *compiled; /* in the order of the patterns */
	size_t *confirmed;		   /* the indexes of those that need PCRE2 */
	size_t confirmed_count;
	hs_database_t *hyperscan;
	struct scan_worker *workers;
	size_t worker_count;
	size_t window;
	bool all_matches;
};

/* Fill in the patterns first. Says what is wrong and where. Free it also after a failure. */
bool database_compile(struct database *database, const struct app_options *options);
void database_free(struct database *database);

#endif
