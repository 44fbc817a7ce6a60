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

static glob_t find_live_logs(const struct job *job)
{
	glob_t found = { 0 };

	for (size_t i = 0; i < job->live_alerts.count; i++)
		glob(job->live_alerts.list[i], GLOB_NOCHECK | (i ? GLOB_APPEND : 0), NULL, &found);
	return found;
}

/* A fast log may be in UTC or in local time, so it is given the earlier of the two. */
static uint64_t time_of_line(const char *line)
{
	json_t *event = alert_load_json(line);
	struct alert alert;
	bool has_time = event ? alert_of_event(event, &alert) : alert_of_line(line, &alert);

	json_decref(event);
	if (!has_time)
		return 0;
	return alert.time_ns -
	       (uint64_t)(alert.is_fast ? SCAP_MAX(alert_zone_ns(alert.time_ns), 0) : 0);
}

/*
 * Scap's own event about a flow is written long after its time, and may be in a file of its own.
 * So it does not show that the log still has the alerts of that time.
 */
static bool is_from_engine(const char *line)
{
	return !strstr(line, "\"event_type\":\"scap\"");
}

uint64_t job_logged_since_ns(const struct job *job)
{
	glob_t found = find_live_logs(job);
	uint64_t since_ns = UINT64_MAX;

	for (size_t i = 0; i < found.gl_pathc; i++) {
		bool is_ours;
		const char *line = tail_oldest_line(found.gl_pathv[i], is_from_engine, &is_ours);

		if (!is_ours)
			since_ns = SCAP_MIN(since_ns, line ? time_of_line(line) : 0);
	}
	globfree(&found);
	return since_ns == UINT64_MAX ? 0 : since_ns;
}

bool job_read_alerts(struct job *job)
{
	glob_t found = find_live_logs(job);
	bool ok = true;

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
