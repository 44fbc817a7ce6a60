/* SPDX-License-Identifier: GPL-2.0-only */
/* What the applications share: each describes itself and hands over to app_main(). */
#ifndef SCAP_TOOLS_APP_H
#define SCAP_TOOLS_APP_H

#include <streamcap/scap.h>

#include "core/port.h"
#include "tools/app/say.h"

#define APP_MAX_PATTERN_FILES 64

/* The groups of options that an application can take. */
enum app_feature {
	APP_PAYLOAD = 1 << 0,
	APP_PATTERNS = 1 << 1,
	APP_MATCHES = 1 << 2,
};

struct app_options {
	const char *source; /* as scap_create() takes it */
	const char *output;
	const char *filter;
	const char *pattern_files[APP_MAX_PATTERN_FILES];
	size_t pattern_file_count;
	int workers;
	int memory;
	int cutoff;
	int timeout_s;
	int flush_ms; /* negative until the source has decided it */
	int window;
	uint64_t state_memory;
	bool strict;
	bool checksums;
	bool all_matches;
};

struct app {
	const char *name;
	const char *purpose;
	unsigned features;
	int cutoff;
	int chunk_size;	  /* 0 for the library's default */
	bool needs_times; /* it calls chunk_divide() */

	/* Each may be NULL. prepare() reports its own failure, and release() follows even then. */
	bool (*prepare)(const struct app_options *options);
	void (*on_data)(stream_t *sd);
	void (*on_stream_end)(stream_t *sd);
	/* Once, after both streams have ended. Either is NULL if that side sent nothing. */
	void (*on_connection_end)(stream_t *to_server, stream_t *to_client);
	void (*summarize)(void);
	void (*release)(void);
};

int app_main(const struct app *app, int argc, char **argv);

/* In a callback: no more data from this stream, which may be NULL. */
void app_discard(stream_t *sd);

#endif
