/* SPDX-License-Identifier: GPL-2.0-only */
/* Gives a second Suricata one output, which writes alerts as the user's configuration does. */
#ifndef SCAP_TOOLS_REINSPECT_SURICATA_OUTPUTS_H
#define SCAP_TOOLS_REINSPECT_SURICATA_OUTPUTS_H

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>

/*
 * Reads what --dump-config has printed, and writes YAML to include, with a log of this name. Sets
 * live to the name of the user's own log of alerts, or empties it. Returns true if ours is EVE.
 */
bool suricata_outputs_replace(FILE *dump, const char *name, FILE *yaml, char live[PATH_MAX]);

#endif
