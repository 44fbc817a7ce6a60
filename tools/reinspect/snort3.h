/* SPDX-License-Identifier: GPL-2.0-only */
/* Turns the command line of a live Snort 3 into that of a second engine, and reads its totals. */
#ifndef SCAP_TOOLS_REINSPECT_SNORT3_H
#define SCAP_TOOLS_REINSPECT_SNORT3_H

#include <limits.h>
#include <stdint.h>

#include "lib/base/paths.h"

/* These let it pick up flows without a handshake. */
#define SNORT3_MIDSTREAM                                        \
	"--lua=\nif stream then stream.require_3whs = nil end " \
	"if stream_tcp then stream_tcp.require_3whs = nil end"

struct snort3_findings {
	bool is_json;
	const char *alerts_name;    /* of the second engine's log */
	char live_alerts[PATH_MAX]; /* a pattern for the live logs, or empty if there is none to use
				     */
	char user[LOGIN_NAME_MAX];  /* that it becomes, or empty */
};

/* The command's options begin at the word first. It says what goes wrong. */
bool snort3_replace_options(struct scap_paths *command, size_t first,
			    struct snort3_findings *found);

/* All zeros before the first line. */
struct snort3_totals {
	bool has_rules;
	uint64_t packets;
	bool is_among_services;
};

/* Takes each line that it has printed. */
void snort3_note_line(struct snort3_totals *totals, const char *line);

#endif
