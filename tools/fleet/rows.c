/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/fleet/rows.h"

#include <string.h>
#include <time.h>

#include "tools/status/sensors.h"

#define EXPIRY_NOTICE_SECONDS (30 * 86400)

/* From the best. */
enum state { RUNNING, LINK_DOWN, STOCK_CAPTURE, STOPPED, STUCK, NO_CAPTURE, NO_ANSWER };

static const char *const state_names[] = { "running", "link-down",  "stock-capture", "stopped",
					   "stuck",   "no-capture", "no-answer" };

struct row {
	const struct target *target;
	const json_t *stats;
	double packets, shed, lost; /* so far, or with rates in a second; the last two as shares */
	enum state state;
	bool has_numbers;
};

static enum state state_of(const struct target *target, const struct sensor *sensor)
{
	if (*target->why.text || !json_is_object(sensor->stats))
		return target->is_silent ? NO_ANSWER : NO_CAPTURE;
	if (!sensor_is_alive(sensor))
		return record_flag(sensor->stats, "running") ? STUCK : STOPPED;
	if (sensor_has_fallen_back(sensor))
		return STOCK_CAPTURE;
	return json_is_false(json_object_get(sensor->stats, "link_up")) ? LINK_DOWN : RUNNING;
}

static double growth(const json_t *stats, const json_t *earlier, const char *key)
{
	return record_seconds(stats, key) - record_seconds(earlier, key);
}

static struct row row_of(const struct target *target, json_t *history)
{
	const struct sensor sensor = { .path = target->label.text,
				       .stats = json_object_get(target->about, "stats"),
				       .age = record_seconds(target->about, "age") };
	struct row row = { .target = target,
			   .stats = sensor.stats,
			   .state = state_of(target, &sensor) };
	const json_t *earlier = history && row.stats ? sensor_remember(history, &sensor) : NULL;
	double seen = growth(row.stats, earlier, "seen");
	double seconds = history ? growth(row.stats, earlier, "time") : 1;

	/* Fewer than before means a new run. */
	row.has_numbers = json_object_get(row.stats, "seen") && (!history || earlier) &&
			  seen >= 0 && seconds > 0;
	if (!row.has_numbers)
		return row;
	row.packets = seen / seconds;
	/* A backlog that is shed now may have been seen before. */
	row.shed = SCAP_MIN(growth(row.stats, earlier, "shed") / SCAP_MAX(seen, 1), 1);
	row.lost = growth(row.stats, earlier, "lost") / SCAP_MAX(seen, 1);
	return row;
}

static int worst_first(const void *a, const void *b)
{
	const struct row *rows[] = { a, b };
	double keys[2][4];

	for (int i = 0; i < 2; i++) {
		keys[i][0] = rows[i]->state;
		keys[i][1] = record_seconds(rows[i]->stats, "step");
		keys[i][2] = rows[i]->shed + rows[i]->lost;
		keys[i][3] = record_seconds(rows[i]->stats, "backlog_ms");
	}
	for (size_t i = 0; i < SCAP_COUNT_OF(keys[0]); i++)
		if (keys[0][i] != keys[1][i])
			return keys[0][i] > keys[1][i] ? -1 : 1;
	return strverscmp(rows[0]->target->label.text, rows[1]->target->label.text);
}

static struct scap_error note_of(const struct row *row)
{
	double expires = row->target->expires;
	struct scap_error note = row->target->why;

	if (row->state == STOPPED || row->state == STUCK)
		scap_fail(&note, "since %s", ctl_time(record_seconds(row->stats, "time")).text);
	else if (row->state == STOCK_CAPTURE)
		scap_fail(&note, "%s", record_text(row->stats, "fallback"));
	else if (record_flag(row->stats, "archive_fails"))
		scap_fail(&note, "its archive's disk fails");
	else if (!*note.text && expires > 0 && expires < (double)time(NULL) + EXPIRY_NOTICE_SECONDS)
		scap_fail(&note, "its credentials expire at %s", ctl_time(expires).text);
	return note;
}

static void print_row(const struct row *row, int width)
{
	unsigned long long step = record_count(row->stats, "step");
	struct ctl_word state, numbers = { "" };
	struct scap_error note = note_of(row);

	if (row->state == RUNNING)
		snprintf(state.text, sizeof(state.text), "%llu %s", step, sensor_step_name(step));
	else
		snprintf(state.text, sizeof(state.text), "%s", state_names[row->state]);
	if (row->has_numbers)
		snprintf(numbers.text, sizeof(numbers.text),
			 " %13.0f %7.2f%% %7.2f%% %10.20s %7.1f s", row->packets, 100 * row->shed,
			 100 * row->lost,
			 ctl_size(record_count(row->stats, "backlog_bytes") +
				  record_count(row->stats, "spool_bytes"))
				 .text,
			 (double)record_count(row->stats, "backlog_ms") / 1000);
	ctl_print("%-*s  %-*s%s%s%s", width, row->target->label.text,
		  *numbers.text || *note.text ? 13 : 0, state.text, numbers.text,
		  *note.text ? "  " : "", note.text);
}

static void put_row(const struct row *row, bool has_rates)
{
	struct scap_error note = note_of(row);
	json_t *rates = has_rates && row->has_numbers ?
				json_pack("{sf,sf,sf}", "packets_per_second", row->packets,
					  "shed_share", row->shed, "lost_share", row->lost) :
				NULL;

	target_put_record(row->target, json_pack("{ss,ss,so*,so*,sO*}", "type", "status", "state",
						 state_names[row->state], "note",
						 *note.text ? record_string(note.text) : NULL,
						 "rates", rates, "stats", row->stats));
}

static void print_table(const struct row *rows, size_t count, size_t lines, bool has_rates)
{
	size_t shown = SCAP_MIN(count, lines - SCAP_MIN(lines, 2)), calm = 0, running = 0;
	int width = (int)strlen("sensor");

	for (size_t i = 0; i < count; i++) {
		width = SCAP_MAX(width, (int)strlen(rows[i].target->label.text));
		running += rows[i].state == RUNNING;
		calm += rows[i].state == RUNNING && !record_count(rows[i].stats, "step");
	}
	ctl_print("%-*s  %-13s %13s %8s %8s %10s %9s", width, "sensor", "state",
		  has_rates ? "packets/s" : "packets", "shed", "lost", "backlog", "oldest");
	for (size_t i = 0; i < shown; i++)
		print_row(&rows[i], width);
	ctl_print("%zu calm, %zu behind, %zu not known to capture%s", calm, running - calm,
		  count - running, shown < count ? "; the best do not fit on this screen" : "");
}

bool rows_print(const struct scope *scope, json_t *history, size_t lines, bool json)
{
	static struct row rows[SCOPE_MOST_TARGETS];

	for (size_t i = 0; i < scope->count; i++)
		rows[i] = row_of(&scope->targets[i], history);
	qsort(rows, scope->count, sizeof(*rows), worst_first);
	for (size_t i = 0; json && i < scope->count; i++)
		put_row(&rows[i], history);
	if (!json)
		print_table(rows, scope->count, lines, history);
	return rows[0].state == RUNNING;
}
