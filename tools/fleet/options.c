/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/fleet/options.h"

#include <inttypes.h>
#include <pcap/dlt.h>
#include <string.h>

#include "lib/base/expression.h"
#include "lib/base/quantity.h"
#include "lib/base/system.h"
#include "tools/broker/subjects.h"
#include "tools/ctl/flags.h"
#include "tools/ctl/moment.h"

#define LEAST_TIMEOUT_MS 100

bool fleet_options_take_duration(const char *flag, uint64_t least_ms, uint64_t most_ms,
				 uint64_t *ms)
{
	return (scap_parse_duration(optarg, ms) && *ms >= least_ms && *ms <= most_ms) ||
	       ctl_say("bad value \"%.80s\" for %s: expected a time from %" PRIu64 "ms to %" PRIu64
		       "min",
		       optarg, flag, least_ms, most_ms / 60000);
}

bool fleet_options_take(struct fleet_options *options, int option)
{
	switch (option) {
	case 'C':
		options->credentials = optarg;
		return true;
	case 'O':
		if (options->scope)
			return ctl_say("--scope is given twice; put commas between its sensors");
		options->scope = optarg;
		return true;
	case 'j':
		options->json = true;
		return true;
	case 'T':
		return fleet_options_take_duration("--timeout", LEAST_TIMEOUT_MS,
						   FLEET_MOST_LEASE_MS, &options->timeout_ms);
	case 'L':
		return fleet_options_take_duration("--lease", FLEET_LEAST_LEASE_MS,
						   FLEET_MOST_LEASE_MS, &options->lease_ms);
	case 'F':
		return fleet_options_take_duration("--for", 1, FLEET_MOST_WATCH_MS,
						   &options->for_ms);
	case 'B':
		return fleet_options_take_duration("--budget", 1, FLEET_MOST_BUDGET_MS,
						   &options->budget_ms);
	case 's':
		return ctl_say("in a fleet, choose the interface with --scope, as in '*:%.80s'",
			       optarg);
	default:
		return selection_take(&options->selection, option, optarg);
	}
}

bool fleet_options_take_expression(struct fleet_options *options, char *const *words)
{
	struct scap_filter filter = { 0 };
	struct scap_error error;
	bool compiles;

	if (!flags_join_expression(options->expression, sizeof(options->expression), words,
				   ctl_say))
		return false;
	for (char *at = options->expression; *at; at++) {
		if (strchr("\t\r\n", *at))
			*at = ' ';
		if (*at < ' ' || *at > '~')
			return ctl_say("the BPF expression is not plain ASCII");
	}
	/* A typing error is told once, and not by each sensor. */
	compiles = !*options->expression ||
		   scap_expression_compile(&filter, "BPF expression", options->expression,
					   DLT_EN10MB, &error);
	scap_expression_free(&filter);
	return compiles || ctl_say("%s", error.text);
}

bool fleet_options_settle_watch(struct fleet_options *options, uint64_t default_ms)
{
	const struct selection *times = &options->selection;
	double now = (double)scap_clock_ns(CLOCK_REALTIME) / SCAP_NS_PER_S;
	double ms = 1000 * ((times->has_until ? times->until : now) -
			    (times->has_from ? times->from : now));

	if (times->has_until && options->for_ms)
		return ctl_say("give --for or --until, not both");
	if (times->has_from && times->from > now)
		return ctl_say("--from is in the future");
	if (options->for_ms || (!times->has_from && !times->has_until))
		ms = (double)(options->for_ms ?: default_ms);
	if (ms < 1)
		return ctl_say(
			"--until is not later than the start; for the past, give --from too");
	if (ms >= FLEET_MOST_WATCH_MS + 1000)
		return ctl_say("a sensor watches at most %d hours at once",
			       FLEET_MOST_WATCH_MS / 3600000);
	options->for_ms = SCAP_MIN((uint64_t)ms, FLEET_MOST_WATCH_MS);
	return true;
}

void fleet_options_add_watch(const struct fleet_options *options, json_t *request)
{
	uint64_t now_ns = scap_clock_ns(CLOCK_REALTIME);
	uint64_t from_ns =
		options->selection.has_from ? moment_ns(options->selection.from) : now_ns;

	json_object_update_new(
		request, json_pack("{sI,sI,sI,ss}", "ago_ns",
				   (json_int_t)(now_ns - SCAP_MIN(from_ns, now_ns)), "for_ms",
				   (json_int_t)options->for_ms, "budget_ms",
				   (json_int_t)(options->budget_ms ?: FLEET_DEFAULT_BUDGET_MS),
				   "filter", options->expression));
}
