/* SPDX-License-Identifier: GPL-2.0-only */
/* Measures a lane's backlog, applies the ladder to it, and gives up queued packets. */
#include "lib/feed/queue/ladder.h"
#include "lib/feed/shard/shard.h"

/* In thousandths of the memory or of max-delay: how far behind the heads may be. */
static const uint64_t most_heads[] = {
	[SCAP_WORTH_NO_SCREENING] = 100, [SCAP_WORTH_SPARE_TIME] = 200,
	[SCAP_WORTH_A_WAIT] = 600,	 [SCAP_WORTH_NO_HIT] = 660,
	[SCAP_WORTH_A_COMMON_HIT] = 720, [SCAP_WORTH_NO_SWEEP] = 780,
	[SCAP_WORTH_A_SCAN] = 870,	 [SCAP_WORTH_A_DATAGRAMS_REST] = 950,
};

#define CALM_BEFORE_LIFTING_MS 1000

static uint32_t age_of(const struct scap_lane *lane, const struct scap_held_packet *packet)
{
	return packet ? lane->now_ms - packet->since_ms : 0;
}

/* A level feels only its own packets and those above it, since it can push out the rest. */
static struct scap_backlog in_memory_at(const struct scap_lane *lane, int level, bool tails_age)
{
	struct scap_backlog backlog = {
		.capacity = scap_arena_capacity(&lane->packets.arena),
		.max_delay_ms = (uint32_t)lane->config.options->max_delay_ms,
		.age_ms = age_of(lane, lane->queue.arrivals.first),
	};

	for (; level < SCAP_LEVELS; level++) {
		const struct scap_queue_level *queued = &lane->queue.level[level];
		const size_t *bytes = lane->level[level].bytes;
		uint32_t heads = age_of(lane, queued->heads.first);
		uint32_t tails = tails_age && !TAILQ_EMPTY(&queued->tails) ?
					 lane->level[level].tail_age_ms :
					 0;

		backlog.bytes +=
			bytes[SCAP_PLACE_HEADS] + bytes[SCAP_PLACE_TAILS] + bytes[SCAP_PLACE_SPILL];
		backlog.age_ms = SCAP_MAX(backlog.age_ms, SCAP_MAX(heads, tails));
	}
	return backlog;
}

/* When packets are always grouped, one batch in the making and one in the works are no backlog. */
static struct scap_backlog beyond_batches(const struct scap_lane *lane, struct scap_backlog backlog)
{
	const struct scap_options *options = lane->config.options;
	size_t batches = 2 * scap_gather_limit(lane);

	if (scap_options_always_group(options)) {
		backlog.bytes -= SCAP_MIN(backlog.bytes, batches);
		backlog.capacity -= batches;
		backlog.age_ms -= (uint32_t)SCAP_MIN(backlog.age_ms, options->batch_timeout_ms);
	}
	return backlog;
}

/* The wait of the oldest packet in these spills, as of the last tick. */
static uint32_t paged_age(const struct scap_lane *lane, int first_spill)
{
	uint64_t oldest_ns = lane->now_ns;

	for (int spill = first_spill; lane->paging.packets && spill < SCAP_SPILLS; spill++) {
		uint64_t time_ns = scap_paging_oldest_ns(lane, spill);

		oldest_ns = SCAP_MIN(oldest_ns, time_ns);
	}
	return (uint32_t)SCAP_MIN((lane->now_ns - oldest_ns) / SCAP_NS_PER_MS, UINT32_MAX);
}

static struct scap_backlog backlog_at(const struct scap_lane *lane, int level, bool tails_age)
{
	struct scap_backlog backlog = in_memory_at(lane, level, tails_age);
	int first_spill = scap_spill_of(level, true);
	uint32_t paged_ms;

	if (!lane->paging.disk.works)
		return backlog;
	paged_ms = paged_age(lane, first_spill);
	backlog.paging = true;
	backlog.age_ms = SCAP_MAX(backlog.age_ms, paged_ms);
	backlog.max_delay_ms = (uint32_t)lane->config.options->spool_delay_ms;
	/* A level with nothing on disk is not behind just because lower ones have filled it. */
	for (int spill = first_spill; spill < SCAP_SPILLS; spill++)
		if (lane->paging.spills[spill].blocks)
			backlog.spool_fill = lane->paging.disk.fill;
	return backlog;
}

static enum scap_step step_of(const struct scap_lane *lane)
{
	if (lane->level[0].cutoff != SCAP_NO_CUTOFF)
		return scap_rescue_step(lane);
	if (lane->paging.on_disk)
		return SCAP_STEP_PAGE;
	return lane->backlogged ? SCAP_STEP_REORDER : SCAP_STEP_CALM;
}

/* Heads that wait for a full or slow disk take memory too, and cannot be shed either. */
static uint64_t head_bytes(const struct scap_lane *lane, int level)
{
	uint64_t bytes = 0;

	for (; level < SCAP_LEVELS; level++)
		bytes += lane->level[level].bytes[SCAP_PLACE_HEADS] +
			 lane->paging.spills[scap_spill_of(level, false)].outgoing_head_bytes +
			 lane->paging.spills[scap_spill_of(level, true)].outgoing_head_bytes;
	return bytes;
}

bool scap_shed_has_room_for(const struct scap_lane *lane, int level, enum scap_worth worth)
{
	return head_bytes(lane, level) * 1000 <
	       most_heads[worth] * scap_arena_capacity(&lane->packets.arena);
}

bool scap_shed_is_crowding(const struct scap_lane *lane, int level,
			   const struct scap_feed_flow *flow)
{
	uint32_t allowance;

	if (!lane->backlogged || !lane->config.live || lane->config.options->dry_run)
		return false;
	allowance = scap_ladder_allowance(head_bytes(lane, level),
					  scap_arena_capacity(&lane->packets.arena));
	if (!flow || flow->disposition.reason == SCAP_REASON_MEMORY)
		return allowance != UINT32_MAX;
	return !flow->head.never_cut &&
	       flow->core.pins - flow->away.packets[SCAP_AWAY_TAILS] >= allowance;
}

bool scap_shed_affords(const struct scap_lane *lane, int level, enum scap_worth worth)
{
	for (int each = level; each < SCAP_LEVELS; each++) {
		uint64_t waited_ms = age_of(lane, lane->queue.level[each].heads.first);

		if (waited_ms * 1000 >= most_heads[worth] * lane->config.options->max_delay_ms ||
		    (worth == SCAP_WORTH_SPARE_TIME &&
		     lane->paging.spills[scap_spill_of(each, false)].packets))
			return false;
	}
	return scap_shed_has_room_for(lane, level, worth);
}

bool scap_shed_screens(const struct scap_lane *lane, int level)
{
	/* While a spool has room, heads wait instead. */
	return lane->backlogged && scap_rescue_has_literals(lane) &&
	       !lane->config.options->dry_run &&
	       (!lane->paging.disk.works || lane->level[level].cutoff != SCAP_NO_CUTOFF) &&
	       !scap_shed_affords(lane, level, SCAP_WORTH_NO_SCREENING);
}

bool scap_shed_has_lifted(const struct scap_lane *lane)
{
	return !lane->backlogged && lane->now_ms - lane->backlogged_ms >= CALM_BEFORE_LIFTING_MS;
}

static void note_pressure(struct scap_lane *lane, int level)
{
	lane->level[level].was_pressed = true;
	lane->level[level].pressed_ms = lane->now_ms;
}

bool scap_shed_is_relieved(const struct scap_lane *lane, int level, uint32_t since_ms)
{
	return lane->now_ms - since_ms >= CALM_BEFORE_LIFTING_MS &&
	       (!lane->level[level].was_pressed ||
		lane->now_ms - lane->level[level].pressed_ms >= CALM_BEFORE_LIFTING_MS);
}

void scap_shed_status(const struct scap_lane *lane, struct scap_status *status)
{
	struct scap_backlog backlog = backlog_at(lane, 0, true);

	status->backlog_bytes = lane->packets.arena.used;
	status->backlog_ms = backlog.age_ms;
	status->cutoff = lane->level[0].cutoff;
	status->step = step_of(lane);
	status->spool_packets = lane->paging.on_disk;
	status->spool_bytes = 0;
	for (int spill = 0; lane->paging.on_disk && spill < SCAP_SPILLS; spill++)
		status->spool_bytes += (uint64_t)lane->paging.spills[spill].blocks *
				       scap_spool_block_size(lane->config.spool);
	status->deferred_packets = lane->deferral.packets;
	status->watchdog_low_ns = lane->config.marks ? lane->timer.low_ns : 0;
	scap_rescue_status(lane, status);
}

void scap_shed_assess(struct scap_lane *lane)
{
	const struct scap_options *options = lane->config.options;
	struct scap_backlog backlog = beyond_batches(lane, in_memory_at(lane, 0, true));
	bool was_backlogged = lane->backlogged;

	lane->backlogged =
		lane->paging.packets ||
		(lane->queue.count && (lane->queue.reordering || scap_ladder_reorders(&backlog)));
	if (lane->config.spool && (lane->backlogged || lane->deferral.packets))
		lane->paging.disk = scap_spool_state(lane->config.spool);
	if (!lane->backlogged && !was_backlogged)
		return;
	lane->backlogged_ms = lane->now_ms;
	if (lane->backlogged && !options->dry_run)
		scap_queue_reorder(&lane->queue);
	for (int level = 0; level < SCAP_LEVELS; level++) {
		backlog = beyond_batches(lane, backlog_at(lane, level, true));
		lane->level[level].cutoff =
			lane->backlogged ? scap_ladder_cutoff(&backlog, (int64_t)options->head) :
					   SCAP_NO_CUTOFF;
		if (lane->level[level].cutoff != SCAP_NO_CUTOFF)
			note_pressure(lane, level);
	}
	lane->peak_step = SCAP_MAX(lane->peak_step, step_of(lane));
	for (int level = 0; level < SCAP_LEVELS; level++)
		scap_screen_sweep(lane, level);
}

/* What follows a gap in a head is of little use to the engine, so the whole flow goes. */
static void shed_oldest_head(struct scap_lane *lane, int level, enum scap_reason reason)
{
	struct scap_held_packet *packet = scap_queue_take_head(&lane->queue, level, NULL);

	scap_disposition_purge_with(lane, packet, reason);
	scap_park_or_shed(lane, packet, reason);
}

/* Those that have not reached the disk go first: a queued tail may have much behind it there. */
static bool shed_a_tail(struct scap_lane *lane, int level)
{
	struct scap_feed_flow *flow = TAILQ_LAST(&lane->queue.level[level].tails, scap_flow_list);

	if (scap_unpage_tails(lane, level))
		return true;
	if (flow)
		scap_tails_shed(lane, flow, SCAP_REASON_MEMORY);
	return flow != NULL;
}

bool scap_shed_something(struct scap_lane *lane, int level)
{
	scap_queue_reorder(&lane->queue);
	lane->backlogged = true;
	note_pressure(lane, level);
	lane->peak_step = SCAP_MAX(lane->peak_step, scap_rescue_step(lane));
	if (scap_deferral_shed(lane, SCAP_REASON_MEMORY))
		return true;
	for (int victim = 0; victim <= level; victim++) {
		if (shed_a_tail(lane, victim))
			return true;
		if (victim == level)
			break;
		if (scap_unpage_oldest(lane, scap_spill_of(victim, true)) ||
		    scap_unpage_oldest(lane, scap_spill_of(victim, false)))
			return true;
		if (lane->queue.level[victim].heads.first) {
			shed_oldest_head(lane, victim, SCAP_REASON_MEMORY);
			return true;
		}
	}
	return false;
}

bool scap_shed_admits_flow(struct scap_lane *lane, int level)
{
	if (lane->config.options->dry_run)
		return true;
	for (;;) {
		struct scap_backlog backlog = backlog_at(lane, level, false);

		if (!scap_ladder_refuses_flows(&backlog))
			return true;
		if (!shed_a_tail(lane, level))
			return false;
	}
}

/* An engine that takes its clock from the packets would forget the flows whose tails wait. */
static uint64_t lead_limit(const struct scap_lane *lane, int level, uint64_t oldest_tail_ns)
{
	uint64_t paged_ns = scap_paging_oldest_ns(lane, scap_spill_of(level, true)), limit_ns;

	return !lane->config.spool ||
			       __builtin_add_overflow(SCAP_MIN(oldest_tail_ns, paged_ns),
						      scap_engine_most_lead_ns(lane), &limit_ns) ?
		       UINT64_MAX :
		       limit_ns;
}

void scap_shed_overdue(struct scap_lane *lane)
{
	/* With a spool, a wait is no reason to give a packet up. */
	uint64_t max_delay_ms =
		lane->paging.disk.works ? UINT64_MAX : lane->config.options->max_delay_ms;

	for (int level = 0; level < SCAP_LEVELS; level++) {
		struct scap_queue_level *queued = &lane->queue.level[level];
		struct scap_feed_flow *flow, *next;
		uint64_t oldest_ns = UINT64_MAX;
		uint32_t oldest = 0;

		while (age_of(lane, queued->heads.first) > max_delay_ms)
			shed_oldest_head(lane, level, SCAP_REASON_EXPIRED);
		for (flow = TAILQ_FIRST(&queued->tails); flow; flow = next) {
			uint32_t age = age_of(lane, flow->tail.first);

			next = TAILQ_NEXT(flow, tail_link);
			if (age > max_delay_ms) {
				scap_tails_shed(lane, flow, SCAP_REASON_EXPIRED);
				continue;
			}
			oldest = SCAP_MAX(oldest, age);
			oldest_ns = SCAP_MIN(oldest_ns, flow->tail.first->view.frame.time_ns);
		}
		lane->level[level].tail_age_ms = oldest;
		lane->queue.level[level].heads_until_ns = lead_limit(lane, level, oldest_ns);
	}
}
