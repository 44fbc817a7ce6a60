/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/ledger/answer.h"

#include <stdlib.h>
#include <string.h>

#include "core/port.h"
#include "tools/ctl/moment.h"

const char *const verdict_names[] = { "yes", "unknown", "no" };
const int verdict_statuses[] = { EXIT_SUCCESS, CTL_EXIT_UNSURE, EXIT_FAILURE };

static const char *explain(const char *reason)
{
	static const char *const meanings[][2] = {
		{ "cutoff", "past the fixed cutoff" },
		{ "bypass", "the engine asked to see no more" },
		{ "overload", "past the adaptive cutoff" },
		{ "scanned", "only scanned for the rules' literals" },
		{ "memory", "memory was full" },
		{ "expired", "it waited too long" },
		{ "spool", "the spool could not be read back" },
		{ "stopped", "still waiting when the engine stopped" },
		{ "unreassembled", "delivered, but the engine had no state for it" },
	};

	for (size_t i = 0; i < SCAP_COUNT_OF(meanings); i++)
		if (strcmp(meanings[i][0], reason) == 0)
			return meanings[i][1];
	return "a reason of a later release";
}

static void print_flow(const json_t *record, bool has_payload)
{
	const json_t *ranges = json_object_get(record, "ranges"),
		     *deferred = json_object_get(record, "deferred");

	ctl_print("%s to %s  %s  %s  %s%s%s", ctl_time(record_seconds(record, "start")).text,
		  ctl_time(record_seconds(record, "end")).text, record_text(record, "source"),
		  record_name_flow(record).text, record_text(record, "community_id"),
		  record_flag(record, "ongoing") ? "  (ongoing)" : "",
		  record_flag(record, "dry_run") ? "  (dry run: delivered unless stopped)" : "");
	for (size_t i = 0; i < json_array_size(ranges); i++) {
		const json_t *range = json_array_get(ranges, i);
		const char *reason = record_text(range, "reason");

		/* The ACKs of skipped payload are no news. */
		if (record_count(range, "bytes"))
			ctl_print("    %s: %s within bytes %llu to %llu; %s (%s)",
				  record_text(range, "direction"),
				  ctl_size(record_count(range, "bytes")).text,
				  record_count(range, "from"), record_count(range, "to"), reason,
				  explain(reason));
		else if (!has_payload)
			ctl_print("    %s: %llu packets without payload; %s (%s)",
				  record_text(range, "direction"), record_count(range, "packets"),
				  reason, explain(reason));
	}
	if (deferred)
		ctl_print("    %llu packets were made to wait by the watchdog; %s",
			  record_count(deferred, "packets"), record_text(deferred, "reason"));
	if (record_count(record, "reintroduced"))
		ctl_print("    the engine saw it as %llu connections",
			  record_count(record, "reintroduced") + 1);
}

/* Even a dry run gives up what still waits when it stops. */
static bool is_real(const json_t *record, const json_t *range)
{
	return !record_flag(record, "dry_run") ||
	       strcmp(record_text(range, "reason"), "stopped") == 0;
}

static bool was_withheld(const json_t *record)
{
	const json_t *ranges = json_object_get(record, "ranges");

	for (size_t i = 0; i < json_array_size(ranges); i++)
		if (is_real(record, json_array_get(ranges, i)))
			return true;
	return false;
}

/* A second look at all of a flow makes up for what is owed, but not for what was bypassed. */
static bool is_late(const json_t *record, const json_t *range, struct look look)
{
	return look.state == LOOK_COMPLETE && looks_is_owed(record, range);
}

static void tell_flow(const struct question *question, json_t *record, bool has_payload,
		      struct look look)
{
	bool is_complete = look.state == LOOK_COMPLETE;

	if (question->json && look.state != LOOK_OWED)
		json_object_set_new(record, "second_look",
				    json_pack("{sf,sb}", "time",
					      (double)look.time_ns / SCAP_NS_PER_S, "complete",
					      is_complete));
	if (question->json) {
		record_put(record);
		return;
	}
	print_flow(record, has_payload);
	if (look.state != LOOK_OWED)
		ctl_print("    %s the second look at %s%s",
			  is_complete ? "inspected by" : "given to", ctl_time_ns(look.time_ns).text,
			  is_complete ? "" : ", but the archive may have lacked some of it");
}

void answer_flow(struct question *question, json_t *record)
{
	const json_t *ranges = json_object_get(record, "ranges");
	struct look look = looks_find(question->looks, record);
	unsigned long long bytes[2] = { 0 }; /* uninspected, and late */
	bool has_any[2] = { false }, has_payload = false;

	for (size_t i = 0; i < json_array_size(ranges); i++) {
		const json_t *range = json_array_get(ranges, i);

		has_payload |= record_count(range, "bytes") > 0;
		if (!is_real(record, range))
			continue;
		has_any[is_late(record, range, look)] = true;
		bytes[is_late(record, range, look)] += record_count(range, "bytes");
	}
	question->verdict = has_any[0] ? VERDICT_NO : question->verdict;
	question->flows += has_any[0];
	if (has_any[0])
		scap_span_add(&question->skipped, 1,
			      moment_ns(SCAP_MAX(record_seconds(record, "start"),
						 question->selection.from)),
			      moment_ns(SCAP_MIN(record_seconds(record, "end"),
						 question->selection.until)));
	question->bytes += bytes[0];
	question->late_flows += has_any[1];
	question->late_bytes += bytes[1];
	if (!question->summarizes)
		tell_flow(question, record, has_payload, look);
	else if (has_any[0] || has_any[1])
		summary_add(&question->summary, record, bytes[0], bytes[1]);
}

void answer_unnamed_flow(struct question *question, const json_t *record)
{
	struct scap_error why;

	if (!was_withheld(record))
		return;
	scap_fail(&why, "%s was not inspected in full, and may have this Community ID",
		  record_name_flow(record).text);
	answer_gap(question, VERDICT_UNKNOWN, record_text(record, "source"),
		   record_seconds(record, "start"), record_seconds(record, "end"), why.text);
}

void answer_gap(struct question *question, enum verdict verdict, const char *source, double start,
		double end, const char *why)
{
	if (!question_spans(question, start, end))
		return;
	start = SCAP_MAX(start, question->selection.from);
	end = SCAP_MIN(end, question->selection.until);
	question->verdict = SCAP_MAX(question->verdict, verdict);
	question->has_gaps |= verdict != VERDICT_YES;
	if (question->json)
		record_put_new(json_pack("{si,ss,ss,sf,sf,ss,so?}", "version", CTL_FORMAT_VERSION,
					 "type", "gap", "source", source, "start", start, "end",
					 end, "inspected", verdict_names[verdict], "why",
					 json_string(why)));
	else
		ctl_print("%s to %s  %s  %s", ctl_time(start).text, ctl_time(end).text, source,
			  why);
}

int answer_conclude(struct question *question)
{
	struct ctl_word from = ctl_time(question->selection.from),
			until = ctl_time(question->selection.until);

	summary_finish(&question->summary, question->json);
	if (question->json)
		record_put_new(json_pack(
			"{si,ss,sf,sf,ss,sI,sI,sI,sI}", "version", CTL_FORMAT_VERSION, "type",
			"answer", "start", question->selection.from, "end",
			question->selection.until, "inspected", verdict_names[question->verdict],
			"flows", (json_int_t)question->flows, "bytes", (json_int_t)question->bytes,
			"late_flows", (json_int_t)question->late_flows, "late_bytes",
			(json_int_t)question->late_bytes));
	else if (question->verdict == VERDICT_YES && question->late_flows)
		ctl_print(
			"Yes, later: from %s to %s, all of it that reached the capture was inspected; "
			"%s in %llu flow%s by the second look.",
			from.text, until.text, ctl_size(question->late_bytes).text,
			question->late_flows, question->late_flows == 1 ? "" : "s");
	else if (question->verdict == VERDICT_YES)
		ctl_print("Yes: from %s to %s, all of it that reached the capture was inspected.",
			  from.text, until.text);
	else if (question->verdict == VERDICT_UNKNOWN)
		ctl_print("Unknown: from %s to %s %s, but see above.", from.text, until.text,
			  question->late_flows ? "the second look has inspected what is listed" :
						 "none of it is listed as skipped");
	else if (question->flows && !question->bytes)
		ctl_print("No: packets without payload went uninspected between %s and %s.",
			  from.text, until.text);
	else if (question->flows)
		ctl_print("No: %s went uninspected in %llu flow%s open between %s and %s.",
			  ctl_size(question->bytes).text, question->flows,
			  question->flows == 1 ? "" : "s", from.text, until.text);
	else
		ctl_print("No: between %s and %s the capture did not always run.", from.text,
			  until.text);
	return verdict_statuses[question->verdict];
}
