/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The user's own Suricata or Snort, run on packets that we write to it. Its outputs are replaced by
 * one log of alerts in a directory of ours, so that it touches nothing of the live engine's.
 */
#ifndef SCAP_TOOLS_REINSPECT_ENGINE_H
#define SCAP_TOOLS_REINSPECT_ENGINE_H

#include <limits.h>
#include <stdint.h>

#include "tools/reinspect/child.h"

struct engine {
	enum { ENGINE_SURICATA, ENGINE_SNORT2, ENGINE_SNORT3 } kind;
	const char *late_name; /* the default for the log of late alerts, which tells its format */
	struct scap_paths command;
	char directory[PATH_MAX / 2];		     /* empty until it has been made */
	char log_directory[PATH_MAX / 2 + NAME_MAX]; /* in that; the engine may own it */
	char alerts[PATH_MAX], log[PATH_MAX];
	char live_alerts[PATH_MAX]; /* a pattern for the configuration's log, or empty */
	struct child child;
};

/* Returns false, and says why, if the second look cannot use this command line. */
bool engine_check(char *const *words);

/* After this, also if it has failed, the engine is to be closed. Each function says what goes
 * wrong. */
bool engine_open(struct engine *engine, char *const *words);
void engine_close(struct engine *engine);

/* Its child is then to be written to and finished. With midstream, flows need no handshake. */
bool engine_start(struct engine *engine, bool midstream);

/* Is for after its child has succeeded. Returns true if it has had rules, and read so many packets.
 */
bool engine_confirm(const struct engine *engine, uint64_t packets);

#endif
