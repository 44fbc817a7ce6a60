/* SPDX-License-Identifier: GPL-2.0-only */
/* Joins the continued lines of one file, and leaves its comments out. */
#ifndef SCAP_TRIAGE_LINES_H
#define SCAP_TRIAGE_LINES_H

#include <stdio.h>

#include "lib/triage/statements.h"

/* A line past SCAP_MAX_STATEMENT is left out. One past this ends the file. */
#define SCAP_LONGEST_LINE (16U << 20)

struct scap_lines {
	FILE *file;
	uint32_t count;
	uint32_t line_len;
	bool are_rows; /* a backslash does not continue them; the caller may set it once open */
};

/* Returns 0 or an errno, which is EILSEQ for a file that is not text. */
int scap_lines_open(struct scap_lines *lines, const char *path);

/* Fills all but the path; the text has room for SCAP_MAX_STATEMENT bytes. False at the end. */
bool scap_lines_next(struct scap_lines *lines, struct scap_statement *statement);

/* Gives every kind of line end as a newline. */
int scap_lines_next_byte(struct scap_lines *lines);

/* Returns 0, or an errno if reading had failed, which is EMSGSIZE for too long a line. */
int scap_lines_close(struct scap_lines *lines);

#endif
