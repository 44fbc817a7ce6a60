/* SPDX-License-Identifier: GPL-2.0-only */
/* The output of stream_dump: one JSON object a line, from any thread. */
#ifndef TESTS_STREAM_PRINT_H
#define TESTS_STREAM_PRINT_H

#include <streamcap/scap.h>

/* A stream's user_state points into this array, and is printed as an index. */
extern char stream_serials[1 << 24];

void print_stream(const char *event, stream_t *sd, int concurrent);
void print_stats(const char *event, scap_t *sc);
void print_error(const char *call, scap_t *sc);

#endif
