/* SPDX-License-Identifier: GPL-2.0-only */
/* Reads rule files, and Snort configurations with what they include, a statement at a time. */
#ifndef SCAP_TRIAGE_STATEMENTS_H
#define SCAP_TRIAGE_STATEMENTS_H

#include <stddef.h>
#include <stdint.h>

#include "lib/base/paths.h"
#include "lib/triage/words.h"

#define SCAP_MAX_STATEMENT 65536

struct scap_statement {
	const char *path;
	uint32_t line; /* the first */
	/* Continued lines are joined. Where one was indented, a newline stands for the indent. */
	char *text;
	const char *problem;			/* if set, the text is incomplete */
	const struct scap_variables *variables; /* as they stand here; the text is not expanded */
	bool is_snort3;				/* the text is as snort3_lines.h says */
};

enum scap_syntax {
	SCAP_SYNTAX_SNORT2, /* and Suricata's */
	SCAP_SYNTAX_SNORT3,
	SCAP_SYNTAX_GUESSED, /* for each file */
};

struct scap_statement_reader {
	/* May change the text. False ends the reading. */
	bool (*statement)(const struct scap_statement *statement, void *context);
	/* Optional. Called before a file is read; failure is 0, or why it cannot be, as errno. */
	void (*file)(const char *path, int failure, void *context);
	void *context;
	/* Optional: each NAME=VALUE of Snort's -S, which no var replaces. */
	char *const *definitions;
	size_t definition_count;
	enum scap_syntax syntax;
	/* Optional. Those of a Snort 3 set the syntax, and say what its configuration stands for.
	 */
	const struct scap_paths *settings;
};

/* Takes files, directories and globs, and reads each file once. False if it did not finish. */
bool scap_statements_read(char *const *paths, size_t count,
			  const struct scap_statement_reader *reader);

/* Words for a failure that the reader has reported. */
const char *scap_statements_failure(int failure);

#endif
