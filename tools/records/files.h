/* SPDX-License-Identifier: GPL-2.0-only */
/* Reads a ledger's files, plain or gzipped, a record at a time. Each says what goes wrong. */
#ifndef SCAP_TOOLS_RECORDS_FILES_H
#define SCAP_TOOLS_RECORDS_FILES_H

#include "tools/ctl/record.h"

struct reading {
	void (*take)(json_t *record, void *context);
	void *context;
	double damaged_until; /* what could not be read was written by then; 0 if all could */
};

void ledger_read_file(const char *path, struct reading *reading);

/* The same with what it has been rotated to (.old, .1, .2.gz, -20260101), oldest first. */
void ledger_read_rotated(const char *path, struct reading *reading);

#endif
