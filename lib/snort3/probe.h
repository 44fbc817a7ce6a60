/* SPDX-License-Identifier: GPL-2.0-only */
/* Runs Snort 3 as far as the end of its Lua configuration, where probe.lua reports and ends it. */
#ifndef SCAP_SNORT3_PROBE_H
#define SCAP_SNORT3_PROBE_H

#include "lib/base/paths.h"

/* It adds to the command. The sandbox is the file of --lua-sandbox, or NULL. A fact is KEY=VALUE.
 */
bool scap_snort3_probe(struct scap_paths *command, const char *sandbox, struct scap_paths *facts,
		       struct scap_error *error);

/* Returns true in the Snort that runs for a probe. */
bool scap_snort3_is_probe(void);

#endif
