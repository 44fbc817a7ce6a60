/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/watchdog/stopwatch.h"

#include "lib/base/system.h"

static void mark(struct scap_stopwatch *stopwatch, uint64_t now_ns)
{
	stopwatch->mark_ns = now_ns;
	stopwatch->mark_cpu_ns = scap_clock_ns(CLOCK_THREAD_CPUTIME_ID);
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

	stopwatch->started_ns = 0;
	if (wall_ns <= SCAP_STOPWATCH_GRAIN_NS)
		return wall_ns;
	mark(stopwatch, now_ns);
	cpu_ns = stopwatch->mark_cpu_ns - before_ns;
	return SCAP_MIN(wall_ns, cpu_ns - SCAP_MIN(cpu_ns, earlier_ns));
}
