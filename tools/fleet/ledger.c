/* SPDX-License-Identifier: GPL-2.0-only */
/* scapctl fleet ledger: was this traffic inspected anywhere? */
#include <string.h>

#include "tools/fleet/commands.h"
#include "tools/fleet/scope.h"
#include "tools/ledger/answer.h"

/* How far the delay between two sensors and the difference of their clocks may add up. */
#define MOST_APART_NS (2 * SCAP_NS_PER_S)

/* Each holds the labels of those that have said so. */
struct findings {
	json_t *by_verdict[VERDICT_NO + 1], *silent;
	bool may_be_seen; /* some sensor has no archive, or has such packets in it */
};

static const char *ledger_of(const struct target *target)
{
	return record_text(json_object_get(target->about, "stats"), "ledger");
}

/* A whole ledger is asked once, and so also answers for interfaces that are no longer captured. */
static bool shares_ledger(const struct target *earlier, const struct target *target)
{
	return target->is_whole_sensor && *ledger_of(target) &&
	       strcmp(ledger_of(earlier), ledger_of(target)) == 0;
}

static void ask_ledgers(struct scope *scope, struct session *session,
			const struct fleet_options *options, bool summarizes)
{
	scope_drop_repeats(scope, shares_ledger);
	for (struct target *target = scope->targets; target < scope->targets + scope->count;
	     target++)
		scope_call(scope, session, target,
			   json_pack("{ss,so,sb,sb,sb}", "op", "ledger", "selection",
				     request_of_selection(&options->selection), "json",
				     options->json, "summary", summarizes, "all_sources",
				     target->is_whole_sensor));
}

static void relay_line(const struct target *target, const char *line, bool json)
{
	/* A byte that is not UTF-8 may be a control to a terminal. */
	json_t *record = json ? json_loads(line, 0, NULL) : record_string(line);

	if (!json) {
		ctl_print("%s  %s", target->label.text, json_string_value(record) ?: "");
		json_decref(record);
	} else if (json_is_object(record)) {
		/* The last record, which is the fleet's, is the only one of this type. */
		if (strcmp(record_text(record, "type"), "answer") == 0)
			json_object_set_new(record, "type", json_string("sensor_answer"));
		target_put_record(target, record);
	} else {
		call_fail(target->call, "its answer is not JSON");
		json_decref(record);
	}
}

static enum verdict verdict_of(const struct target *target)
{
	const char *word = record_text(call_result(target->call), "inspected");

	for (enum verdict verdict = VERDICT_YES; verdict <= VERDICT_NO; verdict++)
		if (strcmp(word, verdict_names[verdict]) == 0)
			return verdict;
	return VERDICT_UNKNOWN;
}

static const json_t *archived_at(const struct target *target)
{
	return json_object_get(call_result(target->call), "archived");
}

/* Has an entry for each direction of the traffic that one of the target's archives has. */
static const json_t *directions_at(const struct target *target)
{
	return json_object_get(archived_at(target), "directions");
}

static void relay(struct session *session, const struct target *target, struct findings *findings,
		  bool json)
{
	const char *line;
	bool is_seen;

	while (target->call && (line = session_read_line(session, target->call)))
		relay_line(target, line, json);
	if (target->call)
		call_say_remarks(target->call, target->label.text);
	json_array_append_new(target_failure(target) ? findings->silent :
						       findings->by_verdict[verdict_of(target)],
			      record_string(target->label.text));
	if (target_failure(target) && json)
		target_tell_failure(target, true);
	else if (target_failure(target))
		ctl_print("%s  No answer: %s.", target->label.text, target_failure(target));
	if (target_failure(target) || !archived_at(target)) {
		findings->may_be_seen = true;
		return;
	}
	is_seen = json_array_size(directions_at(target));
	findings->may_be_seen |= is_seen;
	if (json)
		target_put_record(target, json_pack("{ss,sb}", "type", "archive", "seen", is_seen));
	else
		ctl_print("%s  Its archive has %s of this traffic.", target->label.text,
			  is_seen ? "packets" : "none");
}

static bool is_about_then(const json_t *a, const json_t *b, const char *key)
{
	return record_count(a, key) <= record_count(b, key) + MOST_APART_NS &&
	       record_count(b, key) <= record_count(a, key) + MOST_APART_NS;
}

/* The headers of datagrams can be alike from one exchange to the next, so the times count too. */
static bool has_direction(const struct target *target, const json_t *wanted)
{
	for (size_t i = 0; i < json_array_size(directions_at(target)); i++) {
		const json_t *each = json_array_get(directions_at(target), i);

		if (record_count(each, "digest") == record_count(wanted, "digest") &&
		    is_about_then(each, wanted, "start_ns") &&
		    is_about_then(each, wanted, "end_ns"))
			return true;
	}
	return false;
}

static bool has_got_the_same(const struct target *witness, const struct target *other)
{
	const json_t *directions = directions_at(other);

	for (size_t i = 0; i < json_array_size(directions); i++)
		if (!has_direction(witness, json_array_get(directions, i)))
			return false;
	return json_array_size(directions) && record_flag(archived_at(other), "exact");
}

/*
 * One flow has been inspected if one sensor has done so, and has got the same packets as each that
 * does not say yes. Every target has answered.
 */
static const struct target *find_witness(const struct scope *scope)
{
	const struct target *end = scope->targets + scope->count;

	for (const struct target *witness = scope->targets; witness < end; witness++) {
		bool vouches = verdict_of(witness) == VERDICT_YES &&
			       json_array_size(directions_at(witness));

		for (const struct target *other = scope->targets; vouches && other < end; other++)
			vouches = verdict_of(other) == VERDICT_YES ||
				  has_got_the_same(witness, other);
		if (vouches)
			return witness;
	}
	return NULL;
}

static struct scap_error names_of(const json_t *labels)
{
	struct scap_error text = { "" }, shorter;
	size_t count = json_array_size(labels), shown = 0;

	for (; shown < count && strlen(text.text) < 100; shown++) {
		shorter = text;
		scap_fail(&text, "%s%s%s", shorter.text, shown ? ", " : "",
			  json_string_value(json_array_get(labels, shown)));
	}
	shorter = text;
	if (shown < count)
		scap_fail(&text, "%s and %zu more", shorter.text, count - shown);
	return text;
}

static void print_answer(const struct findings *findings, const struct target *witness,
			 enum verdict verdict)
{
	const json_t *no = findings->by_verdict[VERDICT_NO];

	if (json_array_size(findings->silent))
		ctl_print("Unknown: there is no answer from %s%s%s.",
			  names_of(findings->silent).text,
			  json_array_size(no) ? "; and not all was inspected at " : "",
			  names_of(no).text);
	else if (witness)
		ctl_print("Yes: %s got this flow, and inspected all that it got.",
			  witness->label.text);
	else if (verdict == VERDICT_NO)
		ctl_print(
			"No: not all was inspected at %s, and no other sensor is known to make up "
			"for it.",
			names_of(no).text);
	else if (verdict == VERDICT_UNKNOWN)
		ctl_print("Unknown: %s cannot vouch for all of that time.",
			  names_of(findings->by_verdict[VERDICT_UNKNOWN]).text);
	else if (!findings->may_be_seen)
		ctl_print(
			"Yes, in that nothing was skipped; but no sensor's archive has any of this traffic.");
	else
		ctl_print("Yes: every sensor inspected all of it that reached its capture.");
}

static int conclude(const struct scope *scope, const struct findings *findings,
		    const struct fleet_options *options)
{
	bool is_one_flow = options->selection.community_id || options->selection.has_alert;
	bool is_whole = !json_array_size(findings->silent);
	const struct target *witness = is_whole && is_one_flow ? find_witness(scope) : NULL;
	enum verdict verdict = VERDICT_NO;

	while (verdict > VERDICT_YES && !json_array_size(findings->by_verdict[verdict]))
		verdict--;
	if (witness || !is_whole)
		verdict = witness ? VERDICT_YES : VERDICT_UNKNOWN;
	if (options->json)
		record_put_new(json_pack(
			"{si,ss,ss,so*,sb,sO,sO,sO,sO}", "version", FLEET_VERSION, "type", "answer",
			"inspected", verdict_names[verdict], "at",
			witness ? record_string(witness->label.text) : NULL, "in_no_archive",
			!findings->may_be_seen, "yes", findings->by_verdict[VERDICT_YES], "no",
			findings->by_verdict[VERDICT_NO], "unknown",
			findings->by_verdict[VERDICT_UNKNOWN], "no_answer", findings->silent));
	else
		print_answer(findings, witness, verdict);
	return verdict_statuses[verdict];
}

static int ask_fleet(const struct fleet_options *options, bool summarizes)
{
	static struct session session;
	struct scope scope = { 0 };
	struct findings findings;
	int status;

	if (!scope_open(&scope, &session, options, RIGHT_STATUS))
		return CTL_EXIT_USAGE;
	findings = (struct findings){ { json_array(), json_array(), json_array() },
				      json_array(),
				      false };
	ask_ledgers(&scope, &session, options, summarizes);
	for (size_t i = 0; i < scope.count; i++)
		relay(&session, &scope.targets[i], &findings, options->json);
	status = conclude(&scope, &findings, options);
	for (size_t i = 0; i < SCAP_COUNT_OF(findings.by_verdict); i++)
		json_decref(findings.by_verdict[i]);
	json_decref(findings.silent);
	scope_close(&scope, &session);
	/* A failure to tell the answer must not be taken for one. */
	return ctl_finish(EXIT_SUCCESS) == EXIT_SUCCESS ? status : CTL_EXIT_USAGE;
}

int fleet_ledger_command(int argc, char **argv)
{
	static const struct option longs[] = {
		FLEET_OPTIONS, SELECTION_OPTIONS, { "summary", no_argument, NULL, 'S' }, { 0 }
	};
	static struct fleet_options options;
	bool summarizes = false;
	int option;

	while ((option = flags_next(argc, argv, "", longs, ctl_say)) != -1) {
		if (option == '?')
			return ctl_misuse();
		summarizes |= option == 'S';
		if (!fleet_options_take(&options, option))
			return CTL_EXIT_USAGE;
	}
	if (!flags_check_operands(argc, argv, 0, 0, NULL, ctl_say))
		return ctl_misuse();
	return selection_finish(&options.selection) ? ask_fleet(&options, summarizes) :
						      CTL_EXIT_USAGE;
}
