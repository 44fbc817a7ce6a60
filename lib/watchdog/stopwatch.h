/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Measures the calling thread's CPU time for one piece of work after another. The CPU clock takes
 * a system call to read, so short pieces go by the wall clock and only long ones are checked.
 */
#ifndef SCAP_WATCHDOG_STOPWATCH_H
#define SCAP_WATCHDOG_STOPWATCH_H

#include "core/port.h"

/* Zero it to begin. */
struct scap_stopwatch {
	uint64_t started_ns; /* 0 while it is not running */
	uint64_t mark_ns, mark_cpu_ns, mark_user_ns;

	/*
	 * The last piece was long, but fewer than two of the kernel's ticks found the thread in
	 * user mode. A stopped machine misses its ticks, and page faults and interrupts run in the
	 * kernel, yet all of them count as CPU time. Real work that is shorter than two ticks looks
	 * the same.
	 */
	bool may_be_pause;
};

void scap_stopwatch_start(struct scap_stopwatch *stopwatch);

/* Past SCAP_STOPWATCH_GRAIN_NS, the result is never too high, and at most that much too low. */
uint64_t scap_stopwatch_stop(struct scap_stopwatch *stopwatch);

#define SCAP_STOPWATCH_GRAIN_NS 250000

#endif
