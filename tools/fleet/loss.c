/* SPDX-License-Identifier: GPL-2.0-only */
/* scapctl fleet loss. */
#include <string.h>

#include "tools/fleet/commands.h"
#include "tools/fleet/loss_report.h"
#include "tools/fleet/scope.h"

struct fleet_loss {
	struct fleet_options options;
	uint64_t idle_ms;
	struct loss_style style;
	struct session session;
	struct scope scopes[2];
	struct loss_counts counts;
};

static struct target *end_of(const struct fleet_loss *loss, int sensor)
{
	return loss->scopes[sensor].targets;
}

static bool find_ends(struct fleet_loss *loss, char *const *names)
{
	struct scap_error error;

	for (int sensor = 0; sensor < 2; sensor++) {
		if (!scope_survey(&loss->scopes[sensor], &loss->session, names[sensor], &error))
			return ctl_say("%s", error.text);
		if (loss->scopes[sensor].count > 1)
			return ctl_say("%.80s has several captures; name one, such as %s",
				       names[sensor], end_of(loss, sensor)->label.text);
		loss->style.labels[sensor] = end_of(loss, sensor)->label.text;
	}
	return strcmp(loss->style.labels[0], loss->style.labels[1]) != 0 ||
	       ctl_say("A and B are the same capture");
}

static void take_lines(struct fleet_loss *loss, int sensor)
{
	struct call *call = end_of(loss, sensor)->call;
	const char *line;

	while ((line = call_take_line(call))) {
		json_t *record = json_loads(line, 0, NULL);

		if (!loss_counts_add(&loss->counts, sensor, record))
			call_fail(call, "its counts are not understood");
		json_decref(record);
		session_tend(&loss->session);
	}
	if (call_is_drained(call) && call_result(call) &&
	    !loss_counts_end(&loss->counts, sensor, call_result(call)))
		call_fail(call, "its counts are not understood");
}

static bool has_failed(const struct fleet_loss *loss)
{
	return target_failure(end_of(loss, 0)) || target_failure(end_of(loss, 1));
}

static void collect(struct fleet_loss *loss)
{
	bool is_done = false;

	session_stop_on_interrupt();
	for (int sensor = 0; sensor < 2 && !has_failed(loss); sensor++) {
		json_t *request = json_pack("{ss,sI}", "op", "count-flows", "idle_ms",
					    (json_int_t)loss->idle_ms);

		fleet_options_add_watch(&loss->options, request);
		scope_call(&loss->scopes[sensor], &loss->session, end_of(loss, sensor), request);
	}
	while (!is_done && !has_failed(loss)) {
		session_wait(&loss->session);
		is_done = true;
		for (int sensor = 0; sensor < 2; sensor++) {
			take_lines(loss, sensor);
			is_done &= call_is_drained(end_of(loss, sensor)->call);
		}
	}
}

/* Returns false if the sensor has not watched until the end. */
static bool tell_end(const struct fleet_loss *loss, const struct target *target)
{
	struct scap_error why;

	if (target->call)
		call_say_remarks(target->call, target->label.text);
	if (target_failure(target))
		target_tell_failure(target, loss->options.json);
	if (!target->call || target_failure(target))
		return false;
	why = target_early_end(target, &loss->session, &loss->options);
	return !*why.text || ctl_say("%s: %s", target->label.text, why.text);
}

static int estimate(struct fleet_loss *loss)
{
	collect(loss);
	loss->style.json = loss->options.json;
	loss->style.is_whole = true;
	for (int sensor = 0; sensor < 2; sensor++)
		loss->style.is_whole &= tell_end(loss, end_of(loss, sensor));
	if (has_failed(loss)) {
		ctl_say("the loss is unknown, since it takes the counts of both sensors");
		return CTL_EXIT_UNSURE;
	}
	if (!loss_counts_align(&loss->counts)) {
		ctl_say("out of memory");
		return EXIT_FAILURE;
	}
	return loss_report(&loss->counts, &loss->style) && loss->style.is_whole ? EXIT_SUCCESS :
										  CTL_EXIT_UNSURE;
}

int fleet_loss_command(int argc, char **argv)
{
	static const struct option longs[] = {
		FLEET_OPTIONS,
		WATCH_OPTIONS,
		{ "idle", required_argument, NULL, 'i' },
		{ "all", no_argument, NULL, 'A' },
		{ 0 },
	};
	static struct fleet_loss loss;
	struct scap_error error;
	int option, status;

	loss.idle_ms = FLEET_DEFAULT_IDLE_MS;
	while ((option = flags_next(argc, argv, "", longs, ctl_say)) != -1) {
		if (option == '?' || (option == 'O' && !ctl_say("A and B are the scope of loss")))
			return ctl_misuse();
		loss.style.lists_all |= option == 'A';
		if (!(option == 'i' ? fleet_options_take_duration("--idle", 1, FLEET_MOST_WATCH_MS,
								  &loss.idle_ms) :
				      fleet_options_take(&loss.options, option)))
			return CTL_EXIT_USAGE;
	}
	if (!flags_check_operands(argc, argv, 2, INT_MAX, "two sensors", ctl_say))
		return ctl_misuse();
	if (!fleet_options_take_expression(&loss.options, argv + optind + 2) ||
	    !fleet_options_settle_watch(&loss.options, FLEET_DEFAULT_WATCH_MS) ||
	    !(session_open(&loss.session, &loss.options, RIGHT_MEASURE, &error) ||
	      ctl_say("%s", error.text)))
		return CTL_EXIT_USAGE;
	status = find_ends(&loss, argv + optind) ? estimate(&loss) : CTL_EXIT_USAGE;
	loss_counts_free(&loss.counts);
	scope_free(&loss.scopes[0]);
	scope_close(&loss.scopes[1], &loss.session);
	return ctl_finish(status);
}
