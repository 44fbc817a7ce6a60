/* SPDX-License-Identifier: GPL-2.0-only */
/* The runs of a ledger, each by its latest line in LEDGER.runs. */
#ifndef SCAP_TOOLS_RECORDS_RUN_LIST_H
#define SCAP_TOOLS_RECORDS_RUN_LIST_H

#include "tools/ctl/record.h"

struct run {
	json_t *line;
	unsigned long long id;
	unsigned long long last_number; /* of the records that have been read */
	double whole_from;		/* when the first one after a missing one was written */
	bool is_over; /* it will write no more records; only the second look sets this */
};

/* Zero it. */
struct runs {
	struct run *list; /* by id */
	size_t count;
	const char *source;
	bool damaged; /* so there may have been others */
};

/* Takes those of the source, or for NULL all. */
void runs_read(struct runs *runs, const char *ledger_path, const char *source);
void runs_free(struct runs *runs);

/* Returns NULL if there is none. They must still be in order of their ids. */
struct run *runs_find(const struct runs *runs, unsigned long long id);

#endif
