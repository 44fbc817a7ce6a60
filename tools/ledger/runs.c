/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/ledger/runs.h"

#include <float.h>
#include <stdlib.h>
#include <string.h>

#include "lib/report/run_log.h"

/* A run's line is a second old at any time, and a run that was killed went on for that long. */
#define LINE_AGE_SECONDS 2

/* The grain of the times in the files. */
#define TICK_SECONDS 1e-6

/* How far a calm sensor's account lags, and how far apart an engine's captures start and stop. */
#define USUAL_LAG_SECONDS 5

/* Files that were read one after the other are parts of one capture. */
static const char *link_of(const struct run *run)
{
	return record_flag(run->line, "live") ? record_text(run->line, "source") : "files";
}

void runs_settle_times(const struct runs *runs, struct question *question, double now)
{
	double first = runs->count ? DBL_MAX : 0, last = runs->count ? 0 : now, settled = now;
	bool live = false, running = false;

	for (size_t i = 0; i < runs->count; i++) {
		const json_t *line = runs->list[i].line;

		first = SCAP_MIN(first, record_seconds(line, "start"));
		last = SCAP_MAX(last, record_seconds(line, "end"));
		live |= record_flag(line, "live");
		if (record_flag(line, "running") &&
		    record_seconds(line, "settled") >= now - USUAL_LAG_SECONDS) {
			settled = SCAP_MIN(settled, record_seconds(line, "settled"));
			running = true;
		}
	}
	if (!question->selection.has_from)
		question->selection.from = question->selection.has_until ?
						   SCAP_MIN(first, question->selection.until) :
						   first;
	if (question->selection.has_until)
		return;
	/* "Since then" means until now, or a sensor that has died would pass for a sound one. */
	if (running || (live && question->selection.has_from))
		last = settled - TICK_SECONDS;
	question->selection.until = SCAP_MAX(last, question->selection.from);
}

void runs_count_record(struct runs *runs, const json_t *record)
{
	struct run *run = runs_find(runs, record_count(record, "run"));
	unsigned long long number = record_count(record, "number");

	if (!run || number <= run->last_number)
		return;
	if (number != run->last_number + 1)
		run->whole_from = record_seconds(record, "written") ?: DBL_MAX;
	run->last_number = number;
}

/* A record tells of no time after its writing, unless the times are a file's. */
static void answer_missing(const struct run *run, struct question *question)
{
	const json_t *line = run->line;
	double end = record_seconds(line, "end"), whole_from = run->whole_from;

	if (run->last_number < record_count(line, "records"))
		whole_from = record_seconds(line, "last_record") ?: DBL_MAX;
	if (whole_from > 0)
		answer_gap(question, VERDICT_UNKNOWN, record_text(line, "source"),
			   record_seconds(line, "start"),
			   record_flag(line, "live") ? SCAP_MIN(whole_from, end) : end,
			   "records are missing; they were rotated away, or could not be written");
}

static void answer_run(const struct run *run, struct question *question, double may_run_to)
{
	const json_t *line = run->line;
	const char *source = record_text(line, "source"), *filter = record_text(line, "filter");
	double start = record_seconds(line, "start"), end = record_seconds(line, "end");
	double settled = record_seconds(line, "settled");
	struct scap_error why;

	answer_missing(run, question);
	if (record_flag(line, "running") && question->selection.until >= settled)
		answer_gap(question, VERDICT_UNKNOWN, source, settled, may_run_to,
			   "the account is not complete: the capture still runs, or was killed");
	if (record_count(line, "truncated")) {
		scap_fail(&why, "%llu packets of this run were truncated",
			  record_count(line, "truncated"));
		answer_gap(question, VERDICT_UNKNOWN, source, start, end, why.text);
	}
	/* An id that was made with another seed matches nothing, and only the asker can know. */
	if (question->selection.community_id) {
		scap_fail(&why, "this run's Community IDs have the seed %llu",
			  record_count(line, "community_id_seed"));
		answer_gap(question, VERDICT_YES, source, start, end, why.text);
	}
	if (record_count(line, "rejected")) {
		scap_fail(&why, "%llu packets of any flows were rejected by this run's filter%s%s",
			  record_count(line, "rejected"), *filter ? ": " : "", filter);
		answer_gap(question, VERDICT_UNKNOWN, source, start, end, why.text);
	}
}

static int by_link_and_start(const void *a, const void *b)
{
	const struct run *first = a, *second = b;
	double apart = record_seconds(first->line, "start") - record_seconds(second->line, "start");
	int order = strcmp(link_of(first), link_of(second));

	return order ? order : (apart > 0) - (apart < 0);
}

/* For the runs of one link, in order. */
static void answer_link(const struct run *first, const struct run *end, bool may_lack_runs,
			struct question *question)
{
	static const char idle[] = "the capture did not run";
	enum verdict if_idle = may_lack_runs ? VERDICT_UNKNOWN : VERDICT_NO;
	double covered_to = question->selection.from;
	bool whole_span = !question->selection.has_from && !question->selection.has_until;

	for (const struct run *run = first; run < end; run++) {
		double start = record_seconds(run->line, "start");
		double to = record_seconds(run->line, "end");
		bool is_starting = run == first && !question->selection.has_from;

		if (start > covered_to + (is_starting ? USUAL_LAG_SECONDS : 0))
			answer_gap(question, if_idle, link_of(run), covered_to, start, idle);
		if (record_flag(run->line, "running"))
			to = run + 1 == end ? DBL_MAX : to + LINE_AGE_SECONDS;
		answer_run(run, question, to);
		covered_to = SCAP_MAX(covered_to, to);
	}
	if (question->selection.until > covered_to + (whole_span ? USUAL_LAG_SECONDS : 0))
		answer_gap(question, if_idle, link_of(first), covered_to, DBL_MAX, idle);
}

void runs_answer(struct runs *runs, struct question *question)
{
	const struct run *first = runs->list;

	if (runs->damaged)
		answer_gap(question, VERDICT_UNKNOWN, "all", 0, DBL_MAX,
			   "the ledger's " SCAP_RUN_LOG_SUFFIX " file is damaged");
	else if (!runs->count)
		answer_gap(question, VERDICT_UNKNOWN, runs->source ? "-" : "all", 0, DBL_MAX,
			   "the ledger's " SCAP_RUN_LOG_SUFFIX
			   " file is missing, or has no run of this source");
	if (!runs->count)
		return;
	qsort(runs->list, runs->count, sizeof(*runs->list), by_link_and_start);
	for (const struct run *run = first + 1, *end = first + runs->count; first < end; run++)
		if (run == end || strcmp(link_of(run), link_of(first)) != 0) {
			answer_link(first, run, runs->damaged, question);
			first = run;
		}
}
