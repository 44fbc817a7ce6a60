/* SPDX-License-Identifier: GPL-2.0-only */
/* What scapctl reinspect has been asked to do, and what it works with. */
#ifndef SCAP_TOOLS_REINSPECT_JOB_H
#define SCAP_TOOLS_REINSPECT_JOB_H

#include "tools/reinspect/replay.h"

struct job {
	char ledger[PATH_MAX];
	const char *archive; /* in place of each run's own; may be NULL */
	const char *output;
	struct selection selection;
	struct scap_paths live_alerts; /* patterns */
	struct scap_paths spools, stats_files;
	uint64_t delay_ms;
	bool follows, is_urgent;

	struct engine engine;
	sqlite3 *looks;
	struct runs runs;
	bool has_told_of_loss; /* of an archive, in the last round */
};

/* Returns the archive that holds a run's packets, or NULL if there is none or the run is left out.
 */
const char *job_archive_of(const struct job *job, const struct run *run);

/* Returns the time before which rotation may have deleted the live engine's alerts, or 0. */
uint64_t job_logged_since_ns(const struct job *job);

/* Reads what the live engine and earlier passes have raised since the last call. */
bool job_read_alerts(struct job *job);

/* Ends a replay, and writes those of its alerts that are news. source may be NULL. */
bool job_conclude(struct job *job, struct replay *replay, bool is_whole, const char *source,
		  uint64_t *written);

#endif
