/* SPDX-License-Identifier: GPL-2.0-only */
/* A shard's life cycle, and the intake thread's way in. */
#include "lib/feed/shard/shard.h"

#include <string.h>

#include "lib/base/system.h"
#include "lib/feed/shard/admit.h"
#include "lib/feed/shard/cold_records.h"
#include "lib/feed/shard/flows.h"
#include "lib/feed/shard/inbox.h"
#include "lib/feed/shard/wake.h"
#include "lib/feed/shard/watermark.h"
#include "lib/feed/shed/shed.h"
#include "lib/feed/shed/unpage.h"
#include "lib/feed/store/account.h"
#include "lib/feed/watchdog/deferral.h"

/* A file is read only this far ahead of the engine, so that packets stay in cache. */
#define FILE_READ_AHEAD ((size_t)512 * 1024)

static void connect_queues(struct scap_shard *shard, const struct scap_shard_config *config)
{
	struct scap_store *store = &shard->store;

	shard->engine.store = shard->gathering.store = shard->paging.store = shard->parking.store =
		store;
	shard->engine.logs_packets = config->options->host.logs_packets;
	scap_queue_init(&shard->queue, &store->decoder);
	shard->gathering.queue = &shard->queue;
	shard->paging.spool = config->spool;
	scap_paging_init(&shard->paging);
	shard->placement =
		(struct scap_placement){ store, &shard->engine, &shard->gathering, &shard->paging };
	TAILQ_INIT(&shard->parking.flows);
	shard->pressure = (struct scap_pressure){ .store = store,
						  .queue = &shard->queue,
						  .gathering = &shard->gathering,
						  .paging = &shard->paging };
	for (int level = 0; level < SCAP_LEVELS; level++)
		shard->pressure.level[level].cutoff = SCAP_NO_CUTOFF;
}

static void connect_policy(struct scap_shard *shard, const struct scap_shard_config *config)
{
	struct scap_store *store = &shard->store;

	shard->scan = (struct scap_scan){ .store = store,
					  .pressure = &shard->pressure,
					  .triage = config->triage };
	shard->offload =
		(struct scap_offload){ .store = store,
				       .pressure = &shard->pressure,
				       .scan = &shard->scan,
				       .filter = config->cut_filter,
				       .is_wanted =
					       config->lane ? &config->lane->wants_tails : NULL };
	shard->lookbacks =
		(struct scap_lookbacks){ .store = store, .placement = &shard->placement };
	TAILQ_INIT(&shard->lookbacks.flows);
	shard->policy = (struct scap_policy){ .store = store,
					      .queue = &shard->queue,
					      .parking = &shard->parking,
					      .pressure = &shard->pressure,
					      .scan = &shard->scan,
					      .offload = &shard->offload };
	shard->screen = (struct scap_screen){ .store = store,
					      .queue = &shard->queue,
					      .gathering = &shard->gathering,
					      .paging = &shard->paging,
					      .parking = &shard->parking,
					      .pressure = &shard->pressure,
					      .scan = &shard->scan,
					      .policy = &shard->policy };
}

static void connect_shedding(struct scap_shard *shard, const struct scap_shard_config *config)
{
	shard->watchdog = (struct scap_watchdog){ .store = &shard->store,
						  .engine = &shard->engine,
						  .paging = &shard->paging,
						  .parking = &shard->parking,
						  .policy = &shard->policy,
						  .marks = config->marks };
	TAILQ_INIT(&shard->watchdog.deferral.flows);
	shard->shedder = (struct scap_shedder){ .store = &shard->store,
						.engine = &shard->engine,
						.queue = &shard->queue,
						.gathering = &shard->gathering,
						.paging = &shard->paging,
						.parking = &shard->parking,
						.pressure = &shard->pressure,
						.scan = &shard->scan,
						.offload = &shard->offload,
						.lookbacks = &shard->lookbacks,
						.policy = &shard->policy,
						.screen = &shard->screen,
						.watchdog = &shard->watchdog };
}

bool scap_shard_init(struct scap_shard *shard, const struct scap_shard_config *config,
		     size_t memory, struct scap_error *error)
{
	const struct scap_options *options = config->options;
	struct scap_hash_secret seed;

	memset(shard, 0, sizeof(*shard));
	pthread_mutex_init(&shard->lock, NULL);
	pthread_cond_init(&shard->room, NULL);
	sem_init(&shard->work, 0, 0);
	shard->bell = -1;
	shard->classifier = config->classifier;
	shard->archive = config->archive;
	shard->arrivals.decoder = shard->store.decoder = config->decoder;
	shard->store.secret = config->secret;
	shard->store.options = options;
	shard->store.ledger = config->ledger;
	shard->store.prefaulter = config->prefaulter;
	shard->store.live = config->live;
	connect_queues(shard, config);
	connect_policy(shard, config);
	connect_shedding(shard, config);
	if (!scap_secret_draw(&seed, error) || !scap_store_init(&shard->store, memory, error) ||
	    !scap_scan_init(&shard->scan, error)) {
		scap_shard_destroy(shard);
		return false;
	}
	scap_timer_init(&shard->watchdog.timer, options->watchdog_low_us * 1000,
			options->watchdog_high_us * 1000, &seed);
	return true;
}

void scap_shard_destroy(struct scap_shard *shard)
{
	scap_scan_destroy(&shard->scan);
	scap_store_destroy(&shard->store);
	scap_paging_destroy(&shard->paging);
	sem_destroy(&shard->work);
	pthread_cond_destroy(&shard->room);
	pthread_mutex_destroy(&shard->lock);
}

void scap_shard_set_bell(struct scap_shard *shard, int fd)
{
	shard->bell = fd;
}

static void keep_pace(struct scap_shard *shard)
{
	/* A batch is gathered while the engine works on the one before. */
	bool starts_batch =
		scap_options_always_group(shard->store.options) && !shard->gathering.count;

	if (!shard->store.live && !starts_batch &&
	    scap_gather_bytes_outside(&shard->gathering) >=
		    SCAP_MIN(FILE_READ_AHEAD, scap_store_capacity(&shard->store) / 4))
		scap_shard_wait_for_room(shard);
}

static void assess(struct scap_shard *shard)
{
	bool is_contended;

	scap_shed_assess(&shard->shedder);
	if (shard->inbox.first && (shard->store.backlogged || scap_inbox_is_behind(shard))) {
		scap_inbox_flush(shard);
		scap_shed_assess(&shard->shedder);
	}
	scap_cold_trim(shard);
	scap_store_prefault(&shard->store);
	/* The worker reads it for each packet, so its cache line is left alone if it can be. */
	is_contended = shard->store.backlogged || shard->watchdog.deferral.packets;
	if (shard->is_contended != is_contended)
		shard->is_contended = is_contended;
}

static void admit_each(struct scap_shard *shard, const struct scap_feed_packet *packets, int count)
{
	struct scap_arrival arrivals[SCAP_ADMIT_BATCH];

	for (int i = 0; i < count; i++)
		scap_arrival_decode(&shard->arrivals, &packets[i], &arrivals[i]);
	if (count > 1)
		scap_flows_prefetch(shard, arrivals, count);
	for (int i = 0; i < count; i++) {
		if (scap_gather_is_due(
			    &shard->gathering,
			    scap_flow_table_time(&shard->store.flows, &packets[i].frame))) {
			keep_pace(shard);
			scap_gather_seal(&shard->gathering);
		}
		scap_flows_note_arrival(shard, &arrivals[i]);
		scap_admit(shard, &arrivals[i]);
		shard->store.counters.seen++;
	}
	scap_paging_prompt(&shard->paging);
}

void scap_shard_admit(struct scap_shard *shard, const struct scap_feed_packet *packets, int count,
		      uint32_t now_ms)
{
	int added;

	pthread_mutex_lock(&shard->lock);
	shard->store.now_ms = now_ms;
	if (shard->store.live)
		assess(shard);
	else if (!shard->gathering.count)
		keep_pace(shard);
	added = scap_shard_is_calm(shard) ? scap_inbox_add(shard, packets, count) : 0;
	if (added < count) {
		scap_inbox_flush(shard);
		admit_each(shard, packets + added, count - added);
	}
	scap_shard_unlock(shard);
}

void scap_shard_count_unplaced(struct scap_shard *shard, enum scap_reason reason, uint64_t packets,
			       bool in_kernel)
{
	if (!packets)
		return;
	pthread_mutex_lock(&shard->lock);
	shard->store.counters.seen += packets;
	shard->store.counters.kernel_dropped += in_kernel ? packets : 0;
	shard->store.counters.by_reason[reason] += packets;
	pthread_mutex_unlock(&shard->lock);
}

uint64_t scap_shard_take_kernel_drops(struct scap_shard *shard)
{
	uint64_t packets;

	pthread_mutex_lock(&shard->lock);
	packets = shard->offload.dropped;
	shard->offload.dropped = 0;
	pthread_mutex_unlock(&shard->lock);
	return packets;
}

void scap_shard_pause_scanning(struct scap_shard *shard)
{
	pthread_mutex_lock(&shard->lock);
	scap_scan_pause(&shard->scan);
	pthread_mutex_unlock(&shard->lock);
}

void scap_shard_note_intake_time(struct scap_shard *shard, uint64_t cost_ns, uint32_t now_ms)
{
	pthread_mutex_lock(&shard->lock);
	scap_scan_time_note_intake(&shard->scan.time, cost_ns, now_ms);
	pthread_mutex_unlock(&shard->lock);
}

void scap_shard_set_limits(struct scap_shard *shard, uint32_t packets,
			   const struct scap_endpoints *never_cut)
{
	pthread_mutex_lock(&shard->lock);
	shard->policy.host_limits.packets = packets;
	shard->policy.host_limits.never_cut = *never_cut;
	pthread_mutex_unlock(&shard->lock);
}

void scap_shard_set_logs_packets(struct scap_shard *shard, bool logs_packets)
{
	shard->engine.logs_packets = logs_packets;
}

static void record_untracked(struct scap_shard *shard)
{
	scap_ledger_add_span(shard->store.ledger, "untracked", &shard->store.untracked);
	shard->store.untracked.packets = 0;
	scap_account_loose(&shard->store);
}

struct scap_watermark scap_shard_tick(struct scap_shard *shard, uint64_t now_ns, uint32_t now_ms)
{
	struct scap_watermark watermark;
	struct scap_feed_flow *flow, *next;

	pthread_mutex_lock(&shard->lock);
	shard->store.now_ms = now_ms;
	shard->store.now_ns = now_ns;
	/* What follows takes the inbox for part of the ring, which has been read up to its first.
	 */
	if (scap_inbox_is_behind(shard))
		assess(shard);
	if (shard->inbox.first)
		shard->store.latest_ns = shard->inbox.first->view.frame.time_ns;
	for (flow = LIST_FIRST(&shard->offload.flows); flow; flow = next) {
		next = LIST_NEXT(flow, cold->kernel_link);
		scap_offload_collect(&shard->offload, flow, now_ns);
		scap_offload_review(&shard->offload, flow);
	}
	watermark = scap_watermark_advance(shard);
	scap_lookback_expire(&shard->lookbacks, now_ns);
	scap_flows_expire(shard, now_ns);
	if (scap_gather_is_due(&shard->gathering, now_ns))
		scap_gather_seal(&shard->gathering);
	scap_shed_overdue(&shard->shedder);
	assess(shard);
	scap_parking_release_overdue(&shard->parking);
	record_untracked(shard);
	scap_account_ongoing(&shard->store);
	scap_costliest_age(&shard->costliest, now_ms);
	scap_shard_unlock(shard);
	return watermark;
}

void scap_shard_stop_waiting(struct scap_shard *shard)
{
	pthread_mutex_lock(&shard->lock);
	shard->store.stopping = true;
	pthread_cond_signal(&shard->room);
	pthread_mutex_unlock(&shard->lock);
}

void scap_shard_end(struct scap_shard *shard, int code)
{
	pthread_mutex_lock(&shard->lock);
	shard->end = code;
	/* The worker does this itself, once it has emptied the inbox. */
	if (!shard->inbox.first)
		scap_lookback_release_all(&shard->lookbacks);
	scap_gather_seal(&shard->gathering);
	scap_shard_unlock(shard);
}

void scap_shard_finish(struct scap_shard *shard)
{
	struct scap_held_packet *packet;

	pthread_mutex_lock(&shard->lock);
	shard->store.stopping = true;
	scap_inbox_flush(shard);
	scap_lookback_release_all(&shard->lookbacks);
	scap_unpage_all(&shard->shedder);
	while (scap_deferral_shed(&shard->watchdog, SCAP_REASON_STOPPED))
		continue;
	scap_gather_seal(&shard->gathering);
	while ((packet = scap_fifo_pop(&shard->parking.ready) ?: scap_queue_pop(&shard->queue)))
		scap_park_or_shed(&shard->parking, packet, SCAP_REASON_STOPPED);
	scap_parking_shed_all(&shard->parking);
	scap_flows_end_all(shard);
	scap_shed_assess(&shard->shedder);
	record_untracked(shard);
	pthread_mutex_unlock(&shard->lock);
}

void scap_shard_status(struct scap_shard *shard, struct scap_status *status)
{
	pthread_mutex_lock(&shard->lock);
	status->counters = shard->store.counters;
	scap_shed_status(&shard->shedder, status);
	status->backlog_ms =
		SCAP_MAX(status->backlog_ms, scap_store_age_ms(&shard->store, shard->inbox.first));
	status->settled_ns = scap_account_settled_ns(&shard->store);
	pthread_mutex_unlock(&shard->lock);
}

enum scap_step scap_shard_take_peak(struct scap_shard *shard)
{
	enum scap_step peak;

	pthread_mutex_lock(&shard->lock);
	peak = shard->shedder.peak_step;
	shard->shedder.peak_step = SCAP_STEP_CALM;
	pthread_mutex_unlock(&shard->lock);
	return peak;
}

void scap_shard_add_costliest(struct scap_shard *shard, struct scap_costliest *sum)
{
	pthread_mutex_lock(&shard->lock);
	scap_costliest_merge(sum, &shard->costliest);
	pthread_mutex_unlock(&shard->lock);
}
