/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/agent/watch.h"

#include <string.h>

#include "lib/base/expression.h"
#include "lib/base/system.h"
#include "lib/source/source.h"
#include "tools/agent/account.h"
#include "tools/agent/follow.h"
#include "tools/agent/tap.h"
#include "tools/status/sensors.h"

static bool can_tap(const json_t *stats, bool is_past)
{
	if (is_past || scap_source_is_file(record_text(stats, "source")))
		return ctl_say("it has no archive, and so nothing of the past");
	return strcmp(record_text(stats, "backend"), "xdp") != 0 ||
	       ctl_say("it has no archive, and XDP drops cut flows before an agent could see them");
}

bool watch_run(struct traffic *traffic, const struct order *order)
{
	uint64_t now_ns = scap_clock_ns(CLOCK_REALTIME);
	uint64_t ago_ns = 0, for_ms = FLEET_DEFAULT_WATCH_MS, budget_ms = FLEET_DEFAULT_BUDGET_MS;
	const char *archive = record_text(order->stats, "archive");
	bool ok;

	traffic->expression = "";
	traffic->datalink = -1;
	/* Times are relative to the request, so that the sensors' clocks need not agree. */
	if (!request_read_number(order->request, "ago_ns", 0, now_ns, &ago_ns) ||
	    !request_read_number(order->request, "for_ms", 1, FLEET_MOST_WATCH_MS, &for_ms) ||
	    !request_read_number(order->request, "budget_ms", 1, FLEET_MOST_BUDGET_MS,
				 &budget_ms) ||
	    !request_read_text(order->request, "filter", &traffic->expression))
		return false;
	traffic->passed_ns = traffic->from_ns = now_ns - ago_ns;
	traffic->until_ns = traffic->from_ns + for_ms * SCAP_NS_PER_MS;
	traffic->budget_ns = budget_ms * SCAP_NS_PER_MS;
	traffic_catch_stop();
	ok = *archive ? follow_archive(traffic, archive) :
			can_tap(order->stats, ago_ns) &&
				tap_interface(traffic, record_text(order->stats, "source"));
	scap_expression_free(&traffic->filter);
	return ok;
}

/* The statistics are read anew, since they have to cover the watch. */
json_t *watch_conclude(struct traffic *traffic, const struct order *order)
{
	static struct sensors sensors;
	char *path = (char *)record_text(order->stats, "file");
	bool is_filtered;

	sensors_read(&sensors, &path, 1);
	/* An archive lacks what the sensor's filter has rejected, and the agent's own ring does
	 * not. */
	is_filtered = account_review(traffic, sensors.list[0].stats ?: order->stats) &&
		      *record_text(order->stats, "archive");
	sensors_free(&sensors);
	return json_pack("{sI,sI,ss*,sb}", "start_ns", (json_int_t)traffic->from_ns, "end_ns",
			 (json_int_t)traffic->passed_ns, "cut_short", traffic->cut_short,
			 "filtered", is_filtered);
}
