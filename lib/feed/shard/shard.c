/* SPDX-License-Identifier: GPL-2.0-only */
/* A lane's life cycle, and the intake thread's way in. */
#include "lib/feed/shard/shard.h"

#include <string.h>
#include <sys/eventfd.h>

#include "lib/base/system.h"

/* A file is read only this far ahead of the engine, so that packets stay in cache. */
#define FILE_READ_AHEAD ((size_t)512 * 1024)

/* The arena's piece for a struct scap_skips, with its share of the page's remainder. */
#define SKIPS_FOOTPRINT 1024

#define EXPIRIES_PER_TICK 16384
#define PREFETCHED_FLOWS 64

_Static_assert(sizeof(struct scap_skips) <= SKIPS_FOOTPRINT, "SKIPS_FOOTPRINT is out of date");

bool scap_lane_init(struct scap_lane *lane, const struct scap_lane_config *config, size_t memory,
		    struct scap_error *error)
{
	const struct scap_options *options = config->options;
	uint32_t max_flows = (uint32_t)options->max_flows;
	struct scap_hash_secret seed;
	void *table;

	memset(lane, 0, sizeof(*lane));
	lane->config = *config;
	pthread_mutex_init(&lane->lock, NULL);
	pthread_cond_init(&lane->room, NULL);
	sem_init(&lane->work, 0, 0);
	lane->bell = -1;
	sem_init(&lane->paging.write_wanted, 0, 0);
	sem_init(&lane->paging.read_wanted, 0, 0);
	if (config->spool)
		lane->paging.disk = scap_spool_state(config->spool);
	scap_queue_init(&lane->queue, &lane->config.decoder);
	TAILQ_INIT(&lane->deferral.flows);
	TAILQ_INIT(&lane->unlisted);
	TAILQ_INIT(&lane->lookbacks);
	for (int level = 0; level < SCAP_LEVELS; level++)
		lane->level[level].cutoff = SCAP_NO_CUTOFF;

	if (!scap_secret_draw(&seed, error))
		return false;
	scap_timer_init(&lane->timer, options->watchdog_low_us * 1000,
			options->watchdog_high_us * 1000, &seed);
	lane->flows_size = scap_flow_table_size(max_flows, sizeof(struct scap_feed_flow));
	table = scap_memory_reserve(lane->flows_size);
	if (table)
		scap_flow_table_init(&lane->flows, table, max_flows, sizeof(struct scap_feed_flow),
				     options->flow_timeout_ms * SCAP_NS_PER_MS);
	if (!table || !scap_lane_pool_init(&lane->packets, memory) ||
	    !scap_parking_init(lane, memory) ||
	    !scap_lane_pool_init(&lane->skips,
				 (size_t)max_flows * SKIPS_FOOTPRINT + 2UL * SCAP_ARENA_PAGE))
		scap_fail(error, "cannot reserve memory: %m; lower memory or max-flows");
	else if (scap_rescue_init(lane, error))
		return true;
	scap_lane_destroy(lane);
	return false;
}

void scap_lane_destroy(struct scap_lane *lane)
{
	scap_rescue_destroy(lane);
	scap_lane_pool_destroy(&lane->skips);
	scap_lane_pool_destroy(&lane->parking.pool);
	scap_lane_pool_destroy(&lane->packets);
	scap_memory_release(lane->flows.buckets, lane->flows_size);
	sem_destroy(&lane->paging.read_wanted);
	sem_destroy(&lane->paging.write_wanted);
	sem_destroy(&lane->work);
	pthread_cond_destroy(&lane->room);
	pthread_mutex_destroy(&lane->lock);
}

void scap_lane_set_bell(struct scap_lane *lane, int fd)
{
	lane->bell = fd;
}

static void wake_worker(struct scap_lane *lane)
{
	if (lane->bell >= 0)
		eventfd_write(lane->bell, 1);
	else
		sem_post(&lane->work);
}

void scap_lane_unlock(struct scap_lane *lane)
{
	bool wake = lane->worker_sleeps &&
		    (lane->queue.count || lane->paging.packets || lane->deferral.packets ||
		     lane->ready.first || !TAILQ_EMPTY(&lane->parking.flows) || lane->end);

	lane->worker_sleeps &= !wake;
	pthread_mutex_unlock(&lane->lock);
	if (wake)
		wake_worker(lane);
}

bool scap_lane_wait_for_room(struct scap_lane *lane)
{
	if (lane->stopping || !scap_lane_queued_bytes(lane))
		return false;
	if (lane->worker_sleeps)
		wake_worker(lane);
	lane->worker_sleeps = false;
	lane->intake_waits = true;
	pthread_cond_wait(&lane->room, &lane->lock);
	lane->intake_waits = false;
	return true;
}

static void keep_pace(struct scap_lane *lane)
{
	/* A batch is gathered while the engine works on the one before. */
	bool starts_batch =
		scap_options_always_group(lane->config.options) && !lane->gathering.count;

	if (!lane->config.live && !starts_batch && scap_lane_queued_bytes(lane) >= FILE_READ_AHEAD)
		scap_lane_wait_for_room(lane);
}

static void prefetch_flows(const struct scap_lane *lane, const struct scap_arrival *const *arrivals,
			   int count)
{
	uint32_t fetched[PREFETCHED_FLOWS] = { 0 };

	for (int i = 0; i < count; i++)
		scap_flow_table_prefetch(&lane->flows, arrivals[i]->hash);
	/* A record is many cache lines, and most packets share theirs with another of the batch. */
	for (int i = 0; i < count; i++) {
		uint32_t hash = arrivals[i]->hash, *last = &fetched[hash % PREFETCHED_FLOWS];

		if (*last != hash)
			scap_flow_table_prefetch_record(&lane->flows, hash);
		*last = hash;
	}
}

void scap_lane_admit(struct scap_lane *lane, const struct scap_arrival *const *arrivals, int count,
		     uint32_t now_ms)
{
	pthread_mutex_lock(&lane->lock);
	prefetch_flows(lane, arrivals, count);
	lane->now_ms = now_ms;
	if (lane->config.live)
		scap_shed_assess(lane);
	else if (!lane->gathering.count)
		keep_pace(lane);
	for (int i = 0; i < count; i++) {
		uint64_t time_ns = scap_flow_table_time(&lane->flows, &arrivals[i]->view.frame);

		if (scap_gather_is_due(lane, time_ns)) {
			keep_pace(lane);
			scap_gather_seal(lane);
		}
		if (!lane->config.live) {
			scap_lookback_expire(lane, time_ns);
			scap_flows_expire(lane, time_ns, EXPIRIES_PER_TICK);
		}
		lane->latest_number = arrivals[i]->view.number;
		lane->latest_ns = time_ns;
		scap_admit(lane, arrivals[i]);
	}
	scap_paging_prompt(lane);
	scap_lane_unlock(lane);
}

void scap_lane_count_unplaced(struct scap_lane *lane, enum scap_reason reason, uint64_t packets,
			      bool in_kernel)
{
	if (!packets)
		return;
	pthread_mutex_lock(&lane->lock);
	lane->counters.seen += packets;
	lane->counters.kernel_dropped += in_kernel ? packets : 0;
	lane->counters.by_reason[reason] += packets;
	pthread_mutex_unlock(&lane->lock);
}

void scap_lane_set_limits(struct scap_lane *lane, uint32_t packets,
			  const struct scap_endpoints *never_cut)
{
	pthread_mutex_lock(&lane->lock);
	lane->host_limits.packets = packets;
	lane->host_limits.never_cut = *never_cut;
	pthread_mutex_unlock(&lane->lock);
}

void scap_lane_set_logs_packets(struct scap_lane *lane, bool logs_packets)
{
	lane->engine_logs_packets = logs_packets;
}

static void record_untracked(struct scap_lane *lane)
{
	scap_ledger_add_span(lane->config.ledger, "untracked", &lane->untracked);
	lane->untracked.packets = 0;
}

struct scap_watermark scap_lane_tick(struct scap_lane *lane, uint64_t now_ns, uint32_t now_ms)
{
	struct scap_watermark watermark;
	struct scap_feed_flow *flow, *next;

	pthread_mutex_lock(&lane->lock);
	lane->now_ms = now_ms;
	lane->now_ns = now_ns;
	for (flow = LIST_FIRST(&lane->kernel_flows); flow; flow = next) {
		next = LIST_NEXT(flow, kernel_link);
		scap_offload_collect(lane, flow, now_ns);
		scap_offload_review(lane, flow);
	}
	watermark = scap_watermark_advance(lane);
	scap_lookback_expire(lane, now_ns);
	scap_flows_expire(lane, now_ns, EXPIRIES_PER_TICK);
	if (scap_gather_is_due(lane, now_ns))
		scap_gather_seal(lane);
	scap_shed_overdue(lane);
	scap_shed_assess(lane);
	scap_parking_release_overdue(lane);
	record_untracked(lane);
	scap_account_ongoing(lane);
	scap_costliest_age(&lane->costliest, now_ms);
	scap_lane_unlock(lane);
	return watermark;
}

void scap_lane_stop_waiting(struct scap_lane *lane)
{
	pthread_mutex_lock(&lane->lock);
	lane->stopping = true;
	pthread_cond_signal(&lane->room);
	pthread_mutex_unlock(&lane->lock);
}

void scap_lane_end(struct scap_lane *lane, int code)
{
	pthread_mutex_lock(&lane->lock);
	lane->end = code;
	scap_lookback_release_all(lane);
	scap_gather_seal(lane);
	scap_lane_unlock(lane);
}

void scap_lane_finish(struct scap_lane *lane)
{
	struct scap_held_packet *packet;

	pthread_mutex_lock(&lane->lock);
	scap_lookback_release_all(lane);
	scap_unpage_all(lane);
	while (scap_deferral_shed(lane, SCAP_REASON_STOPPED))
		continue;
	scap_gather_seal(lane);
	while ((packet = scap_fifo_pop(&lane->ready) ?: scap_queue_pop(&lane->queue)))
		scap_park_or_shed(lane, packet, SCAP_REASON_STOPPED);
	scap_parking_shed_all(lane);
	scap_flows_end_all(lane);
	scap_shed_assess(lane);
	record_untracked(lane);
	pthread_mutex_unlock(&lane->lock);
}

void scap_lane_status(struct scap_lane *lane, struct scap_status *status)
{
	pthread_mutex_lock(&lane->lock);
	status->counters = lane->counters;
	scap_shed_status(lane, status);
	status->settled_ns = scap_account_settled_ns(lane);
	pthread_mutex_unlock(&lane->lock);
}

enum scap_step scap_lane_take_peak(struct scap_lane *lane)
{
	enum scap_step peak;

	pthread_mutex_lock(&lane->lock);
	peak = lane->peak_step;
	lane->peak_step = SCAP_STEP_CALM;
	pthread_mutex_unlock(&lane->lock);
	return peak;
}

void scap_lane_add_costliest(struct scap_lane *lane, struct scap_costliest *sum)
{
	pthread_mutex_lock(&lane->lock);
	scap_costliest_merge(sum, &lane->costliest);
	pthread_mutex_unlock(&lane->lock);
}
