/* SPDX-License-Identifier: GPL-2.0-only */
/* Searches one stream for a database's patterns, chunk by chunk. */
#ifndef SCAP_TOOLS_SCAN_H
#define SCAP_TOOLS_SCAN_H

#include "tools/scan/database.h"

#define SCAN_EXCERPT_SIZE 64

struct scan;

struct finding {
	size_t pattern;
	uint64_t offset;     /* in the stream, of the byte after the match or the bytes searched */
	const char *limit;   /* NULL for a match; otherwise what kept PCRE2 from deciding */
	const char *excerpt; /* the bytes that lead up to the offset */
	size_t excerpt_len;
};

typedef void scan_report(stream_t *sd, const struct finding *finding, void *argument);

/* Returns NULL when the budget is spent. */
struct scan *scan_open(const struct database *database, const stream_t *sd);

/* In a data callback. Chunks must not overlap. */
void scan_chunk(struct scan *scan, stream_t *sd, scan_report *report, void *argument);

/* At the stream's end: reports what was waiting for further bytes. */
void scan_finish(struct scan *scan, stream_t *sd, scan_report *report, void *argument);

/* scan may be NULL. */
void scan_free(struct scan *scan);

#endif
