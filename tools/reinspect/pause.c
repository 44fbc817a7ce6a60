/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/reinspect/pause.h"

#include <linux/ioprio.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/base/system.h"
#include "tools/status/sensors.h"

#define LOOK_MS 250

static volatile sig_atomic_t ends;
static const struct scap_paths *named; /* NULL for urgent work */

static void on_signal(int number)
{
	ends = number;
}

void pause_set_up(const struct scap_paths *stats_files, bool is_urgent)
{
	const struct sigaction action = { .sa_handler = on_signal };

	sigaction(SIGTERM, &action, NULL);
	sigaction(SIGINT, &action, NULL);
	sigaction(SIGHUP, &action, NULL);
	signal(SIGPIPE, SIG_IGN);
	if (is_urgent)
		return;
	named = stats_files;
	if (sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){ 0 }) != 0 ||
	    syscall(SYS_ioprio_set, IOPRIO_WHO_PROCESS, 0,
		    IOPRIO_PRIO_VALUE(IOPRIO_CLASS_IDLE, 0)) != 0)
		ctl_say("cannot take the idle priority: %m");
}

bool pause_is_told_to_end(void)
{
	return ends;
}

/*
 * The idle class alone is not enough. It counts only within one control group, and an engine on
 * another core still takes cache, memory bandwidth and the disk.
 */
bool pause_is_due(void)
{
	static struct sensors sensors;
	static uint32_t looked_ms;
	static bool is_due;
	bool was_due = is_due;

	if (!named || (looked_ms && scap_clock_ms() - looked_ms < LOOK_MS))
		return is_due;
	looked_ms = scap_clock_ms();
	if (named->count)
		sensors_read(&sensors, named->list, (int)named->count);
	else
		sensors_find(&sensors);
	sensors_drop_guests(&sensors);
	is_due = false;
	for (const struct sensor *sensor = sensors.list; sensor < sensors.list + sensors.count;
	     sensor++)
		if (!is_due && sensor_is_alive(sensor) && record_count(sensor->stats, "step")) {
			is_due = true;
			if (!was_due)
				ctl_say("waiting, since %s has a backlog",
					record_text(sensor->stats, "source"));
		}
	sensors_free(&sensors);
	return is_due;
}

bool pause_sleep(uint64_t ms)
{
	for (; ms && !ends; ms -= SCAP_MIN(ms, LOOK_MS))
		poll(NULL, 0, (int)SCAP_MIN(ms, LOOK_MS));
	return !ends;
}
