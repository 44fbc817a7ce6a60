/* SPDX-License-Identifier: GPL-2.0-only */
/* scapctl fleet status and top. */
#include "lib/base/system.h"
#include "tools/fleet/commands.h"
#include "tools/fleet/rows.h"
#include "tools/status/screen.h"

/* One agent that hangs must not hold every frame up for long. */
#define TOP_TIMEOUT_MS 2000

static struct fleet_options options;
static struct session session;

/* Returns an exit status, which is 0 if the command can go on. */
static int read_options(int argc, char **argv, uint64_t *frames)
{
	static const struct option longs[] = { FLEET_OPTIONS, { 0 } };
	int option;

	while ((option = flags_next(argc, argv, frames ? "n:" : "", longs, ctl_say)) != -1) {
		if (option == '?' || (option == 'n' && !screen_parse_frames(optarg, frames)))
			return ctl_misuse();
		if (!fleet_options_take(&options, option))
			return CTL_EXIT_USAGE;
	}
	return flags_check_operands(argc, argv, 0, 0, NULL, ctl_say) ? EXIT_SUCCESS : ctl_misuse();
}

int fleet_status_command(int argc, char **argv)
{
	struct scope scope = { 0 };
	int status = read_options(argc, argv, NULL);

	if (status || !scope_open(&scope, &session, &options, RIGHT_STATUS))
		return CTL_EXIT_USAGE;
	status = rows_print(&scope, NULL, SIZE_MAX, options.json) ? EXIT_SUCCESS : CTL_EXIT_UNSURE;
	scope_close(&scope, &session);
	return ctl_finish(status);
}

/* A screen that is left open for days outlasts restarts of the broker. */
static bool survey_again(struct scope *scope, struct scap_error *error)
{
	scope_free(scope);
	session_forget_calls(&session);
	if (*session.failure.text)
		session_close(&session);
	return (session.broker.connection ||
		session_open(&session, &options, RIGHT_STATUS, error)) &&
	       scope_survey(scope, &session, options.scope, error);
}

/* Returns as rows_print() does. Without a scope, error says why. asked_ns is when it was asked. */
static bool draw(const struct screen *screen, const struct scope *scope, json_t *history,
		 const struct scap_error *error, uint64_t asked_ns)
{
	double took = (double)(scap_clock_ns(CLOCK_MONOTONIC) - asked_ns) / SCAP_NS_PER_S;
	double now = (double)scap_clock_ns(CLOCK_REALTIME) / SCAP_NS_PER_S;

	if (screen->in_use) {
		screen_clear();
		ctl_print("scapctl fleet top; q ends it");
	} else if (options.json) {
		record_put_new(json_pack("{si,ss,sf,sf,so*}", "version", FLEET_VERSION, "type",
					 "frame", "time", now, "took", took, "why",
					 scope ? NULL : record_string(error->text)));
	} else {
		putchar('\n');
	}
	if (!scope && !options.json)
		ctl_print("%s", error->text);
	return scope && rows_print(scope, history, screen_free_lines(screen), options.json);
}

int fleet_top_command(int argc, char **argv)
{
	uint64_t frames = UINT64_MAX, asked_ns = scap_clock_ns(CLOCK_MONOTONIC);
	struct scope scope = { 0 };
	struct scap_error error;
	bool is_surveyed = true, is_whole = true;
	struct screen screen;
	json_t *history;

	options.timeout_ms = TOP_TIMEOUT_MS;
	if (read_options(argc, argv, &frames) ||
	    !scope_open(&scope, &session, &options, RIGHT_STATUS))
		return CTL_EXIT_USAGE;
	history = json_object();
	screen_enter(&screen, !options.json);
	while (!screen_is_stopping()) {
		is_whole = draw(&screen, is_surveyed ? &scope : NULL, history, &error, asked_ns);
		if (fflush(stdout) != 0 || !--frames)
			break;
		screen_wait_for_frame(&screen);
		asked_ns = scap_clock_ns(CLOCK_MONOTONIC);
		if (!screen_is_stopping())
			is_surveyed = survey_again(&scope, &error);
	}
	screen_leave(&screen);
	scope_close(&scope, &session);
	json_decref(history);
	return ctl_finish(is_whole ? EXIT_SUCCESS : CTL_EXIT_UNSURE);
}
