/* SPDX-License-Identifier: GPL-2.0-only */
/* scapctl spool list. */
#include <inttypes.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "tools/spool/commands.h"
#include "tools/spool/input.h"

#define TIME_SIZE sizeof("2000-01-01T00:00:00Z")

static void format_time(char *text, uint64_t time_ns)
{
	time_t seconds = (time_t)(time_ns / SCAP_NS_PER_S);
	struct tm parts;

	strftime(text, TIME_SIZE, "%FT%TZ", gmtime_r(&seconds, &parts));
}

static void print_row(const struct spool_input *input)
{
	const struct scap_span *span = &input->survey.packets;
	const char *state = span->packets ? "left" : "empty";
	char first[TIME_SIZE] = "-", last[TIME_SIZE] = "-";
	struct scap_error path;

	if (span->packets) {
		format_time(first, span->start_ns);
		format_time(last, span->end_ns);
	}
	scap_fail(&path, "%s", input->path); /* replaces control characters */
	printf("%-6s  %-15s  %11" PRIu64 "  %-20s  %-20s  %s\n", input->in_use ? "in use" : state,
	       *input->interface ? input->interface : "-", span->packets, first, last, path.text);
}

bool spool_list(char *const *arguments, int count)
{
	struct spool_paths paths;
	bool ok = spool_paths_find(&paths, arguments, count), titled = false;

	for (size_t i = 0; i < paths.count; i++) {
		struct spool_input input;

		if (!spool_input_open(&input, paths.list[i])) {
			ok = false;
			continue;
		}
		close(input.fd);
		if (!titled)
			printf("%-6s  %-15s  %11s  %-20s  %-20s  %s\n", "STATE", "INTERFACE",
			       "PACKETS", "FIRST", "LAST", "FILE");
		titled = true;
		print_row(&input);
	}
	spool_paths_free(&paths);
	return (fflush(stdout) == 0 || spool_say("cannot write the list: %m")) && ok;
}
