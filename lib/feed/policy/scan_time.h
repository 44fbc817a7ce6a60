/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A scan takes its time from the engine if they share a core, and first messages are worth more
 * than hits. So while many flows lose theirs and the intake takes much of the engine's core, only
 * first messages are scanned. The shard's lock guards everything here.
 */
#ifndef SCAP_FEED_POLICY_SCAN_TIME_H
#define SCAP_FEED_POLICY_SCAN_TIME_H

#include "lib/report/counters.h"

/* All zeros is the start. */
struct scap_scan_time {
	uint32_t messages_shed; /* of the latest flows, in 65,536ths */
	uint32_t judged_ms;
	uint32_t window_ms; /* when the CPU times began to be added up */
	uint64_t engine_ns, intake_ns;
	bool engine_lacks_time; /* in the last window */
};

/* Is for each flow that screening has judged, unless a hit or a scanned tail speaks for it. */
void scap_scan_time_note_depth(struct scap_scan_time *time, enum scap_depth depth, uint32_t now_ms);

/* Is for each packet that the engine has inspected, if its cost is known. */
static inline void scap_scan_time_note_engine(struct scap_scan_time *time, uint64_t cost_ns)
{
	time->engine_ns += cost_ns;
}

/* Is for each tick, with the intake's CPU time since the last. */
void scap_scan_time_note_intake(struct scap_scan_time *time, uint64_t cost_ns, uint32_t now_ms);

/* Returns true if nothing but first messages is to be scanned. */
bool scap_scan_time_is_short(const struct scap_scan_time *time, uint32_t now_ms);

#endif
