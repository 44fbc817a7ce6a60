/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/ledger/search.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/port.h"
#include "lib/base/paths.h"
#include "tools/status/sensors.h"

static void add(struct scap_paths *ledgers, const char *path)
{
	struct scap_error error;
	struct stat status;

	/* A sensor may write its ledger to a pipe, which cannot be read back. */
	if (!*path || (stat(path, &status) == 0 && !S_ISREG(status.st_mode)))
		return;
	for (size_t i = 0; i < ledgers->count; i++)
		if (strcmp(ledgers->list[i], path) == 0)
			return;
	if (!scap_paths_add(ledgers, path, &error))
		ctl_say("%s", error.text);
}

/* Returns whether there is such a sensor. Another user's could name a ledger that they made up. */
static bool add_of_sensors(struct scap_paths *ledgers, const struct sensors *sensors, bool guests,
			   const char *source)
{
	bool found = false;

	for (size_t i = 0; i < sensors->count; i++) {
		const struct sensor *sensor = &sensors->list[i];

		if (sensor->guest != guests || sensor->foreign ||
		    (source && strcmp(record_text(sensor->stats, "source"), source) != 0))
			continue;
		add(ledgers, record_text(sensor->stats, "ledger"));
		found = true;
	}
	return found;
}

static bool has_own(const struct sensors *sensors)
{
	for (size_t i = 0; i < sensors->count; i++)
		if (!sensors->list[i].guest)
			return true;
	return false;
}

/* After a reboot, no statistics file tells of a ledger until its sensor starts. */
static void add_usual(struct scap_paths *ledgers)
{
	static const char *const usual[] = { "/var/log/suricata/scap-ledger.jsonl",
					     "/var/log/snort/scap-ledger.jsonl" };

	for (size_t i = 0; i < SCAP_COUNT_OF(usual); i++)
		if (access(usual[i], F_OK) == 0)
			add(ledgers, usual[i]);
}

char *ledger_search(const char *source)
{
	static struct sensors sensors;
	struct scap_paths ledgers = { 0 };
	char *path = NULL;

	sensors_find(&sensors);
	/* What tcpdump was given says nothing of what an engine has inspected. */
	if (!add_of_sensors(&ledgers, &sensors, false, source))
		add_of_sensors(&ledgers, &sensors, true, source);
	if (!has_own(&sensors))
		add_usual(&ledgers);
	for (size_t i = 0; !ledgers.count && i < sensors.count; i++)
		if (!sensors.list[i].stats)
			ctl_say("cannot read %s: %s", sensors.list[i].path,
				sensors.list[i].why_not.text);
	sensors_free(&sensors);

	if (ledgers.count == 1)
		path = strdup(ledgers.list[0]);
	else if (!ledgers.count)
		ctl_say("found no ledger; name one, as in: scapctl ledger LOG_DIR/scap-ledger.jsonl");
	else
		ctl_say("found several ledgers; name one of them:");
	for (size_t i = 0; ledgers.count > 1 && i < ledgers.count; i++)
		ctl_say("  %s", ledgers.list[i]);
	scap_paths_free(&ledgers);
	return path;
}
