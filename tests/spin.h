/* SPDX-License-Identifier: GPL-2.0-only */
/* Makes a packet slow, for the programs that the watchdog's tests run. */
#ifndef SCAP_TESTS_SPIN_H
#define SCAP_TESTS_SPIN_H

#include <stdint.h>
#include <time.h>

/* Linux's CPUCLOCK_VIRT for the calling thread, which only ticks in user mode advance. */
#define THREAD_USER_TICKS ((clockid_t)-3)

static inline int64_t thread_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

/*
 * Works in user mode for at least this much CPU time. A pause of the machine counts as CPU time
 * too, and the watchdog excuses it, so the ticks must have seen half of the work.
 */
static inline void spin_for(int64_t ns)
{
	int64_t until_ns = thread_ns(CLOCK_THREAD_CPUTIME_ID) + ns;
	int64_t user_until_ns = thread_ns(THREAD_USER_TICKS) + ns / 2;

	/* Reading the CPU clock lets the scheduler end a turn between ticks, so that comes second.
	 */
	while (thread_ns(THREAD_USER_TICKS) < user_until_ns ||
	       thread_ns(CLOCK_THREAD_CPUTIME_ID) < until_ns)
		for (volatile int turn = 0; turn < 100000; turn++)
			continue;
}

#endif
