/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/feed/shed/shed.h"

#include "lib/feed/queue/ladder.h"
#include "lib/feed/shed/tails.h"
#include "lib/feed/shed/unpage.h"
#include "lib/feed/watchdog/deferral.h"

#define MOST_TRIES 16

static enum scap_step step_of(const struct scap_shedder *shedder)
{
	if (scap_screen_depth(shedder->screen) != SCAP_DEPTH_ALL)
		return SCAP_STEP_SHED;
	if (shedder->pressure->level[0].cutoff != SCAP_NO_CUTOFF)
		return scap_scan_step(shedder->scan);
	if (shedder->paging->on_disk)
		return SCAP_STEP_PAGE;
	return shedder->store->backlogged ? SCAP_STEP_REORDER : SCAP_STEP_CALM;
}

void scap_shed_status(const struct scap_shedder *shedder, struct scap_status *status)
{
	status->backlog_bytes = scap_store_used(shedder->store);
	status->backlog_ms = scap_pressure_age_ms(shedder->pressure);
	status->depth = scap_screen_depth(shedder->screen);
	status->cutoff = shedder->pressure->level[0].cutoff;
	status->step = step_of(shedder);
	status->spool_packets = shedder->paging->on_disk;
	/* A calm shard does not look at the spool, and so remembers it as it was. */
	status->spool_is_full =
		shedder->paging->is_full && !scap_pressure_has_lifted(shedder->pressure);
	status->spool_is_overdue = status->spool_is_full && shedder->paging->is_overdue;
	status->spool_bytes = 0;
	for (int spill = 0; shedder->paging->on_disk && spill < SCAP_SPILLS; spill++)
		status->spool_bytes += (uint64_t)shedder->paging->spills[spill].blocks *
				       scap_spool_block_size(shedder->paging->spool);
	status->deferred_packets = shedder->watchdog->deferral.packets;
	status->watchdog_low_ns = shedder->watchdog->marks ? shedder->watchdog->timer.low_ns : 0;
	scap_scan_status(shedder->scan, status);
}

void scap_shed_assess(struct scap_shedder *shedder)
{
	if (scap_pressure_assess(shedder->pressure, shedder->watchdog->deferral.packets))
		shedder->peak_step = SCAP_MAX(shedder->peak_step, step_of(shedder));
}

/* What follows a gap in a head is of little use to the engine, so the whole flow goes. */
static void shed_oldest_head(struct scap_shedder *shedder, int level, enum scap_reason reason)
{
	struct scap_held_packet *packet = scap_queue_take_head(shedder->queue, level, NULL);

	scap_policy_purge_with(shedder->policy, packet, reason);
	scap_park_or_shed(shedder->parking, packet, reason);
}

/* The flow whose turn is furthest off, unless one near it is encrypted. Returns NULL if none. */
static struct scap_feed_flow *least_valuable(const struct scap_flow_list *tails)
{
	struct scap_feed_flow *last = TAILQ_LAST(tails, scap_flow_list), *flow = last;

	for (int tries = 0; flow && tries < MOST_TRIES; tries++) {
		int side = flow->cold->tail.first->segment.side;

		if (scap_ciphertext_is_likely(&flow->cold->tail_scan.ciphertext[side]))
			return flow;
		flow = TAILQ_PREV(flow, scap_flow_list, cold->tail_link);
	}
	return last;
}

/* Those that have not reached the disk go first: a queued tail may have much behind it there. */
static bool shed_a_tail(struct scap_shedder *shedder, int level)
{
	struct scap_feed_flow *flow;

	if (scap_tails_shed_outgoing(shedder, level))
		return true;
	flow = least_valuable(&shedder->queue->level[level].tails);
	if (flow)
		scap_tails_shed(shedder, flow, SCAP_REASON_MEMORY);
	return flow != NULL;
}

bool scap_shed_something(struct scap_shedder *shedder, int level)
{
	scap_pressure_note_full(shedder->pressure, level);
	shedder->peak_step = SCAP_MAX(shedder->peak_step, scap_scan_step(shedder->scan));
	if (scap_unpage_oldest(shedder, SCAP_DEFERRED_SPILL) ||
	    scap_deferral_shed(shedder->watchdog, SCAP_REASON_MEMORY))
		return true;
	for (int victim = 0; victim <= level; victim++) {
		if (shed_a_tail(shedder, victim))
			return true;
		if (scap_screen_judge_some(shedder->screen, victim))
			return true;
		if (victim == level)
			break;
		if (scap_unpage_oldest(shedder, scap_spill_of(victim, true)) ||
		    scap_unpage_oldest(shedder, scap_spill_of(victim, false)))
			return true;
		if (shedder->queue->level[victim].heads.first) {
			shed_oldest_head(shedder, victim, SCAP_REASON_MEMORY);
			return true;
		}
	}
	return false;
}

bool scap_shed_admits_flow(struct scap_shedder *shedder, int level)
{
	if (shedder->store->options->dry_run)
		return true;
	for (;;) {
		struct scap_backlog backlog =
			scap_pressure_backlog(shedder->pressure, level, false);

		if (!scap_ladder_refuses_flows(&backlog))
			return true;
		if (!shed_a_tail(shedder, level) && !scap_screen_judge_some(shedder->screen, level))
			return false;
	}
}

/* An engine that takes its clock from the packets would forget the flows whose tails wait. */
static uint64_t lead_limit(const struct scap_shedder *shedder, int level, uint64_t oldest_tail_ns)
{
	uint64_t paged_ns = scap_paging_oldest_ns(shedder->paging, scap_spill_of(level, true)),
		 limit_ns;

	return !shedder->paging->spool || shedder->paging->is_full ||
			       __builtin_add_overflow(SCAP_MIN(oldest_tail_ns, paged_ns),
						      scap_engine_most_lead_ns(shedder->engine),
						      &limit_ns) ?
		       UINT64_MAX :
		       limit_ns;
}

void scap_shed_overdue(struct scap_shedder *shedder)
{
	/* While a spool has room, a wait is no reason to give a packet up. */
	uint64_t max_delay_ms = scap_paging_is_open(shedder->paging) ?
					UINT64_MAX :
					shedder->store->options->max_delay_ms;

	for (int level = 0; level < SCAP_LEVELS; level++) {
		struct scap_queue_level *queued = &shedder->queue->level[level];
		struct scap_feed_flow *flow, *next;
		uint64_t oldest_ns = UINT64_MAX;
		uint32_t oldest = 0;

		while (scap_store_age_ms(shedder->store, queued->heads.first) > max_delay_ms)
			shed_oldest_head(shedder, level, SCAP_REASON_EXPIRED);
		for (flow = TAILQ_FIRST(&queued->tails); flow; flow = next) {
			uint32_t age = scap_store_age_ms(shedder->store, flow->cold->tail.first);

			next = TAILQ_NEXT(flow, cold->tail_link);
			if (age > max_delay_ms) {
				scap_tails_shed(shedder, flow, SCAP_REASON_EXPIRED);
				continue;
			}
			oldest = SCAP_MAX(oldest, age);
			oldest_ns = SCAP_MIN(oldest_ns, flow->cold->tail.first->view.frame.time_ns);
		}
		shedder->pressure->level[level].tail_age_ms = oldest;
		shedder->queue->level[level].heads_until_ns = lead_limit(shedder, level, oldest_ns);
	}
}
