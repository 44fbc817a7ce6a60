/* SPDX-License-Identifier: GPL-2.0-only */
/* Runs Snort 3 as far as the end of its Lua configuration, where probe.lua reports and ends it. */
#ifndef SCAP_SNORT3_PROBE_H
#define SCAP_SNORT3_PROBE_H

#include "lib/base/paths.h"

/* The sandbox is the file of --lua-sandbox, or NULL. It adds each fact as KEY=VALUE. */
bool scap_snort3_probe(const char *program, const struct scap_paths *arguments, const char *sandbox,
		       struct scap_paths *facts, struct scap_error *error);

#endif
