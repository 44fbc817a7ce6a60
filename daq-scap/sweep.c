/* SPDX-License-Identifier: GPL-2.0-only */
#include "daq-scap/sweep.h"

#include <time.h>
#include <unistd.h>

#include "lib/base/system.h"

/* Snort expires 400 sessions each time that it is idle, and with none to expire it is quick. */
#define MOST_SWEEPS 64
#define EMPTY_SWEEP_NS 30000

#define TICK_POLL_US 500

void scap_sweep_request(struct scap_sweep *sweep)
{
	sweep->left = MOST_SWEEPS;
	sweep->began_ns = 0;
}

/*
 * A sweep goes by time(), which begins a second only at the kernel's next tick, and would leave
 * that second's sessions to the packets. Only an engine that is less than a tick behind waits here.
 */
static void wait_for_tick(uint64_t time_ns)
{
	/* After the clock has been set back, a packet's second may be far away. */
	uint64_t second = SCAP_MIN(time_ns, scap_clock_ns(CLOCK_REALTIME)) / SCAP_NS_PER_S;

	while ((uint64_t)time(NULL) + 1 == second)
		usleep(TICK_POLL_US);
}

bool scap_sweep_is_due(struct scap_sweep *sweep, struct scap_shard *shard, uint64_t time_ns)
{
	if (time_ns / SCAP_NS_PER_S > sweep->second) {
		sweep->second = time_ns / SCAP_NS_PER_S;
		scap_sweep_request(sweep);
	}
	if (!sweep->left)
		return false;
	sweep->left--;
	if (scap_clock_ns(CLOCK_MONOTONIC) - sweep->began_ns < EMPTY_SWEEP_NS ||
	    !scap_shard_may_idle(shard, scap_clock_ns(CLOCK_REALTIME), time_ns)) {
		sweep->left = 0;
		scap_shard_begin_work(shard);
		return false;
	}
	scap_shard_cancel_work(shard);
	wait_for_tick(time_ns);
	sweep->began_ns = scap_clock_ns(CLOCK_MONOTONIC);
	return true;
}
