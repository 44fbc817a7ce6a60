/* SPDX-License-Identifier: GPL-2.0-only */
/* The captures of this host, as their statistics files show them now. */
#ifndef SCAP_TOOLS_AGENT_CAPTURES_H
#define SCAP_TOOLS_AGENT_CAPTURES_H

#include "tools/ctl/record.h"

/*
 * Returns an object with a member for each capture's name. That has an "error", or else the "age"
 * of its "stats", to which their "file" is added. Without paths it finds the files.
 */
json_t *captures_read(char *const *paths, int count);

#endif
