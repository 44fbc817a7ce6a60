/* SPDX-License-Identifier: GPL-2.0-only */
/* The fields that the applications' records have in common. */
#ifndef SCAP_TOOLS_RECORD_H
#define SCAP_TOOLS_RECORD_H

#include <streamcap/scap.h>

#include "lib/base/json.h"

/* Callers bound their strings, so that a record fits even if every byte needs an escape. */
#define RECORD_MAX_STRING_BYTES (32 * 1024)

void record_set_source(const char *source);

/* Starts a record about the connection of this stream. A thread builds one at a time. */
struct scap_json record_begin(const char *type, const stream_hdr *stream);

/* The times, the counts of each direction and the manner of ending. One stream may be NULL. */
void record_add_totals(struct scap_json *json, const stream_t *to_server,
		       const stream_t *to_client);
void record_write(struct scap_json *json);

const char *record_direction_name(int direction);

#endif
