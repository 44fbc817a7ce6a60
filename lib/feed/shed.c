/* SPDX-License-Identifier: GPL-2.0-only */
/* Measures a lane's backlog, applies the ladder to it, and gives up queued packets. */
#include "lib/feed/ladder.h"
#include "lib/feed/lane.h"

static uint32_t age_of(const struct scap_lane *lane, const struct scap_held_packet *packet)
{
	return packet ? lane->now_ms - packet->since_ms : 0;
}

/* A level feels only its own packets and those above it, since it can push out the rest. */
static struct scap_backlog backlog_at(const struct scap_lane *lane, int level, bool tails_age)
{
	struct scap_backlog backlog = {
		.capacity = scap_arena_capacity(&lane->packets.arena),
		.max_delay_ms = (uint32_t)lane->config.options->max_delay_ms,
		.age_ms = age_of(lane, lane->queue.arrivals.first),
	};

	for (; level < SCAP_LEVELS; level++) {
		const struct scap_queue_level *queued = &lane->queue.level[level];
		uint32_t heads = age_of(lane, queued->heads.first);
		uint32_t tails = tails_age && !TAILQ_EMPTY(&queued->tails) ?
					 lane->level[level].tail_age_ms :
					 0;

		backlog.bytes += lane->level[level].bytes;
		backlog.age_ms = SCAP_MAX(backlog.age_ms, SCAP_MAX(heads, tails));
	}
	return backlog;
}

void scap_shed_status(const struct scap_lane *lane, struct scap_status *status)
{
	struct scap_backlog backlog = backlog_at(lane, 0, true);

	status->backlog_bytes = backlog.bytes;
	status->backlog_ms = backlog.age_ms;
	status->cutoff = lane->level[0].cutoff;
	if (status->cutoff != SCAP_NO_CUTOFF)
		status->step = SCAP_STEP_SHED;
	else
		status->step = lane->backlogged ? SCAP_STEP_REORDER : SCAP_STEP_CALM;
}

/* With deliver=streams, one batch in the making and one in the works are no backlog. */
static bool is_more_than_batches(const struct scap_lane *lane, struct scap_backlog backlog)
{
	const struct scap_options *options = lane->config.options;

	if (options->deliver == SCAP_DELIVER_STREAMS) {
		backlog.bytes -= SCAP_MIN(backlog.bytes, 2 * scap_gather_limit(lane));
		backlog.age_ms -= (uint32_t)SCAP_MIN(backlog.age_ms, options->batch_timeout_ms);
	}
	return scap_ladder_reorders(&backlog);
}

void scap_shed_assess(struct scap_lane *lane)
{
	const struct scap_options *options = lane->config.options;
	struct scap_backlog backlog = backlog_at(lane, 0, true);
	bool was_backlogged = lane->backlogged;
	enum scap_step step;

	lane->backlogged = lane->queue.count &&
			   (lane->queue.reordering || is_more_than_batches(lane, backlog));
	if (!lane->backlogged && !was_backlogged)
		return;
	if (lane->backlogged && !options->dry_run)
		scap_queue_reorder(&lane->queue);
	for (int level = 0; level < SCAP_LEVELS; level++) {
		backlog = backlog_at(lane, level, true);
		lane->level[level].cutoff =
			lane->backlogged ? scap_ladder_cutoff(&backlog, (int64_t)options->head) :
					   SCAP_NO_CUTOFF;
	}
	step = lane->level[0].cutoff == SCAP_NO_CUTOFF ? SCAP_STEP_REORDER : SCAP_STEP_SHED;
	if (lane->backlogged)
		lane->peak_step = SCAP_MAX(lane->peak_step, step);
}

static void push_as_head(struct scap_lane *lane, struct scap_held_packet *packet)
{
	packet->tail = false;
	/* Its wait as tail says nothing about how far behind the heads are. */
	packet->since_ms = lane->now_ms;
	scap_queue_push(&lane->queue, packet);
}

void scap_shed_promote_tail(struct scap_lane *lane, struct scap_feed_flow *flow)
{
	struct scap_held_packet *packet = scap_queue_take_tail(&lane->queue, flow), *next;

	for (; packet; packet = next) {
		next = packet->next;
		push_as_head(lane, packet);
	}
}

/* Admits the flow's waiting packets once more, as if the cutoff had been its head all along. */
static void shed_tail(struct scap_lane *lane, struct scap_feed_flow *flow, enum scap_reason reason)
{
	struct scap_held_packet *packet, *next;

	/* What the flow has in the batch must be judged with the rest. */
	if (flow->gathered.first)
		scap_gather_seal(lane);
	packet = scap_queue_take_tail(&lane->queue, flow);
	flow->admitted = flow->committed;
	for (; packet; packet = next) {
		struct scap_segment wanted = packet->segment;
		enum scap_fate fate;

		next = packet->next;
		if (packet->tail)
			scap_cut_if_past(lane, flow, &wanted, (int64_t)lane->config.options->head,
					 reason);
		fate = scap_cutoff_apply(&flow->cut, &flow->admitted, &wanted);
		if (fate == SCAP_FATE_DROP) {
			scap_account_held(lane, packet, reason);
			continue;
		}
		if (fate == SCAP_FATE_STRIP)
			scap_account_segment(lane, flow, &packet->segment, reason, false);
		scap_cut_reshape(lane, packet, &wanted, fate);
		scap_progress_advance(&flow->admitted, &wanted);
		push_as_head(lane, packet);
	}
}

/* What follows a gap in a head is of no use to the engine, so the whole flow goes. */
static void shed_oldest_head(struct scap_lane *lane, int level, enum scap_reason reason)
{
	struct scap_held_packet *packet = scap_queue_pop_head(&lane->queue, level);

	if (packet->flow)
		scap_cut_doom(lane, packet, reason);
	scap_account_abandoned(lane, packet, reason);
}

bool scap_shed_something(struct scap_lane *lane, int level)
{
	scap_queue_reorder(&lane->queue);
	lane->backlogged = true;
	lane->peak_step = SCAP_STEP_SHED;
	for (int victim = 0; victim <= level; victim++) {
		struct scap_queue_level *queued = &lane->queue.level[victim];

		if (!TAILQ_EMPTY(&queued->tails)) {
			shed_tail(lane, TAILQ_LAST(&queued->tails, scap_flow_list),
				  SCAP_REASON_MEMORY);
			return true;
		}
		if (victim < level && queued->heads.first) {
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
		if (TAILQ_EMPTY(&lane->queue.level[level].tails))
			return false;
		shed_tail(lane, TAILQ_LAST(&lane->queue.level[level].tails, scap_flow_list),
			  SCAP_REASON_MEMORY);
	}
}

void scap_shed_overdue(struct scap_lane *lane)
{
	uint64_t max_delay_ms = lane->config.options->max_delay_ms;

	for (int level = 0; level < SCAP_LEVELS; level++) {
		struct scap_queue_level *queued = &lane->queue.level[level];
		struct scap_feed_flow *flow, *next;
		uint32_t oldest = 0;

		while (age_of(lane, queued->heads.first) > max_delay_ms)
			shed_oldest_head(lane, level, SCAP_REASON_EXPIRED);
		for (flow = TAILQ_FIRST(&queued->tails); flow; flow = next) {
			uint32_t age = age_of(lane, flow->tail.first);

			next = TAILQ_NEXT(flow, tail_link);
			if (age > max_delay_ms)
				shed_tail(lane, flow, SCAP_REASON_EXPIRED);
			else
				oldest = SCAP_MAX(oldest, age);
		}
		lane->level[level].tail_age_ms = oldest;
	}
}
