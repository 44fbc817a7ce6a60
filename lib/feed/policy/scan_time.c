/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/feed/policy/scan_time.h"

#include "core/frame.h"

#define ALL_FLOWS 65536
#define FLOWS_REMEMBERED 1024
#define JUDGED_RECENTLY_MS 1000

/* Stock capture loses more than this at any load at which heads are too much. */
#define MOST_MESSAGES_SHED (ALL_FLOWS / 3)

#define WINDOW_MS 200
#define PERCENT_OF_A_CORE 75

/* Scanning that much text takes about a tenth of the time. */
#define BYTES_PER_ENGINE_MS 30000

/* What is worth more may run further into debt, so that the rest cannot use up the credit. */
#define DEBT_PER_TARGET (256 * 1024)
#define MOST_CREDIT (1024 * 1024)

void scap_scan_time_note_depth(struct scap_scan_time *time, enum scap_depth depth, uint32_t now_ms)
{
	if (now_ms - time->judged_ms >= JUDGED_RECENTLY_MS)
		time->messages_shed = 0;
	time->judged_ms = now_ms;
	time->messages_shed -= (time->messages_shed + FLOWS_REMEMBERED / 2) / FLOWS_REMEMBERED;
	if (depth < SCAP_DEPTH_FIRST_MESSAGE)
		time->messages_shed += ALL_FLOWS / FLOWS_REMEMBERED;
}

void scap_scan_time_note_work(struct scap_scan_time *time, uint64_t cost_ns, uint32_t now_ms)
{
	uint64_t window_ms = now_ms - time->window_ms;

	time->credit =
		SCAP_MIN(time->credit + (int64_t)(cost_ns * BYTES_PER_ENGINE_MS / SCAP_NS_PER_MS),
			 MOST_CREDIT);
	time->engine_ns += cost_ns;
	if (window_ms < WINDOW_MS)
		return;
	time->engine_lacks_time =
		time->engine_ns < window_ms * SCAP_NS_PER_MS / 100 * PERCENT_OF_A_CORE;
	time->window_ms = now_ms;
	time->engine_ns = 0;
}

bool scap_scan_time_is_short(const struct scap_scan_time *time, uint32_t now_ms)
{
	return time->engine_lacks_time && time->messages_shed >= MOST_MESSAGES_SHED &&
	       now_ms - time->judged_ms < JUDGED_RECENTLY_MS;
}

bool scap_scan_time_pay(struct scap_scan_time *time, enum scap_scan_target target, uint32_t len,
			uint32_t now_ms)
{
	if (time->credit <= -(int64_t)target * DEBT_PER_TARGET &&
	    scap_scan_time_is_short(time, now_ms))
		return false;
	time->credit = SCAP_MAX(time->credit - len, -SCAP_SCAN_FIRST_MESSAGE * DEBT_PER_TARGET);
	return true;
}
