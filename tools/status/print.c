/* SPDX-License-Identifier: GPL-2.0-only */
/* A sensor's state for people: scapctl status. */
#include <stdlib.h>
#include <string.h>

#include "core/port.h"
#include "tools/ctl/commands.h"
#include "tools/status/sensors.h"

/* Five flows and five sources, under their headings. */
#define STATUS_LINES (SENSOR_LEAST_LINES + 12)
#define ARCHIVE_LINES 2

const char *sensor_step_name(unsigned long long step)
{
	static const char *const steps[] = { "calm", "reorder", "page", "triage", "shed" };

	return step < SCAP_COUNT_OF(steps) ? steps[step] : "unknown";
}

static void print_state(const struct sensor *sensor)
{
	const json_t *stats = sensor->stats;
	unsigned long long step = record_count(stats, "step");
	const char *source = record_text(stats, "source");

	if (sensor_is_alive(sensor))
		ctl_print("%s: step %llu, %s%s", source, step, sensor_step_name(step),
			  json_object_get(stats, "dry_run") ? " (dry run)" : "");
	else
		ctl_print("%s: %s %s", source,
			  record_flag(stats, "running") ? "killed or stuck; silent since" :
							  "stopped at",
			  ctl_time(record_seconds(stats, "time")).text);
	if (json_object_get(stats, "program"))
		ctl_print("  engine     %s, process %llu; ledger: %s",
			  record_text(stats, "program"), record_count(stats, "pid"),
			  json_object_get(stats, "ledger") ? record_text(stats, "ledger") : "none");
	ctl_print("  capture    %s, cutting in %s%s; link errors: %llu, truncated: %llu",
		  record_text(stats, "backend"),
		  record_flag(stats, "kernel_filter") ? "the kernel" : "user space",
		  json_is_false(json_object_get(stats, "link_up")) ? "; THE LINK IS DOWN" : "",
		  record_count(stats, "link_errors"), record_count(stats, "truncated"));
}

static void print_fallback(const struct sensor *sensor)
{
	const json_t *stats = sensor->stats;

	ctl_print("%s: %s %s", record_text(stats, "source"),
		  sensor_is_alive(sensor) ? "ON STOCK CAPTURE, without Scap, since" :
					    "stopped; it had run on stock capture from",
		  ctl_time(record_seconds(stats, "started")).text);
	ctl_print("  engine     %s, process %llu", record_text(stats, "program"),
		  record_count(stats, "pid"));
	ctl_print("  cause      %s", record_text(stats, "fallback"));
	ctl_print("  fix        scap-plugin rebuild");
}

static void print_backlog(const json_t *stats)
{
	ctl_print("  backlog    %s of %s, the oldest %.1f s; episodes so far: %llu",
		  ctl_size(record_count(stats, "backlog_bytes")).text,
		  ctl_size(record_count(stats, "memory_bytes")).text,
		  (double)record_count(stats, "backlog_ms") / 1000,
		  record_count(stats, "episodes"));
	ctl_print("  waiting    %s on the spool, %llu packets deferred",
		  ctl_size(record_count(stats, "spool_bytes")).text,
		  record_count(stats, "deferred_packets"));
	ctl_print("  cutoff     %s", json_is_integer(json_object_get(stats, "cutoff")) ?
					     ctl_size(record_count(stats, "cutoff")).text :
					     "none");
	if (json_is_string(json_object_get(stats, "head_depth")))
		ctl_print("  heads      %s; so far %llu flows shortened and %llu passed over",
			  record_text(stats, "head_depth"), record_count(stats, "flows_shortened"),
			  record_count(stats, "flows_passed_over"));
}

static void print_archive(const json_t *stats)
{
	double start = record_seconds(stats, "archive_start"),
	       last = record_seconds(stats, "looked_time");
	unsigned long long owed = record_count(stats, "owed_flows");

	if (!json_object_get(stats, "archive"))
		return;
	ctl_print("  archive    %s of %s%s%s; packets missed: %llu%s",
		  ctl_size(record_count(stats, "archive_bytes")).text,
		  ctl_size(record_count(stats, "archive_size")).text, start > 0 ? ", back to " : "",
		  start > 0 ? ctl_time(start).text : "", record_count(stats, "archive_missed"),
		  record_flag(stats, "archive_fails") ? "; ITS DISK FAILS" : "");
	if (json_object_get(stats, "owed_flows"))
		ctl_print("  debt       %s in %llu flow%s; the second look pays %s/s, %s%s",
			  ctl_size(record_count(stats, "owed_bytes")).text, owed,
			  owed == 1 ? "" : "s", ctl_size(record_count(stats, "look_rate")).text,
			  last > 0 ? "last at " : "and has not run",
			  last > 0 ? ctl_time(last).text : "");
}

static struct ctl_word reasons_of(const json_t *stats, const char *outcome)
{
	struct ctl_word word = { "" };
	const char *reason;
	json_t *packets;
	char key[32];

	snprintf(key, sizeof(key), "%s_by", outcome);
	json_object_foreach (json_object_get(stats, key), reason, packets) {
		size_t len = strlen(word.text);

		if (json_integer_value(packets) > 0)
			snprintf(word.text + len, sizeof(word.text) - len, "%s%s %lld",
				 len ? ", " : "  ", reason, json_integer_value(packets));
	}
	return word;
}

static void print_counters(const json_t *stats, const json_t *earlier)
{
	static const char *const names[] = { "seen", "delivered", "filtered", "bypassed",
					     "shed", "lost",	  "queued" };
	double seconds = record_seconds(stats, "time") - record_seconds(earlier, "time");
	double seen = (double)SCAP_MAX(record_count(stats, "seen"), 1);

	/* Fewer than before means a new run. */
	if (seconds <= 0 || record_count(stats, "seen") < record_count(earlier, "seen"))
		earlier = NULL;
	for (size_t i = 0; i < SCAP_COUNT_OF(names); i++) {
		double packets = (double)record_count(stats, names[i]);
		struct ctl_word rate = { "" };

		if (earlier)
			snprintf(rate.text, sizeof(rate.text), " %9.0f/s",
				 (packets - (double)record_count(earlier, names[i])) / seconds);
		ctl_print("  %-9s %13llu %6.2f%%%s%s", names[i], record_count(stats, names[i]),
			  100 * packets / seen, rate.text, reasons_of(stats, names[i]).text);
	}
}

static void print_costliest(const json_t *stats, const char *kind, size_t lines)
{
	bool by_cpu = strcmp(record_text(stats, "cost_measure"), "cpu") == 0;
	const json_t *rows;
	char key[32];

	snprintf(key, sizeof(key), "costliest_%s", kind);
	rows = json_object_get(stats, key);
	if (!json_array_size(rows) || lines < 2)
		return;
	ctl_print("  costliest %s, by their share of the engine's recent %s", kind,
		  by_cpu ? "CPU time" : "bytes");
	for (size_t i = 0; i < SCAP_MIN(json_array_size(rows), lines - 1); i++) {
		const json_t *row = json_array_get(rows, i);

		ctl_print("    %5.1f%%  %s", (double)record_count(row, "permille") / 10,
			  record_name_flow(row).text);
	}
}

void sensor_print(const struct sensor *sensor, const json_t *earlier, size_t lines)
{
	size_t least = SENSOR_LEAST_LINES +
		       (json_object_get(sensor->stats, "archive") ? ARCHIVE_LINES : 0);
	size_t each = (lines - SCAP_MIN(lines, least)) / 2;

	if (sensor_has_fallen_back(sensor)) {
		print_fallback(sensor);
		return;
	}
	print_state(sensor);
	print_backlog(sensor->stats);
	print_archive(sensor->stats);
	print_counters(sensor->stats, earlier);
	print_costliest(sensor->stats, "flows", each);
	print_costliest(sensor->stats, "sources", each);
}

int status_command(int argc, char **argv)
{
	static struct sensors sensors;
	int status = EXIT_SUCCESS;

	if (flags_next(argc, argv, "", NULL, ctl_say) != -1)
		return ctl_misuse();
	if (!sensors_read(&sensors, argv + optind, argc - optind))
		status = EXIT_FAILURE;
	sensors_add_debts(&sensors);
	for (const struct sensor *sensor = sensors.list; sensor < sensors.list + sensors.count;
	     sensor++) {
		if (!sensor->stats) {
			ctl_say("cannot read %s: %s", sensor->path, sensor->why_not.text);
			status = EXIT_FAILURE;
			continue;
		}
		sensor_print(sensor, NULL, STATUS_LINES);
		if ((!sensor_is_alive(sensor) || sensor_has_fallen_back(sensor)) && !status)
			status = CTL_EXIT_UNSURE;
	}
	sensors_free(&sensors);
	return ctl_finish(status);
}
