/* SPDX-License-Identifier: GPL-2.0-only */
/* Finds the statements in Snort 3's syntax, where a rule ends with its parenthesis and not its
 * line. */
#ifndef SCAP_TRIAGE_SNORT3_LINES_H
#define SCAP_TRIAGE_SNORT3_LINES_H

#include "lib/triage/lines.h"

/*
 * As scap_lines_next(). Comments are left out, and a newline takes the place of each semicolon
 * that ends an option. What follows a content's commas becomes options: ",depth 9" is "depth:9".
 * Strings keep their escapes, and have a carriage return where they go on in the next line.
 */
bool scap_snort3_lines_next(struct scap_lines *lines, struct scap_statement *statement);

#endif
