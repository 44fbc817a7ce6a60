/* SPDX-License-Identifier: GPL-2.0-only */
/* scapctl metrics: the statistics files in Prometheus's text format. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/port.h"
#include "tools/ctl/commands.h"
#include "tools/status/sensors.h"

/* clang-format off */
static const struct metric {
	const char *name, *field;
	double units; /* of the field, in one of the metric's */
	const char *help;
} metrics[] = {
	{ "stats_time_seconds", "time", 1, "When the engine last read its counters." },
	{ "link_up", "link_up", 1, "Whether every interface of the capture is up." },
	{ "link_errors_total", "link_errors", 1, "Losses of the link, and failed reads." },
	{ "kernel_filter", "kernel_filter", 1, "Whether cut flows are dropped in the kernel." },
	{ "step", "step", 1, "The step of the overload ladder, from 0 (calm) to 4 (shed)." },
	{ "episodes_total", "episodes", 1, "Episodes of backlog." },
	{ "cutoff_bytes", "cutoff", 1, "The adaptive cutoff; absent while there is none." },
	{ "backlog_bytes", "backlog_bytes", 1, "Memory that waiting packets hold." },
	{ "memory_bytes", "memory_bytes", 1, "Memory for waiting packets." },
	{ "backlog_age_seconds", "backlog_ms", 1000, "The wait of the oldest packet." },
	{ "spool_bytes", "spool_bytes", 1, "What is on the spool now." },
	{ "seen_packets_total", "seen", 1, "Packets that reached the capture." },
	{ "queued_packets", "queued", 1, "Packets that have no outcome yet." },
	{ "paged_packets_total", "paged", 1, "Packets written to the spool." },
	{ "deferred_packets", "deferred_packets", 1, "Packets that the watchdog makes wait now." },
	{ "kernel_dropped_packets_total", "kernel_dropped", 1, "Packets withheld in the kernel." },
	{ "truncated_packets_total", "truncated", 1, "Packets captured shorter than they were." },
	{ "flows_total", "flows", 1, "Flows tracked." },
	{ "evicted_flows_total", "flows_evicted", 1, "Flows pushed out of a full table." },
	{ "deferred_flows_total", "flows_deferred", 1, "Flows that the watchdog has named." },
	{ "marked_sources_total", "sources_marked", 1, "Clients that the watchdog has marked." },
	{ "shortened_flows_total", "flows_shortened", 1, "Flows whose head screening has shortened." },
	{ "passed_over_flows_total", "flows_passed_over", 1, "Flows that screening has withheld." },
	{ "rescues_total", "rescues", 1, "Hits that triage has delivered." },
	{ "refused_rescues_total", "rescues_refused", 1, "Hits that triage had no budget for." },
	{ "literals", "literals", 1, "Literals that triage scans for." },
	{ "archive_size_bytes", "archive_size", 1, "Disk space that the archive may take." },
	{ "archive_bytes", "archive_bytes", 1, "Disk space that the archive takes." },
	{ "archive_start_time_seconds", "archive_start", 1, "How far back the archive reaches." },
	{ "archive_failing", "archive_fails", 1, "Whether the archive's disk fails now." },
	{ "archived_packets_total", "archived", 1, "Packets written to the archive." },
	{ "archive_missed_packets_total", "archive_missed", 1, "Packets that the archive has missed." },
	{ "owed_flows", "owed_flows", 1, "Flows that await their second look." },
	{ "owed_bytes", "owed_bytes", 1, "Uninspected payload that awaits its second look." },
	{ "reinspected_flows_total", "looked_flows", 1, "Flows that have had their second look." },
	{ "reinspected_incomplete_flows_total", "looked_incomplete", 1, "Those that the archive lacked some of." },
	{ "reinspected_bytes_total", "looked_bytes", 1, "Their uninspected payload." },
	{ "reinspection_bytes_per_second", "look_rate", 1, "How fast the second look has paid of late." },
	{ "reinspection_time_seconds", "looked_time", 1, "When its last pass ended." },
	{ "late_alerts_total", "late_alerts", 1, "Alerts that only the second look has raised." },
};
/* clang-format on */

static void put_header(FILE *out, const char *name, const char *help)
{
	fprintf(out, "# HELP scap_%s %s\n# TYPE scap_%s %s\n", name, help, name,
		strstr(name, "_total") ? "counter" : "gauge");
}

/* A value must be UTF-8, which a path need not be. */
static void put_label(FILE *out, const char *before, const char *value)
{
	json_t *valid = json_string(value);

	fprintf(out, "%s=\"", before);
	for (const unsigned char *at = (const unsigned char *)value; *at; at++) {
		bool c1_control = valid && at[0] == 0xc2 && at[1] < 0xa0;

		at += c1_control;
		if (*at == '"' || *at == '\\')
			fputc('\\', out);
		fputc(c1_control || *at < ' ' || *at == 0x7f || (*at > '~' && !valid) ? '?' : *at,
		      out);
	}
	fputc('"', out);
	json_decref(valid);
}

/* Leaves the labels open. Two engines can share a source, but not a file. */
static void begin_sample(FILE *out, const char *name, const struct sensor *sensor)
{
	fprintf(out, "scap_%s", name);
	put_label(out, "{file", sensor->path);
	put_label(out, ",source", record_text(sensor->stats, "source"));
}

static void put_metric(FILE *out, const struct metric *metric, const struct sensors *sensors)
{
	put_header(out, metric->name, metric->help);
	for (size_t i = 0; i < sensors->count; i++) {
		const json_t *value = json_object_get(sensors->list[i].stats, metric->field);

		if (!json_is_number(value) && !json_is_boolean(value))
			continue;
		begin_sample(out, metric->name, &sensors->list[i]);
		fprintf(out, "} %.16g\n",
			json_is_true(value) ? 1 : json_number_value(value) / metric->units);
	}
}

static void put_outcomes(FILE *out, const struct sensor *sensor)
{
	static const char *const outcomes[] = { "delivered", "filtered", "bypassed", "shed",
						"lost" };

	for (size_t i = 0; i < SCAP_COUNT_OF(outcomes); i++) {
		const char *reason;
		json_t *packets;
		char key[32];

		snprintf(key, sizeof(key), "%s_by", outcomes[i]);
		json_object_foreach (json_object_get(sensor->stats, key), reason, packets) {
			begin_sample(out, "packets_total", sensor);
			put_label(out, ",outcome", outcomes[i]);
			put_label(out, ",reason", reason);
			fprintf(out, "} %lld\n", json_integer_value(packets));
		}
	}
}

static void put_state(FILE *out, const char *name, const char *help,
		      bool (*holds)(const struct sensor *), const struct sensors *sensors)
{
	put_header(out, name, help);
	for (size_t i = 0; i < sensors->count; i++) {
		begin_sample(out, name, &sensors->list[i]);
		fprintf(out, "} %d\n", holds(&sensors->list[i]));
	}
}

static void put_all(FILE *out, const struct sensors *sensors)
{
	put_state(out, "up", "Whether the engine runs and keeps writing its statistics.",
		  sensor_is_alive, sensors);
	put_state(out, "fallback",
		  "Whether the engine is on stock capture, as the plugin does not fit.",
		  sensor_has_fallen_back, sensors);
	put_header(out, "packets_total", "Packets by their outcome and its reason.");
	for (size_t i = 0; i < sensors->count; i++)
		put_outcomes(out, &sensors->list[i]);
	for (size_t i = 0; i < SCAP_COUNT_OF(metrics); i++)
		put_metric(out, &metrics[i], sensors);
}

/* A collector must never see half of it. */
static bool replace_file(const char *path, const struct sensors *sensors)
{
	char temporary[PATH_MAX];
	struct stat status;
	bool written;
	FILE *out;
	int fd;

	if (lstat(path, &status) == 0 && !S_ISREG(status.st_mode))
		return ctl_say("%s is not a regular file", path);
	snprintf(temporary, sizeof(temporary), "%s.XXXXXX", path);
	fd = mkstemp(temporary);
	out = fd < 0 ? NULL : fdopen(fd, "w");
	if (!out)
		return ctl_say("cannot write beside %s: %m", path);
	put_all(out, sensors);
	written = fchmod(fd, 0644) == 0 && !ferror(out);
	if (fclose(out) == 0 && written && rename(temporary, path) == 0)
		return true;
	ctl_say("cannot write %s: %m", path);
	unlink(temporary);
	return false;
}

int metrics_command(int argc, char **argv)
{
	static struct sensors sensors;
	const char *output = NULL;
	int option;
	bool ok;

	while ((option = flags_next(argc, argv, "o:", NULL, ctl_say)) != -1) {
		if (option != 'o')
			return ctl_misuse();
		output = strcmp(optarg, "-") == 0 ? NULL : optarg;
	}
	/* Even after a failure, so that the metrics of a sensor that has gone do not stay. */
	ok = sensors_read(&sensors, argv + optind, argc - optind);
	/* Guests come and go, and a series that ends raises an alert. */
	sensors_drop_guests(&sensors);
	sensors_add_debts(&sensors);
	for (size_t i = 0; i < sensors.count; i++)
		if (!sensors.list[i].stats)
			ok = ctl_say("cannot read %s: %s", sensors.list[i].path,
				     sensors.list[i].why_not.text);
	if (output)
		ok &= replace_file(output, &sensors);
	else
		put_all(stdout, &sensors);
	sensors_free(&sensors);
	return ctl_finish(ok ? EXIT_SUCCESS : EXIT_FAILURE);
}
