/* SPDX-License-Identifier: GPL-2.0-only */
/* The time as packets tell it. It can step, and timeouts must neither stall nor all pass then. */
#ifndef SCAP_CORE_CLOCK_H
#define SCAP_CORE_CLOCK_H

#include "core/port.h"

/* A smaller move is taken for packets that are late or out of order. */
#define SCAP_CLOCK_STEP_NS (10 * SCAP_NS_PER_S)

/* Zero it. */
struct scap_packet_clock {
	uint64_t now_ns;
	uint64_t stepped_back_ns;  /* to which time it last did */
	uint64_t stepped_ahead_ns; /* the same; 0 if it has not, or has gone back since */
	bool has_no_gaps;	   /* it is also set while no packet comes, so a leap is a step */
};

SCAP_INLINE bool scap_time_is_a_step_after(uint64_t time_ns, uint64_t other_ns)
{
	return time_ns > other_ns && time_ns - other_ns > SCAP_CLOCK_STEP_NS;
}

SCAP_INLINE void scap_packet_clock_set(struct scap_packet_clock *clock, uint64_t now_ns)
{
	if (scap_time_is_a_step_after(clock->now_ns, now_ns)) {
		clock->stepped_back_ns = now_ns;
		clock->stepped_ahead_ns = 0;
	} else if (clock->has_no_gaps && scap_time_is_a_step_after(now_ns, clock->now_ns)) {
		clock->stepped_ahead_ns = now_ns;
	}
	clock->now_ns = now_ns;
}

/* When a wait that began at this time counts from. One from before a step starts again there. */
SCAP_INLINE uint64_t scap_packet_clock_since(const struct scap_packet_clock *clock,
					     uint64_t time_ns)
{
	if (scap_time_is_a_step_after(time_ns, clock->now_ns))
		return clock->stepped_back_ns;
	return SCAP_MAX(time_ns, clock->stepped_ahead_ns);
}

#endif
