/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A scan takes its time from the engine if they share a core, and first messages are worth more
 * than hits. So while many flows lose theirs and the engine lacks CPU time, only a few bytes are
 * scanned for each second that it has had. The shard's lock guards everything here.
 */
#ifndef SCAP_FEED_POLICY_SCAN_TIME_H
#define SCAP_FEED_POLICY_SCAN_TIME_H

#include "lib/report/counters.h"

/* From the first to go unscanned. */
enum scap_scan_target { SCAP_SCAN_TAIL, SCAP_SCAN_HEAD, SCAP_SCAN_FIRST_MESSAGE };

/* All zeros is the start. */
struct scap_scan_time {
	int64_t credit;		/* in bytes */
	uint32_t messages_shed; /* of the latest flows, in 65,536ths */
	uint32_t judged_ms;
	uint32_t window_ms; /* when the engine's time began to be added up */
	uint64_t engine_ns;
	bool engine_lacks_time; /* in the last window */
};

/* Is for each flow that screening has judged, unless a hit or a scanned tail speaks for it. */
void scap_scan_time_note_depth(struct scap_scan_time *time, enum scap_depth depth, uint32_t now_ms);

/* Is for each packet that the engine has inspected, if its cost is known. */
void scap_scan_time_note_work(struct scap_scan_time *time, uint64_t cost_ns, uint32_t now_ms);

bool scap_scan_time_is_short(const struct scap_scan_time *time, uint32_t now_ms);

/* Returns true if so many bytes may be scanned, and charges for them. */
bool scap_scan_time_pay(struct scap_scan_time *time, enum scap_scan_target target, uint32_t len,
			uint32_t now_ms);

#endif
