/* SPDX-License-Identifier: GPL-2.0-only */
/* Copies a second engine's alerts to their log, marked as what they are. */
#ifndef SCAP_TOOLS_REINSPECT_LATE_H
#define SCAP_TOOLS_REINSPECT_LATE_H

#include "tools/reinspect/plan.h"

struct late_log {
	const char *path; /* "-" is standard output */
	const char *mark; /* "late" or "hunt" */
	const char *source;

	/* With these, only the alerts that are not known are written. */
	sqlite3 *looks;
	const struct plan *plan;
};

/* Appends those of the engine's log, durably. Returns false, and says why, if it fails. */
bool late_write(const struct late_log *log, const char *engine_alerts, uint64_t *written);

#endif
