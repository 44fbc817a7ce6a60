/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/status/sensors.h"

#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/run_directory.h"
#include "lib/base/system.h"
#include "tools/records/debt.h"

#define LARGEST_FILE (1 << 20)
#define STALE_SECONDS 10

/* One that is rewritten in place can be caught half written. */
#define TRIES 3
#define RETRY_US 20000

static json_t *parse(int fd, struct scap_error *error)
{
	json_error_t syntax;
	json_t *stats = NULL;

	for (int try = 0; !stats && try < TRIES; try++) {
		if (try)
			usleep(RETRY_US);
		lseek(fd, 0, SEEK_SET);
		stats = json_loadfd(fd, 0, &syntax);
	}
	if (!stats)
		scap_fail(error, "it is not a statistics file: %s", syntax.text);
	else if (record_check_version(stats, error) &&
		 (json_object_get(stats, "seen") || json_object_get(stats, "fallback") ||
		  scap_fail(error, "it is not a statistics file")))
		return stats;
	json_decref(stats);
	return NULL;
}

bool sensor_has_fallen_back(const struct sensor *sensor)
{
	return json_object_get(sensor->stats, "fallback") != NULL;
}

/* An engine on stock capture writes nothing, but holds a lock on its file for as long as it runs.
 */
static void renew_fallback(json_t *stats, int fd, double now)
{
	struct flock lock = { .l_type = F_RDLCK, .l_whence = SEEK_SET };
	bool runs = fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;

	json_object_set_new(stats, "started", json_real(record_seconds(stats, "time")));
	json_object_set_new(stats, "running", json_boolean(runs));
	if (runs)
		json_object_set_new(stats, "time", json_real(now));
}

static void read_one(struct sensor *sensor, const char *path, int flags)
{
	int fd = open(path, O_RDONLY | O_NONBLOCK | flags);
	struct stat status;
	double now;

	*sensor = (struct sensor){ .path = path };
	if (fd < 0) {
		scap_fail(&sensor->why_not, "%m");
		return;
	}
	if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size > LARGEST_FILE)
		scap_fail(&sensor->why_not, "it is not a statistics file");
	else if (!status.st_size)
		scap_fail(&sensor->why_not, "it is empty; the engine may still be starting");
	else
		sensor->stats = parse(fd, &sensor->why_not);
	now = (double)scap_clock_ns(CLOCK_REALTIME) / SCAP_NS_PER_S;
	if (sensor_has_fallen_back(sensor))
		renew_fallback(sensor->stats, fd, now);
	close(fd);
	sensor->age = now - record_seconds(sensor->stats, "time");
}

static const char *run_directory(void)
{
	const char *named = getenv(SCAP_RUN_DIRECTORY_VARIABLE);

	return named && *named ? named : NULL;
}

/* Lists the run directory's files and then those of users' own, and returns how many the first are.
 */
static size_t list_files(glob_t *found)
{
	const char *directory = run_directory() ?: SCAP_RUN_DIRECTORY;
	char pattern[2 * PATH_MAX + sizeof("/*.json")], *end = pattern;
	size_t shared;

	for (size_t i = 0; directory[i] && i < PATH_MAX; i++) {
		if (strchr("*?[\\", directory[i]))
			*end++ = '\\';
		*end++ = directory[i];
	}
	stpcpy(end, "/*.json");
	glob(pattern, 0, NULL, found);
	shared = found->gl_pathc;
	if (!run_directory())
		glob(SCAP_USER_RUN_DIRECTORY "*/*.json", GLOB_APPEND, NULL, found);
	return shared;
}

static bool is_in_own_directory(const char *path)
{
	char directory[PATH_MAX];
	struct stat status;

	snprintf(directory, sizeof(directory), "%s", path);
	return lstat(dirname(directory), &status) == 0 && status.st_uid == geteuid();
}

static void keep_only(struct sensors *sensors, bool (*is_kept)(const struct sensor *))
{
	size_t kept = 0;

	for (size_t i = 0; i < sensors->count; i++)
		if (is_kept(&sensors->list[i]))
			sensors->list[kept++] = sensors->list[i];
		else
			json_decref(sensors->list[i].stats);
	sensors->count = kept;
}

static bool is_own(const struct sensor *sensor)
{
	return !sensor->guest;
}

static bool is_own_or_alive(const struct sensor *sensor)
{
	return is_own(sensor) || sensor_is_alive(sensor);
}

static bool is_readable(const struct sensor *sensor)
{
	return sensor->stats != NULL;
}

/* An ended guest is no fault of this host's, and is shown only for want of anything else. */
static void drop_ended_guests(struct sensors *sensors)
{
	bool others = false;

	for (size_t i = 0; i < sensors->count; i++)
		others |= is_own_or_alive(&sensors->list[i]);
	keep_only(sensors, others ? is_own_or_alive : is_readable);
}

void sensors_add_debts(struct sensors *sensors)
{
	for (size_t i = 0; i < sensors->count; i++)
		if (!sensors->list[i].foreign)
			debt_add_to_stats(sensors->list[i].stats);
}

void sensors_drop_guests(struct sensors *sensors)
{
	keep_only(sensors, is_own);
}

bool sensors_find(struct sensors *sensors)
{
	size_t shared;

	sensors->count = 0;
	sensors->found = (glob_t){ 0 };
	shared = list_files(&sensors->found);
	if (shared > SENSORS_MOST)
		return ctl_say("more than %d statistics files", SENSORS_MOST);
	for (size_t i = 0; i < sensors->found.gl_pathc && i < SENSORS_MOST; i++) {
		const char *path = sensors->found.gl_pathv[i];
		struct sensor *sensor = &sensors->list[sensors->count++];

		read_one(sensor, path, i < shared ? 0 : O_NOFOLLOW);
		sensor->foreign = i >= shared && !is_in_own_directory(path);
		/* Whoever names a program's statistics file means it to be watched. */
		sensor->guest = sensor->foreign || (record_flag(sensor->stats, "transient") &&
						    record_flag(sensor->stats, "default_file"));
	}
	drop_ended_guests(sensors);
	return true;
}

bool sensors_read(struct sensors *sensors, char *const *paths, int count)
{
	if (!count)
		return sensors_find(sensors) &&
		       (sensors->count ||
			ctl_say("found no sensor: there is no %s/*.json. If the engine runs with a "
				"stats-file of its own, name that here",
				run_directory() ?: SCAP_RUN_DIRECTORY));
	sensors->count = 0;
	sensors->found = (glob_t){ 0 };
	if (count > SENSORS_MOST)
		return ctl_say("more than %d statistics files", SENSORS_MOST);
	for (int i = 0; i < count; i++) {
		int first = 0;

		while (strcmp(paths[first], paths[i]) != 0)
			first++;
		if (first == i)
			read_one(&sensors->list[sensors->count++], paths[i], 0);
	}
	return true;
}

void sensors_free(struct sensors *sensors)
{
	while (sensors->count)
		json_decref(sensors->list[--sensors->count].stats);
	globfree(&sensors->found);
	sensors->found = (glob_t){ 0 };
}

bool sensor_is_alive(const struct sensor *sensor)
{
	return record_flag(sensor->stats, "running") && sensor->age < STALE_SECONDS;
}

/* Frames and the engine's writes are not in step, so the last two different ones are kept. */
const json_t *sensor_remember(json_t *history, const struct sensor *sensor)
{
	json_t *pair = json_object_get(history, sensor->path), *latest = json_array_get(pair, 0);

	if (!latest || record_seconds(latest, "time") != record_seconds(sensor->stats, "time")) {
		pair = json_pack("[OO?]", sensor->stats, latest);
		if (json_object_set_new_nocheck(history, sensor->path, pair) != 0)
			return NULL;
	}
	latest = json_array_get(pair, 1);
	return json_is_object(latest) && sensor_is_alive(sensor) ? latest : NULL;
}
