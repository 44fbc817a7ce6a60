/* SPDX-License-Identifier: GPL-2.0-only */
/* Gives a second Suricata one output, which writes alerts as the user's configuration does. */
#ifndef SCAP_TOOLS_REINSPECT_SURICATA_OUTPUTS_H
#define SCAP_TOOLS_REINSPECT_SURICATA_OUTPUTS_H

#include <limits.h>
#include <stdio.h>

#include "lib/base/paths.h"

/*
 * Reads what --dump-config has printed. Writes YAML to include, with a log of this name, and adds
 * the settings to the command. Sets live to the name of the user's own log of alerts, or empties
 * it.
 */
bool suricata_outputs_replace(FILE *dump, const char *name, FILE *yaml, struct scap_paths *command,
			      char live[PATH_MAX], bool *is_eve);

#endif
