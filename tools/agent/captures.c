/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/agent/captures.h"

#include <string.h>

#include "tools/broker/subjects.h"
#include "tools/status/sensors.h"

/* Two engines on one interface are eth0 and eth0+2, as their files are. */
static struct scap_error name_of(const struct sensor *sensor, const json_t *taken)
{
	const char *source = record_text(sensor->stats, "source");
	struct scap_error name;

	source = *source ? source : "unreadable";
	scap_fail(&name, "%s", source);
	for (int number = 2; json_object_get(taken, name.text); number++)
		scap_fail(&name, "%.400s+%d", source, number);
	return name;
}

static json_t *describe(const struct sensor *sensor)
{
	struct scap_error why;

	if (!sensor->stats) {
		scap_fail(&why, "cannot read %s: %s", sensor->path, sensor->why_not.text);
		return json_pack("{so}", "error", record_string(why.text));
	}
	json_object_del(sensor->stats, "costliest_flows");
	json_object_del(sensor->stats, "costliest_sources");
	json_object_set_new(sensor->stats, "file", record_string(sensor->path));
	return json_pack("{sO,sf}", "stats", sensor->stats, "age", sensor->age);
}

json_t *captures_read(char *const *paths, int count)
{
	static struct sensors sensors;
	json_t *captures = json_object();
	bool is_whole = count ? sensors_read(&sensors, paths, count) : sensors_find(&sensors);

	/* What tcpdump was given says nothing of what an engine has inspected. */
	sensors_drop_guests(&sensors);
	if (!is_whole || sensors.count > FLEET_MOST_CAPTURES)
		json_object_set_new(captures, "unreadable",
				    json_pack("{so}", "error",
					      json_sprintf("it has more than %d statistics files",
							   FLEET_MOST_CAPTURES)));
	else
		for (size_t i = 0; i < sensors.count; i++)
			json_object_set_new(captures, name_of(&sensors.list[i], captures).text,
					    describe(&sensors.list[i]));
	sensors_free(&sensors);
	return captures;
}
