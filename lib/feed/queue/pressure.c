/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/feed/queue/pressure.h"

/* In thousandths of the memory or of max-delay: how far behind the heads may be. */
static const uint64_t most_heads[] = {
	[SCAP_WORTH_NO_SCREENING] = 50,	     [SCAP_WORTH_SPARE_TIME] = 200,
	[SCAP_WORTH_A_WAIT] = 600,	     [SCAP_WORTH_NO_SWEEP] = 800,
	[SCAP_WORTH_A_SLOW_SWEEP] = 865,     [SCAP_WORTH_A_SCAN] = 895,
	[SCAP_WORTH_A_DATAGRAMS_REST] = 950,
};

#define CALM_BEFORE_LIFTING_MS 1000

/* The engine may just have been paused, and an overload that goes on would cut them all again. */
#define ROOM_BEFORE_RESUMING_MS 100

/* In thousandths of the spool. The rest is for the flows that are on it already. */
#define SPOOL_FULL_FROM 900
#define SPOOL_REOPENS_BELOW 800

/* In thousandths of max-delay. Heads shorten from the first wait, and few are left at the second.
 */
#define HEADS_OLD_FROM 750
#define HEADS_VERY_OLD_FROM 900

/* The pressure when flows that have been judged hold every cold record that a new one may take. */
#define ALL_RECORDS_JUDGED 700ULL

/* A level feels only its own packets and those above it, since it can push out the rest. */
static struct scap_backlog in_memory_at(const struct scap_pressure *pressure, int level,
					bool tails_age)
{
	struct scap_backlog backlog = {
		.capacity = scap_store_capacity(pressure->store),
		.max_delay_ms = (uint32_t)pressure->store->options->max_delay_ms,
		.age_ms = scap_store_age_ms(pressure->store, pressure->queue->arrivals.first),
	};

	for (; level < SCAP_LEVELS; level++) {
		const struct scap_queue_level *queued = &pressure->queue->level[level];
		const size_t *bytes = pressure->store->bytes[level];
		uint32_t heads = scap_store_age_ms(pressure->store, queued->heads.first);
		uint32_t tails = tails_age && !TAILQ_EMPTY(&queued->tails) ?
					 pressure->level[level].tail_age_ms :
					 0;

		backlog.bytes +=
			bytes[SCAP_PLACE_HEADS] + bytes[SCAP_PLACE_TAILS] + bytes[SCAP_PLACE_SPILL];
		backlog.age_ms = SCAP_MAX(backlog.age_ms, SCAP_MAX(heads, tails));
	}
	return backlog;
}

/* When packets are always grouped, one batch in the making and one in the works are no backlog. */
static struct scap_backlog beyond_batches(const struct scap_pressure *pressure,
					  struct scap_backlog backlog)
{
	const struct scap_options *options = pressure->store->options;
	size_t batches = 2 * scap_gather_limit(pressure->gathering);

	if (scap_options_always_group(options)) {
		backlog.bytes -= SCAP_MIN(backlog.bytes, batches);
		backlog.capacity -= batches;
		backlog.age_ms -= (uint32_t)SCAP_MIN(backlog.age_ms, options->batch_timeout_ms);
	}
	return backlog;
}

/* The wait of the oldest paged packet, as of the last tick. */
static uint32_t paged_age(const struct scap_pressure *pressure)
{
	uint64_t oldest_ns = pressure->store->now_ns;

	for (int spill = scap_spill_of(0, true); pressure->paging->packets && spill < SCAP_SPILLS;
	     spill++) {
		uint64_t time_ns = scap_paging_oldest_ns(pressure->paging, spill);

		oldest_ns = SCAP_MIN(oldest_ns, time_ns);
	}
	return (uint32_t)SCAP_MIN((pressure->store->now_ns - oldest_ns) / SCAP_NS_PER_MS,
				  UINT32_MAX);
}

uint32_t scap_pressure_age_ms(const struct scap_pressure *pressure)
{
	uint32_t in_memory = in_memory_at(pressure, 0, true).age_ms, paged = paged_age(pressure);

	return SCAP_MAX(in_memory, paged);
}

struct scap_backlog scap_pressure_backlog(const struct scap_pressure *pressure, int level,
					  bool tails_age)
{
	struct scap_backlog backlog = in_memory_at(pressure, level, tails_age);

	if (scap_paging_is_open(pressure->paging))
		backlog.age_ms = 0;
	return backlog;
}

/* Heads that wait for a full or slow disk take memory too, and cannot be shed either. */
static uint64_t head_bytes(const struct scap_pressure *pressure, int level)
{
	uint64_t bytes = 0;

	for (; level < SCAP_LEVELS; level++)
		bytes += pressure->store->bytes[level][SCAP_PLACE_HEADS] +
			 pressure->paging->spills[scap_spill_of(level, false)].outgoing_head_bytes +
			 pressure->paging->spills[scap_spill_of(level, true)].outgoing_head_bytes;
	return bytes;
}

static uint64_t pressure_of_wait(const struct scap_pressure *pressure, int level)
{
	uint64_t waited = (uint64_t)scap_store_age_ms(pressure->store,
						      pressure->queue->level[level].heads.first) *
			  1000 / pressure->store->options->max_delay_ms;

	if (waited < HEADS_OLD_FROM || scap_paging_is_open(pressure->paging))
		return 0;
	return SCAP_SHORTEN_FROM + (SCAP_MIN(waited, 1000) - HEADS_OLD_FROM) *
					   (SCAP_FEW_LEFT_AT - SCAP_SHORTEN_FROM) /
					   (HEADS_VERY_OLD_FROM - HEADS_OLD_FROM);
}

uint32_t scap_pressure_on_heads(const struct scap_pressure *pressure, int level)
{
	const struct scap_store *store = pressure->store;
	const struct scap_queue_level *queued = &pressure->queue->level[level];
	uint64_t of_wait = pressure_of_wait(pressure, level), others, room, records;

	if (!queued->last_judged)
		return (uint32_t)of_wait;
	others = head_bytes(pressure, level) - store->bytes[level][SCAP_PLACE_HEADS];
	room = scap_store_capacity(store) - SCAP_MIN(others, scap_store_capacity(store) - 1);
	records = SCAP_COLD_ALLOWANCE + scap_arena_capacity(&store->packets.arena) / 1000 *
						SCAP_MOST_COLD_FOR_NEW_FLOWS /
						sizeof(struct scap_cold);
	return (uint32_t)SCAP_MIN(
		SCAP_MAX(SCAP_MAX(queued->judged_bytes * 1000 / room,
				  queued->judged_flows * ALL_RECORDS_JUDGED / records),
			 of_wait),
		1000);
}

bool scap_pressure_has_room_for(const struct scap_pressure *pressure, int level,
				enum scap_worth worth)
{
	return head_bytes(pressure, level) * 1000 <
	       most_heads[worth] * scap_store_capacity(pressure->store);
}

bool scap_pressure_is_crowding(const struct scap_pressure *pressure, int level,
			       const struct scap_feed_flow *flow)
{
	uint32_t allowance;

	if (!pressure->store->backlogged || !pressure->store->live ||
	    pressure->store->options->dry_run)
		return false;
	allowance = scap_ladder_allowance(head_bytes(pressure, level),
					  scap_store_capacity(pressure->store));
	if (!flow || flow->cold->disposition.reason == SCAP_REASON_MEMORY)
		return allowance != UINT32_MAX;
	return !flow->cold->head.never_cut &&
	       flow->core.pins - flow->cold->spilled.packets[SCAP_SPILLED_TAILS] >= allowance;
}

bool scap_pressure_affords(const struct scap_pressure *pressure, int level, enum scap_worth worth)
{
	for (int each = level; each < SCAP_LEVELS; each++) {
		uint64_t waited_ms = scap_store_age_ms(pressure->store,
						       pressure->queue->level[each].heads.first);

		if (waited_ms * 1000 >=
			    most_heads[worth] * pressure->store->options->max_delay_ms ||
		    (worth == SCAP_WORTH_SPARE_TIME &&
		     pressure->paging->spills[scap_spill_of(each, false)].packets))
			return false;
	}
	return scap_pressure_has_room_for(pressure, level, worth);
}

bool scap_pressure_has_lifted(const struct scap_pressure *pressure)
{
	return !pressure->store->backlogged &&
	       pressure->store->now_ms - pressure->backlogged_ms >= CALM_BEFORE_LIFTING_MS;
}

bool scap_pressure_resumes(const struct scap_pressure *pressure, int level)
{
	return pressure->level[level].resumes && pressure->store->live &&
	       pressure->store->now_ms - pressure->level[level].pressed_ms >=
		       ROOM_BEFORE_RESUMING_MS;
}

static void note_pressure(struct scap_pressure *pressure, int level)
{
	pressure->level[level].resumes = false;
	pressure->level[level].was_pressed = true;
	pressure->level[level].pressed_ms = pressure->store->now_ms;
}

static bool is_relieved(const struct scap_pressure *pressure, int level)
{
	return !pressure->level[level].was_pressed ||
	       pressure->store->now_ms - pressure->level[level].pressed_ms >=
		       CALM_BEFORE_LIFTING_MS;
}

bool scap_pressure_readmits(const struct scap_pressure *pressure, const struct scap_feed_flow *flow)
{
	return flow->cold->disposition.state == SCAP_DISPOSITION_REFUSED &&
	       !pressure->store->stopping &&
	       pressure->store->now_ms - flow->cold->disposition.refused_ms >=
		       CALM_BEFORE_LIFTING_MS &&
	       is_relieved(pressure, flow->level);
}

/* A spool that opened whenever it had a little room would have every tail written and read. */
static void assess_spool(struct scap_pressure *pressure)
{
	struct scap_paging *paging = pressure->paging;

	paging->disk = scap_spool_state(paging->spool);
	paging->engine_moves &= paging->is_full;
	if (paging->disk.fill >= SPOOL_FULL_FROM ||
	    scap_pressure_age_ms(pressure) >= pressure->store->options->spool_delay_ms / 2) {
		paging->is_full = true;
		paging->is_overdue = paging->disk.fill < SPOOL_FULL_FROM;
	} else if (paging->disk.fill < SPOOL_REOPENS_BELOW && is_relieved(pressure, 0)) {
		paging->is_full = paging->is_overdue = false;
	}
	if (!paging->is_full || !paging->packets || pressure->level[0].cutoff == SCAP_NO_CUTOFF) {
		paging->is_paced = false;
		paging->owed_bytes = SCAP_MIN(paging->owed_bytes, 0);
	}
}

bool scap_pressure_assess(struct scap_pressure *pressure, bool has_deferred)
{
	const struct scap_options *options = pressure->store->options;
	struct scap_backlog backlog = beyond_batches(pressure, in_memory_at(pressure, 0, true));
	bool was_backlogged = pressure->store->backlogged;

	pressure->store->backlogged = pressure->paging->packets ||
				      (pressure->queue->count && (pressure->queue->reordering ||
								  scap_ladder_reorders(&backlog)));
	if (pressure->paging->spool && (pressure->store->backlogged || has_deferred))
		assess_spool(pressure);
	if (!pressure->store->backlogged && !was_backlogged)
		return false;
	pressure->backlogged_ms = pressure->store->now_ms;
	if (pressure->store->backlogged && !options->dry_run)
		scap_queue_reorder(pressure->queue);
	for (int level = 0; level < SCAP_LEVELS; level++) {
		backlog = beyond_batches(pressure, scap_pressure_backlog(pressure, level, true));
		pressure->level[level].cutoff =
			pressure->store->backlogged ?
				scap_ladder_cutoff(&backlog, (int64_t)options->head) :
				SCAP_NO_CUTOFF;
		if (pressure->level[level].cutoff != SCAP_NO_CUTOFF)
			note_pressure(pressure, level);
		else if (scap_ladder_resumes(&backlog))
			pressure->level[level].resumes = true;
	}
	return true;
}

void scap_pressure_note_full(struct scap_pressure *pressure, int level)
{
	scap_queue_reorder(pressure->queue);
	pressure->store->backlogged = true;
	note_pressure(pressure, level);
}
