/* SPDX-License-Identifier: GPL-2.0-only */
/* Gives a second Suricata one output, which writes alerts as the user's configuration does, and no
 * dataset to save. */
#ifndef SCAP_TOOLS_REINSPECT_SURICATA_OUTPUTS_H
#define SCAP_TOOLS_REINSPECT_SURICATA_OUTPUTS_H

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>

struct suricata_findings {
	char live_alerts[PATH_MAX]; /* the name of the user's own log, or empty */
	char user[LOGIN_NAME_MAX];  /* that it becomes, or empty */
	bool is_eve;		    /* our log is; otherwise it is a fast log */
};

/* Reads what --dump-config has printed, and writes YAML to include, with a log of this name. */
void suricata_outputs_replace(FILE *dump, const char *name, FILE *yaml,
			      struct suricata_findings *found);

#endif
