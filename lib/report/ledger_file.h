/* SPDX-License-Identifier: GPL-2.0-only */
/* The file behind a ledger: it follows rotation by others, and rotates itself at its size. */
#ifndef SCAP_REPORT_LEDGER_FILE_H
#define SCAP_REPORT_LEDGER_FILE_H

#include <limits.h>

#include "core/port.h"
#include "lib/base/message.h"

struct scap_ledger_file {
	const char *path;
	scap_log_fn *log;
	uint64_t most_bytes;
	int fd;
	int directory_fd; /* -1 for a pipe or a device, which is never rotated */
	char name[NAME_MAX + 1];
	bool failing, stuck, full; /* writing, reopening and rotating; each is logged once */
};

/* Close it also after a failure. flags are added to those of open(2). */
bool scap_ledger_file_open(struct scap_ledger_file *file, const char *path, int flags,
			   uint64_t most_bytes, scap_log_fn *log, struct scap_error *error);
void scap_ledger_file_close(struct scap_ledger_file *file);

/* False if this much more would exceed the size, and the file cannot be rotated. */
bool scap_ledger_file_make_room(struct scap_ledger_file *file, size_t len);

/* Returns how many lines did not reach the file. It never leaves half a line in a regular one. */
uint64_t scap_ledger_file_write(struct scap_ledger_file *file, const char *text, size_t len);

#endif
