/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/fleet/scope.h"

#include <fnmatch.h>
#include <string.h>

#define DIVIDERS ", \t\r\n"

/* All calls together have this many parts on their way, which stays below what a broker buffers. */
#define MOST_PARTS 256

struct pattern {
	const char *sensor, *capture; /* the second is NULL for all */
};

struct patterns {
	char *text;
	struct pattern list[FLEET_MOST_MEMBERS];
	size_t count;
};

static bool matches(const char *pattern, const char *name)
{
	return fnmatch(pattern, name, FNM_CASEFOLD) == 0;
}

static bool is_on_roster(const json_t *roster, const char *pattern)
{
	for (size_t i = 0; i < json_array_size(roster); i++)
		if (matches(pattern, json_string_value(json_array_get(roster, i)) ?: ""))
			return true;
	return false;
}

static bool parse_patterns(struct patterns *patterns, const json_t *roster,
			   struct scap_error *error)
{
	char *rest, *word = strtok_r(patterns->text, DIVIDERS, &rest);

	if (!json_array_size(roster))
		return scap_fail(error,
				 "this fleet has no sensors; \"scapctl fleet setup\" adds them");
	for (; word; word = strtok_r(NULL, DIVIDERS, &rest)) {
		const char *sensor = strsep(&word, ":");

		if (patterns->count == SCAP_COUNT_OF(patterns->list))
			return scap_fail(error, "the scope has more than %zu parts",
					 patterns->count);
		if (!is_on_roster(roster, sensor))
			return scap_fail(error, "this fleet has no sensor \"%.80s\"", sensor);
		patterns->list[patterns->count++] = (struct pattern){ sensor, word };
	}
	return patterns->count || scap_fail(error, "the scope is empty");
}

static bool names_capture(const struct pattern *pattern, const char *capture)
{
	return *capture && fnmatch(pattern->capture, capture, 0) == 0;
}

/* With a capture of NULL, whether any part of the scope is about the sensor. */
static bool is_in_scope(const struct patterns *patterns, const char *sensor, const char *capture)
{
	for (const struct pattern *each = patterns->list; each < patterns->list + patterns->count;
	     each++)
		if (matches(each->sensor, sensor) &&
		    (!capture || !each->capture || names_capture(each, capture)))
			return true;
	return false;
}

static struct target *add_target(struct scope *scope, const struct call *call, const char *capture)
{
	struct target *target = &scope->targets[scope->count++];
	struct scap_error label;

	snprintf(target->sensor, sizeof(target->sensor), "%s", call->sensor);
	scap_fail(&label, "%s%s%s", call->sensor, capture ? ":" : "", capture ?: "");
	snprintf(target->label.text, sizeof(target->label.text), "%.*s",
		 (int)sizeof(target->label.text) - 1, label.text);
	target->capture = capture;
	target->instance = (json_int_t)record_count(call_result(call), "instance");
	target->expires = record_seconds(call_result(call), "expires");
	return target;
}

/* An interface that the scope has named must not vanish because its capture has. */
static void add_absent(struct scope *scope, const struct patterns *patterns,
		       const struct call *call, json_t *captures)
{
	for (const struct pattern *each = patterns->list; each < patterns->list + patterns->count;
	     each++) {
		bool is_found = !each->capture || !matches(each->sensor, call->sensor);
		const char *name;
		json_t *about;

		json_object_foreach (captures, name, about)
			is_found = is_found || names_capture(each, name);
		if (is_found)
			continue;
		scap_fail(&add_target(scope, call, NULL)->why, "it has no capture \"%.80s\"",
			  each->capture);
		return;
	}
}

static void add_sensor(struct scope *scope, const struct patterns *patterns,
		       const struct call *call)
{
	json_t *captures = json_object_get(call_result(call), "captures"), *about;
	struct target *target;
	const char *name;

	if (!json_object_size(captures) || json_object_size(captures) > FLEET_MOST_CAPTURES) {
		target = add_target(scope, call, NULL);
		target->is_silent = !call_result(call);
		scap_fail(&target->why, "%s",
			  target->is_silent ?
				  call->why.text :
				  "its agent finds no statistics file: no engine has run");
		return;
	}
	json_object_foreach (captures, name, about) {
		if (!is_in_scope(patterns, call->sensor, name) && !json_object_get(about, "error"))
			continue;
		target = add_target(scope, call, name);
		target->about = about;
		target->is_whole_sensor = is_in_scope(patterns, call->sensor, "");
		scap_fail(&target->why, "%s", record_text(about, "error"));
	}
	add_absent(scope, patterns, call, captures);
}

static bool ask_sensors(struct scope *scope, struct session *session, const json_t *roster,
			const struct patterns *patterns, struct scap_error *error)
{
	size_t first = session->count, most = 1;

	for (size_t i = 0; i < json_array_size(roster); i++) {
		const char *sensor = json_string_value(json_array_get(roster, i)) ?: "";

		if (subject_is_name(sensor) && is_in_scope(patterns, sensor, NULL))
			session_call(session, sensor, json_pack("{ss}", "op", "captures"), 0);
	}
	while (session->running)
		session_wait(session);
	if (*session->failure.text)
		return scap_fail(error, "%s", session->failure.text);
	for (size_t i = first; i < session->count; i++)
		most += 1 + SCAP_MIN(json_object_size(json_object_get(
					     call_result(session->calls[i]), "captures")),
				     FLEET_MOST_CAPTURES);
	scope->targets = calloc(most, sizeof(*scope->targets));
	if (!scope->targets)
		return scap_fail(error, "out of memory");
	for (size_t i = first; i < session->count; i++)
		add_sensor(scope, patterns, session->calls[i]);
	return scope->count <= SCOPE_MOST_TARGETS ||
	       scap_fail(error, "the scope has more than %d captures", SCOPE_MOST_TARGETS);
}

bool scope_survey(struct scope *scope, struct session *session, const char *text,
		  struct scap_error *error)
{
	struct patterns patterns = { .text = strdup(text ?: "*") };
	json_t *roster = session_roster(session, error);
	bool ok = roster && (patterns.text || scap_fail(error, "out of memory")) &&
		  parse_patterns(&patterns, roster, error) &&
		  ask_sensors(scope, session, roster, &patterns, error);

	json_decref(roster);
	free(patterns.text);
	return ok;
}

void scope_free(struct scope *scope)
{
	free(scope->targets);
	*scope = (struct scope){ 0 };
}

bool scope_open(struct scope *scope, struct session *session, const struct fleet_options *options,
		enum right right)
{
	struct scap_error error;

	if (!session_open(session, options, right, &error))
		return ctl_say("%s", error.text);
	if (scope_survey(scope, session, options->scope, &error))
		return true;
	scope_close(scope, session);
	return ctl_say("%s", error.text);
}

void scope_close(struct scope *scope, struct session *session)
{
	scope_free(scope);
	session_close(session);
}

void scope_drop_repeats(struct scope *scope, bool (*stands_for)(const struct target *earlier,
								const struct target *target))
{
	struct target *first = scope->targets, *end = first;

	for (const struct target *target = first; target < scope->targets + scope->count;
	     target++) {
		struct target *earlier;

		first = strcmp(first->sensor, target->sensor) == 0 ? first : end;
		for (earlier = first; earlier < end && !stands_for(earlier, target);)
			earlier++;
		if (earlier == end)
			*end++ = *target;
		else
			snprintf(earlier->label.text, sizeof(earlier->label.text), "%s",
				 target->sensor);
	}
	scope->count = (size_t)(end - scope->targets);
}

bool target_shares_archive(const struct target *earlier, const struct target *target)
{
	return record_count(target->about, "archive") &&
	       record_count(target->about, "archive") == record_count(earlier->about, "archive");
}

void scope_call(const struct scope *scope, struct session *session, struct target *target,
		json_t *request)
{
	size_t window = SCAP_MAX(MOST_PARTS / scope->count, 1);

	if (*target->why.text) {
		json_decref(request);
		return;
	}
	json_object_set_new(request, "capture", json_string(target->capture));
	json_object_set_new(request, "instance", json_integer(target->instance));
	target->call = session_call(session, target->sensor, request,
				    (unsigned int)SCAP_MIN(window, FLEET_MOST_WINDOW));
}

const char *target_failure(const struct target *target)
{
	const char *why = target->call ? target->call->why.text : target->why.text;

	return *why ? why : NULL;
}

struct scap_error target_early_end(const struct target *target, const struct session *session,
				   const struct fleet_options *options)
{
	const json_t *result = call_result(target->call);
	const char *cause = record_text(result, "cut_short"), *why = "it was stopped";
	struct scap_error text = { "" };

	if (strcmp(cause, "budget") == 0)
		why = "its budget was spent; see --budget";
	else if (strcmp(cause, "flows") == 0)
		why = "it has no room for more flows; narrow them by a BPF expression";
	/* Ctrl-C is the usual end of a watch of the present, but leaves one of the past unfinished.
	 */
	else if (!*cause || (session->has_stopped && !options->selection.has_from))
		return text;
	scap_fail(&text, "it has counted only until %s: %s",
		  ctl_time_ns(record_count(result, "end_ns")).text, why);
	return text;
}

void target_put_record(const struct target *target, json_t *record)
{
	json_t *whose = json_pack("{si,ss,ss?}", "version", FLEET_VERSION, "sensor", target->sensor,
				  "capture", target->capture);

	/* In this order, so that an agent cannot put another's name on its record. */
	json_object_update_missing(whose, record);
	json_decref(record);
	record_put_new(whose);
}

void target_tell_failure(const struct target *target, bool json)
{
	ctl_say("%s: %s", target->label.text, target_failure(target));
	if (json)
		target_put_record(target, json_pack("{ss,so}", "type", "failure", "why",
						    record_string(target_failure(target))));
}
