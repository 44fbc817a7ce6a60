/* SPDX-License-Identifier: GPL-2.0-only */
/* Where records go. Lines from several workers never mix. */
#ifndef SCAP_TOOLS_OUTPUT_H
#define SCAP_TOOLS_OUTPUT_H

#include "tools/app/app.h"

/* A failed write stops the capture. With live set, no line waits in a buffer. */
bool output_open(const struct app_options *options, scap_t *capture, bool live);
void output_line(const char *line, size_t len);
void output_fail(int error_number);

/* Returns false, and says why, if any line was not written. */
bool output_close(void);
uint64_t output_line_count(void);

#endif
