/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/watchdog/stopwatch.h"

#include "lib/base/system.h"

/* Linux's CPUCLOCK_VIRT for the calling thread, which libc has no name for. Ticks advance it. */
#define THREAD_USER_TICKS ((clockid_t)-3)

static uint64_t tick_ns(void)
{
	struct timespec resolution = { 0 };

	clock_getres(THREAD_USER_TICKS, &resolution);
	return (uint64_t)resolution.tv_nsec;
}

static void mark(struct scap_stopwatch *stopwatch, uint64_t now_ns)
{
	stopwatch->mark_ns = now_ns;
	stopwatch->mark_cpu_ns = scap_clock_ns(CLOCK_THREAD_CPUTIME_ID);
	stopwatch->mark_user_ns = scap_clock_ns(THREAD_USER_TICKS);
}

void scap_stopwatch_start(struct scap_stopwatch *stopwatch)
{
	stopwatch->started_ns = scap_clock_ns(CLOCK_MONOTONIC);
	if (stopwatch->started_ns - stopwatch->mark_ns > SCAP_STOPWATCH_GRAIN_NS)
		mark(stopwatch, stopwatch->started_ns);
}

uint64_t scap_stopwatch_stop(struct scap_stopwatch *stopwatch)
{
	uint64_t now_ns = scap_clock_ns(CLOCK_MONOTONIC), wall_ns = now_ns - stopwatch->started_ns;
	/* The thread can have run for at most this long between the mark and the start. */
	uint64_t earlier_ns = stopwatch->started_ns - stopwatch->mark_ns;
	uint64_t before_ns = stopwatch->mark_cpu_ns, cpu_ns;
	uint64_t user_before_ns = stopwatch->mark_user_ns;

	stopwatch->started_ns = 0;
	stopwatch->may_be_pause = false;
	if (wall_ns <= SCAP_STOPWATCH_GRAIN_NS)
		return wall_ns;
	mark(stopwatch, now_ns);
	stopwatch->may_be_pause = stopwatch->mark_user_ns - user_before_ns <= tick_ns();
	cpu_ns = stopwatch->mark_cpu_ns - before_ns;
	return SCAP_MIN(wall_ns, cpu_ns - SCAP_MIN(cpu_ns, earlier_ns));
}
