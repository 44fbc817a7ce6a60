/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/feed/policy/scan_time.h"

#include "core/frame.h"

#define ALL_FLOWS 65536
#define FLOWS_REMEMBERED 1024
#define JUDGED_RECENTLY_MS 1000

/* Stock capture loses more than this at any load at which heads are too much. */
#define MOST_MESSAGES_SHED (ALL_FLOWS / 3)

#define WINDOW_MS 200

/* In percent of a core. An engine that has this much would gain little from the intake's. */
#define ENGINE_HAS_OWN_CORE 75

/*
 * In percent of the two's CPU time. Tails are about two fifths of an engine's work, so up to there
 * it has more time for heads than with stock capture. Scans double the intake's share.
 */
#define INTAKE_TAKES_TOO_MUCH 40
#define INTAKE_HAS_TIME_TO_SCAN 20

void scap_scan_time_note_depth(struct scap_scan_time *time, enum scap_depth depth, uint32_t now_ms)
{
	if (now_ms - time->judged_ms >= JUDGED_RECENTLY_MS)
		time->messages_shed = 0;
	time->judged_ms = now_ms;
	time->messages_shed -= (time->messages_shed + FLOWS_REMEMBERED / 2) / FLOWS_REMEMBERED;
	if (depth < SCAP_DEPTH_FIRST_MESSAGE)
		time->messages_shed += ALL_FLOWS / FLOWS_REMEMBERED;
}

static bool lacks_time(const struct scap_scan_time *time, uint32_t now_ms)
{
	uint64_t window_ns = (now_ms - time->window_ms) * SCAP_NS_PER_MS;
	uint64_t most = scap_scan_time_is_short(time, now_ms) ? INTAKE_HAS_TIME_TO_SCAN :
								INTAKE_TAKES_TOO_MUCH;

	return time->engine_ns * 100 < window_ns * ENGINE_HAS_OWN_CORE &&
	       time->intake_ns * 100 > (time->engine_ns + time->intake_ns) * most;
}

void scap_scan_time_note_intake(struct scap_scan_time *time, uint64_t cost_ns, uint32_t now_ms)
{
	time->intake_ns += cost_ns;
	if (now_ms - time->window_ms < WINDOW_MS)
		return;
	/* An engine that is stuck, or whose time is not measured, would gain nothing. */
	time->engine_lacks_time = time->engine_ns && lacks_time(time, now_ms);
	time->window_ms = now_ms;
	time->engine_ns = time->intake_ns = 0;
}

bool scap_scan_time_is_short(const struct scap_scan_time *time, uint32_t now_ms)
{
	return time->engine_lacks_time && time->messages_shed >= MOST_MESSAGES_SHED &&
	       now_ms - time->judged_ms < JUDGED_RECENTLY_MS;
}
