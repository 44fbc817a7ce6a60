/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/reinspect/job.h"

#include <glob.h>
#include <string.h>

#include "tools/reinspect/known.h"
#include "tools/reinspect/tail.h"

const char *job_archive_of(const struct job *job, const struct run *run)
{
	const char *source = job->selection.source, *own = record_text(run->line, "archive");

	if (source && strcmp(source, record_text(run->line, "source")) != 0)
		return NULL;
	return job->archive ?: *own ? own : NULL;
}

bool job_read_alerts(struct job *job)
{
	glob_t found = { 0 };
	bool ok = true;

	for (size_t i = 0; i < job->live_alerts.count; i++)
		glob(job->live_alerts.list[i], GLOB_NOCHECK | (i ? GLOB_APPEND : 0), NULL, &found);
	for (size_t i = 0; ok && i < found.gl_pathc; i++)
		ok = tail_read(job->looks, found.gl_pathv[i], known_add_line, job->looks);
	globfree(&found);
	known_trim(job->looks);
	/* Its own log is read back, so a pass that was killed after writing repeats no alert. */
	return ok && tail_read(job->looks, job->output, known_add_line, job->looks);
}

bool job_conclude(struct job *job, struct replay *replay, bool is_whole, const char *source,
		  uint64_t *written)
{
	const struct late_log log = { job->output, "late", source, job->looks, replay->plan };

	*written = 0;
	return replay_finish(replay, is_whole) &&
	       (!replay->packets ||
		(job_read_alerts(job) && late_write(&log, job->engine.alerts, written) &&
		 job_read_alerts(job)));
}
