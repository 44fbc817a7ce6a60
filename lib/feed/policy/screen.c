/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/feed/policy/screen.h"

#include "lib/feed/policy/judge.h"
#include "lib/feed/store/account.h"

#define JUDGED_AT_ONCE 16
#define SWEPT_PERCENT_OF_ARRIVALS 125
#define MOST_SWEEP_DEBT (JUDGED_AT_ONCE * 2048)
#define RECENT_MS 1000

static void leave_out(struct scap_screen *screen, struct scap_held_packet *packet,
		      enum scap_reason reason)
{
	const struct scap_feed_flow *flow = packet->flow;
	bool is_begun = flow && flow->cold->screening.depth >= SCAP_DEPTH_FIRST_MESSAGE;

	screen->has_left_out = true;
	screen->left_out_ms = screen->store->now_ms;
	/* No hit can come in a closed connection, and its last segments are kept to show the gap.
	 */
	if (!flow || (is_begun && flow->core.state == SCAP_FLOW_CLOSED))
		scap_account_held(screen->store, packet, reason);
	else
		scap_park_or_shed_as(screen->parking, packet, reason, is_begun);
}

bool scap_screen_sheds(struct scap_screen *screen, struct scap_held_packet *packet)
{
	enum scap_reason reason = SCAP_REASON_ORIGINAL;

	if (!packet->judged && screen->store->live && !screen->store->options->dry_run)
		reason = scap_judge(screen, packet);
	if (reason)
		leave_out(screen, packet, reason);
	else
		screen->served_work += scap_screen_work_of(packet);
	return reason;
}

static void judge_next(struct scap_screen *screen, int level, struct scap_held_packet *packet)
{
	struct scap_held_packet *before = screen->queue->level[level].last_judged;
	enum scap_reason reason = scap_judge(screen, packet);

	if (reason)
		leave_out(screen, scap_queue_take_head(screen->queue, level, before), reason);
	else
		scap_queue_keep_next(screen->queue, level);
}

bool scap_screen_judge_some(struct scap_screen *screen, int level)
{
	struct scap_held_packet *packet;
	int count = 0;

	if (screen->store->options->dry_run || !screen->store->live)
		return false;
	if (!scap_queue_next_to_judge(screen->queue, level))
		scap_gather_seal(screen->gathering);
	while (count < JUDGED_AT_ONCE &&
	       (packet = scap_queue_next_to_judge(screen->queue, level))) {
		if (packet->ahead)
			scap_held_prefetch(packet->ahead);
		screen->sweep_credit =
			SCAP_MAX(screen->sweep_credit - packet->size, -MOST_SWEEP_DEBT);
		judge_next(screen, level, packet);
		count++;
	}
	return count;
}

static bool sweep_is_due(const struct scap_screen *screen, int level)
{
	return !scap_pressure_has_room_for(screen->pressure, level,
					   screen->sweep_credit > 0 ? SCAP_WORTH_NO_SWEEP :
								      SCAP_WORTH_A_SLOW_SWEEP);
}

/*
 * Where little is left out, much must be judged to free a little. If a burst had to be made up for
 * at once, that would raise the pressure far more than the load calls for.
 */
void scap_screen_sweep(struct scap_screen *screen, uint32_t arrived_bytes)
{
	int64_t earned = (int64_t)(arrived_bytes + sizeof(struct scap_held_packet)) *
			 SWEPT_PERCENT_OF_ARRIVALS / 100;

	screen->sweep_credit = SCAP_MIN(screen->sweep_credit, 0) + earned;
	for (int level = 0; level < SCAP_LEVELS; level++)
		while (screen->store->bytes[level][SCAP_PLACE_HEADS] &&
		       sweep_is_due(screen, level) && scap_screen_judge_some(screen, level))
			continue;
}

enum scap_depth scap_screen_depth(const struct scap_screen *screen)
{
	/* What was judged may wait on long after the last flow was shortened. */
	if (!screen->has_left_out || screen->store->now_ms - screen->left_out_ms >= RECENT_MS)
		return SCAP_DEPTH_ALL;
	return scap_judge_least_depth(screen);
}
