/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/ledger/answer.h"

#include <stdlib.h>
#include <string.h>

#include "core/port.h"

static const char *const verdict_names[] = { "yes", "unknown", "no" };

static void put_json(const json_t *record)
{
	json_dumpf(record, stdout, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(16));
	putchar('\n');
}

static void put_new_json(json_t *record)
{
	put_json(record);
	json_decref(record);
}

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

void answer_flow(struct question *question, const json_t *record)
{
	const json_t *ranges = json_object_get(record, "ranges");
	unsigned long long bytes = 0;

	for (size_t i = 0; i < json_array_size(ranges); i++) {
		const json_t *range = json_array_get(ranges, i);

		bytes += record_count(range, "bytes");
		question->bytes += is_real(record, range) ? record_count(range, "bytes") : 0;
	}
	if (was_withheld(record)) {
		question->verdict = VERDICT_NO;
		question->flows++;
	}
	if (question->json)
		put_json(record);
	else
		print_flow(record, bytes > 0);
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
	start = SCAP_MAX(start, question->from);
	end = SCAP_MIN(end, question->until);
	question->verdict = SCAP_MAX(question->verdict, verdict);
	if (question->json)
		put_new_json(json_pack("{si,ss,ss,sf,sf,ss,so?}", "version", CTL_FORMAT_VERSION,
				       "type", "gap", "source", source, "start", start, "end", end,
				       "inspected", verdict_names[verdict], "why",
				       json_string(why)));
	else
		ctl_print("%s to %s  %s  %s", ctl_time(start).text, ctl_time(end).text, source,
			  why);
}

int answer_conclude(const struct question *question)
{
	static const int statuses[] = { EXIT_SUCCESS, CTL_EXIT_UNSURE, EXIT_FAILURE };
	struct ctl_word from = ctl_time(question->from), until = ctl_time(question->until);

	if (question->json)
		put_new_json(json_pack(
			"{si,ss,sf,sf,ss,sI,sI}", "version", CTL_FORMAT_VERSION, "type", "answer",
			"start", question->from, "end", question->until, "inspected",
			verdict_names[question->verdict], "flows", (json_int_t)question->flows,
			"bytes", (json_int_t)question->bytes));
	else if (question->verdict == VERDICT_YES)
		ctl_print("Yes: from %s to %s, all of it that reached the capture was inspected.",
			  from.text, until.text);
	else if (question->verdict == VERDICT_UNKNOWN)
		ctl_print("Unknown: from %s to %s none of it is listed as skipped, but see above.",
			  from.text, until.text);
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
	return statuses[question->verdict];
}
