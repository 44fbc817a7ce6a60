/* SPDX-License-Identifier: GPL-2.0-only */
/* scapctl fleet measure: the sensors push their counts, which are printed as they come. */
#include <inttypes.h>
#include <openssl/crypto.h>
#include <string.h>

#include "lib/base/quantity.h"
#include "tools/fleet/commands.h"
#include "tools/fleet/scope.h"

#define DEFAULT_WATCH_MS 600000

enum { PACKETS, BYTES, MATCHES, SAMPLES, COUNTERS };

static const char *const counter_names[COUNTERS] = { "packets", "bytes", "matches", "samples" };

struct totals {
	uint64_t of[COUNTERS];
};

struct fleet_measure {
	struct fleet_options options;
	uint64_t interval_ms, one_in;
	char search_hex[2 * FLEET_MOST_SEARCH + 1];
	struct session session;
	struct scope scope;
	struct totals totals[SCOPE_MOST_TARGETS];
	bool is_told[SCOPE_MOST_TARGETS];
};

static bool is_shown(const struct fleet_measure *measure, int counter)
{
	return counter == MATCHES ? *measure->search_hex : counter != SAMPLES || measure->one_in;
}

static struct ctl_word words_of(const struct fleet_measure *measure, const struct totals *totals)
{
	struct ctl_word words = { "" };

	for (int i = 0; i < COUNTERS; i++) {
		size_t len = strlen(words.text);

		if (is_shown(measure, i))
			snprintf(words.text + len, sizeof(words.text) - len, "%s%" PRIu64 " %s",
				 len ? ", " : "", totals->of[i], counter_names[i]);
	}
	return words;
}

static json_t *record_of(const struct fleet_measure *measure, const char *type,
			 const struct totals *totals, bool is_whole)
{
	json_t *record =
		json_pack("{si,ss,sb}", "version", FLEET_VERSION, "type", type, "whole", is_whole);

	for (int i = 0; i < COUNTERS; i++)
		if (is_shown(measure, i))
			json_object_set_new(record, counter_names[i],
					    json_integer((json_int_t)totals->of[i]));
	return record;
}

static void take_line(struct fleet_measure *measure, size_t at, const char *line)
{
	const struct target *target = &measure->scope.targets[at];
	json_t *record = json_loads(line, 0, NULL);
	const char *type = record_text(record, "type"), *missing = record_text(record, "missing");
	bool is_interval = strcmp(type, "interval") == 0;
	struct totals interval = { 0 };

	for (int i = 0; is_interval && i < COUNTERS; i++) {
		interval.of[i] = record_count(record, counter_names[i]);
		measure->totals[at].of[i] += interval.of[i];
	}
	if (!is_interval && strcmp(type, "sample") != 0)
		call_fail(target->call, "its answer is not understood");
	else if (measure->options.json)
		target_put_record(target, json_incref(record));
	else if (is_interval)
		ctl_print("%s  %s  %s%s%s", ctl_time(record_seconds(record, "start")).text,
			  target->label.text, words_of(measure, &interval).text,
			  *missing ? "; some may be missing: " : "", missing);
	else
		ctl_print("%s  %s  sample %s  %s  %llu bytes",
			  ctl_time(record_seconds(record, "time")).text, target->label.text,
			  record_text(record, "id"), record_name_flow(record).text,
			  record_count(record, "bytes"));
	json_decref(record);
}

/* A failure is told at once, since the others may go on for long. */
static bool take_lines(struct fleet_measure *measure, size_t at)
{
	const struct target *target = &measure->scope.targets[at];
	const char *line;

	while (target->call && (line = call_take_line(target->call))) {
		take_line(measure, at, line);
		session_tend(&measure->session);
	}
	if (target->call && !call_is_drained(target->call))
		return true;
	if (!measure->is_told[at] && target->call)
		call_say_remarks(target->call, target->label.text);
	if (!measure->is_told[at] && target_failure(target))
		target_tell_failure(target, measure->options.json);
	measure->is_told[at] = true;
	return false;
}

/* Returns an empty text if the target has counted all that it was asked to. */
static struct scap_error shortfall_of(const struct fleet_measure *measure,
				      const struct target *target)
{
	struct scap_error why;

	if (target_failure(target)) {
		scap_fail(&why, "%s", target_failure(target));
		return why;
	}
	why = target_early_end(target, &measure->session, &measure->options);
	if (!*why.text && *record_text(call_result(target->call), "missing"))
		scap_fail(&why, "some may be missing: %s",
			  record_text(call_result(target->call), "missing"));
	return why;
}

static int conclude(const struct fleet_measure *measure)
{
	struct totals sum = { 0 };
	bool is_whole = true;

	for (size_t at = 0; at < measure->scope.count; at++) {
		const struct target *target = &measure->scope.targets[at];
		const struct totals *totals = &measure->totals[at];
		struct scap_error why = shortfall_of(measure, target);
		bool is_filtered =
			target->call && record_flag(call_result(target->call), "filtered");
		json_t *record;

		for (int i = 0; i < COUNTERS; i++)
			sum.of[i] += totals->of[i];
		is_whole &= !*why.text;
		if (!measure->options.json) {
			ctl_print("total  %s  %s%s%s%s", target->label.text,
				  words_of(measure, totals).text,
				  is_filtered ? ", without what its bpf-filter rejects" : "",
				  *why.text ? "; not whole: " : "", why.text);
			continue;
		}
		record = record_of(measure, "total", totals, !*why.text);
		json_object_set_new(record, "filtered", json_boolean(is_filtered));
		if (*why.text)
			json_object_set_new(record, "why", record_string(why.text));
		target_put_record(target, record);
	}
	if (measure->options.json)
		record_put_new(record_of(measure, "sum", &sum, is_whole));
	else
		ctl_print("sum  %s%s", is_whole ? "" : "at least ", words_of(measure, &sum).text);
	return is_whole ? EXIT_SUCCESS : CTL_EXIT_UNSURE;
}

static int run(struct fleet_measure *measure)
{
	struct scope *scope = &measure->scope;
	bool goes_on = true;

	scope_drop_repeats(scope, target_shares_archive);
	session_stop_on_interrupt();
	for (size_t i = 0; i < scope->count; i++) {
		json_t *request = json_pack(
			"{ss,sI,ss,so*}", "op", "measure", "interval_ms",
			(json_int_t)measure->interval_ms, "search_hex", measure->search_hex,
			"sample",
			measure->one_in ? json_integer((json_int_t)measure->one_in) : NULL);

		fleet_options_add_watch(&measure->options, request);
		scope_call(scope, &measure->session, &scope->targets[i], request);
	}
	while (goes_on) {
		session_wait(&measure->session);
		goes_on = false;
		for (size_t i = 0; i < scope->count; i++)
			goes_on |= take_lines(measure, i);
		if (fflush(stdout) != 0)
			return EXIT_FAILURE;
	}
	return conclude(measure);
}

static bool take_option(struct fleet_measure *measure, int option)
{
	switch (option) {
	case 'i':
		return fleet_options_take_duration("--interval", FLEET_LEAST_INTERVAL_MS,
						   FLEET_MOST_WATCH_MS, &measure->interval_ms);
	case 'n':
		return (scap_parse_count(optarg, &measure->one_in) && measure->one_in &&
			measure->one_in <= UINT32_MAX) ||
		       ctl_say("bad value \"%.80s\" for --sample: expected N above 0, for one in N",
			       optarg);
	case 'x':
		if (*measure->search_hex)
			return ctl_say("--search is given twice");
		return (*optarg &&
			OPENSSL_buf2hexstr_ex(measure->search_hex, sizeof(measure->search_hex),
					      NULL, (uint8_t *)optarg, strlen(optarg), '\0')) ||
		       ctl_say("--search takes from 1 to %d bytes", FLEET_MOST_SEARCH);
	default:
		return fleet_options_take(&measure->options, option);
	}
}

int fleet_measure_command(int argc, char **argv)
{
	static const struct option longs[] = {
		FLEET_OPTIONS,
		WATCH_OPTIONS,
		{ "interval", required_argument, NULL, 'i' },
		{ "search", required_argument, NULL, 'x' },
		{ "sample", required_argument, NULL, 'n' },
		{ 0 },
	};
	static struct fleet_measure measure;
	int option, status;

	measure.interval_ms = FLEET_DEFAULT_INTERVAL_MS;
	while ((option = flags_next(argc, argv, "", longs, ctl_say)) != -1) {
		if (option == '?')
			return ctl_misuse();
		if (!take_option(&measure, option))
			return CTL_EXIT_USAGE;
	}
	if (!fleet_options_take_expression(&measure.options, argv + optind) ||
	    !fleet_options_settle_watch(&measure.options, DEFAULT_WATCH_MS) ||
	    !scope_open(&measure.scope, &measure.session, &measure.options, RIGHT_MEASURE))
		return CTL_EXIT_USAGE;
	status = run(&measure);
	scope_close(&measure.scope, &measure.session);
	return ctl_finish(status);
}
