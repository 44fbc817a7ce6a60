/* SPDX-License-Identifier: GPL-2.0-only */
/* Reads the files that rules refer to: a row on each line, with commas between its fields. */
#ifndef SCAP_TRIAGE_LIST_FILE_H
#define SCAP_TRIAGE_LIST_FILE_H

#include <stdint.h>

#include "lib/base/message.h"

/* Is warned of a file that is missing or malformed, and gets notice of a limit that is reached. */
struct scap_listener {
	void (*hear)(enum scap_log_level level, const char *text, void *context);
	void *context;
};

void scap_tell(const struct scap_listener *listener, enum scap_log_level level, const char *format,
	       ...) SCAP_PRINTF(3);

enum scap_row { SCAP_ROW_TAKEN, SCAP_ROW_MALFORMED, SCAP_ROW_TOO_MANY };

struct scap_list_reader {
	enum scap_row (*take)(char *row, void *context);
	void *context;
	const char *expected;		      /* what a row should be, for the warning */
	const struct scap_listener *listener; /* or NULL */
};

/*
 * Returns the worst that has happened to a row. It goes on after one that is malformed, and a
 * file that cannot be read counts as one.
 */
enum scap_row scap_list_file_read(const char *path, const struct scap_list_reader *reader);

/* Puts the directory, which may be NULL, before a relative name. The path has PATH_MAX bytes. */
void scap_list_file_locate(char *path, const char *directory, const char *name);

/* The reputations that a rule asks for. All zeros is any. */
struct scap_comparison {
	uint64_t operand;
	bool refuses_less, refuses_equal, refuses_greater;
};

/* Takes an operator such as < or >=, and a number. What it does not understand admits all. */
struct scap_comparison scap_comparison_parse(const char *symbol, const char *operand);

bool scap_comparison_admits(const struct scap_comparison *comparison, uint64_t value);

#endif
