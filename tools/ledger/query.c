/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/ledger/query.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/community_id.h"
#include "lib/base/system.h"
#include "tools/ledger/runs.h"
#include "tools/records/files.h"

/* Beyond this many, an ongoing flow is told at once, and so perhaps more than once. */
#define MOST_ONGOING 100000

#define ALERT_GRAIN_SECONDS 1e-6

struct query {
	struct question *question;
	struct runs runs;
	json_t *ongoing; /* each flow's latest record, while no final one has come */
};

static bool has_id(const json_t *record, const char *id)
{
	const json_t *ids = json_object_get(record, "community_ids");

	for (size_t i = 0; i < json_array_size(ids); i++)
		if (strcmp(json_string_value(json_array_get(ids, i)) ?: "", id) == 0)
			return true;
	return strcmp(record_text(record, "community_id"), id) == 0;
}

/* The first release wrote no list, and no id of Suricata's for a flow without ports. */
static bool has_all_its_ids(const json_t *record)
{
	if (json_object_get(record, "community_ids"))
		return !record_flag(record, "more_community_ids");
	return scap_protocol_has_ports((unsigned int)record_count(record, "proto")) &&
	       *record_text(record, "community_id");
}

static bool is_asked_flow(const struct question *question, const json_t *record)
{
	union scap_flow_key tuple;

	tuple_of_record(record, &tuple);
	return selection_has_flow(&question->selection, &tuple);
}

static void take_flow(struct query *query, json_t *record)
{
	struct scap_error key;

	if (!is_asked_flow(query->question, record) ||
	    !question_spans(query->question, record_seconds(record, "start"),
			    record_seconds(record, "end")))
		return;
	if (query->question->selection.community_id &&
	    !has_id(record, query->question->selection.community_id)) {
		if (!has_all_its_ids(record))
			answer_unnamed_flow(query->question, record);
		return;
	}
	scap_fail(&key, "%llu %s", record_count(record, "run"), record_name_flow(record).text);
	json_object_del(query->ongoing, key.text);
	if (!record_flag(record, "ongoing") || json_object_size(query->ongoing) >= MOST_ONGOING ||
	    json_object_set(query->ongoing, key.text, record) != 0)
		answer_flow(query->question, record);
}

static void take_record(json_t *record, void *context)
{
	/* Types that cannot say whose packets they are about. */
	static const char *const spans[][3] = {
		{ "lost", "packets", "packets of any flows were lost in the ring" },
		{ "untracked", "packets", "packets without a flow were shed" },
		{ "left", "packets", "packets of any flows were left on the spool" },
		{ "deleted", "packets",
		  "uninspected packets of any flows were deleted from the spool" },
		{ "overflow", "records", "records could not be written to the ledger" },
	};
	const char *type = record_text(record, "type"), *source = record_text(record, "source");
	struct query *query = context;
	struct scap_error why;

	runs_count_record(&query->runs, record);
	if (query->question->selection.source &&
	    strcmp(source, query->question->selection.source) != 0)
		return;
	if (strcmp(type, "flow") == 0)
		take_flow(query, record);
	if (strcmp(type, "down") == 0)
		answer_gap(query->question, VERDICT_UNKNOWN, source,
			   record_seconds(record, "start"), record_seconds(record, "end"),
			   "an interface was down, or could not be read, for some of this time");
	for (size_t i = 0; i < SCAP_COUNT_OF(spans); i++) {
		if (strcmp(type, spans[i][0]) != 0)
			continue;
		scap_fail(&why, "%llu %s", record_count(record, spans[i][1]), spans[i][2]);
		answer_gap(query->question, VERDICT_UNKNOWN, source,
			   record_seconds(record, "start"), record_seconds(record, "end"),
			   why.text);
	}
}

/* The question is about the alert's own flow, which was open at the alert's time. */
static void settle_alert_times(struct selection *selection)
{
	if (!selection->has_alert || selection->has_from || selection->has_until)
		return;
	selection->until = (double)selection->alert.time_ns / SCAP_NS_PER_S + ALERT_GRAIN_SECONDS;
	selection->from = selection->alert.flow_start_ns ?
				  (double)selection->alert.flow_start_ns / SCAP_NS_PER_S :
				  selection->until - 2 * ALERT_GRAIN_SECONDS;
	selection->from = SCAP_MIN(selection->from, selection->until);
	/* Snort 3 does not say whether its time is local, so the question spans both readings. */
	if (selection->alert.is_fast) {
		double zone = (double)alert_zone_ns(selection->alert.time_ns) / SCAP_NS_PER_S;

		selection->from -= SCAP_MAX(zone, 0);
		selection->until -= SCAP_MIN(zone, 0);
	}
	selection->has_from = selection->has_until = true;
}

/* After a rotation there may be only the runs and the older files. */
static bool can_be_ledger(const char *path, const char *given, const struct runs *runs)
{
	struct stat status;

	if (stat(path, &status) != 0)
		return runs->count || ctl_say("cannot open %s: %m", given);
	if (S_ISDIR(status.st_mode))
		return ctl_say("%s is a directory; name the ledger in it", given);
	return access(path, R_OK) == 0 || ctl_say("cannot open %s: %m", given);
}

static int run_query(struct query *query, const char *given, double now)
{
	struct reading reading = { .take = take_record, .context = query };
	struct question *question = query->question;
	char real[PATH_MAX];
	const char *path = realpath(given, real) ? real : given, *key;
	json_t *record;

	/* First, since it must not count records that are written after the ledger was read. */
	runs_read(&query->runs, path, question->selection.source);
	if (!can_be_ledger(path, given, &query->runs)) {
		runs_free(&query->runs);
		return CTL_EXIT_USAGE;
	}
	runs_settle_times(&query->runs, question, now);
	query->ongoing = json_object();
	question->looks = looks_open_to_read(path);
	ledger_read_rotated(path, &reading);
	json_object_foreach (query->ongoing, key, record)
		answer_flow(question, record);
	json_decref(query->ongoing);
	sqlite3_close(question->looks);
	if (reading.damaged_until > 0)
		answer_gap(question, VERDICT_UNKNOWN, "all", 0, reading.damaged_until,
			   "some of the ledger could not be read");
	runs_answer(&query->runs, question);
	runs_free(&query->runs);
	return answer_conclude(question);
}

int ledger_ask(struct question *question, const char *path)
{
	struct query query = { .question = question };
	int status;

	settle_alert_times(&question->selection);
	status = run_query(&query, path, (double)scap_clock_ns(CLOCK_REALTIME) / SCAP_NS_PER_S);
	/* A failure to tell the answer must not be taken for one. */
	return ctl_finish(EXIT_SUCCESS) == EXIT_SUCCESS ? status : CTL_EXIT_USAGE;
}
