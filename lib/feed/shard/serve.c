/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/feed/shard/serve.h"

#include "lib/base/system.h"
#include "lib/feed/shard/cold_records.h"
#include "lib/feed/shard/inbox.h"
#include "lib/feed/shard/refill.h"
#include "lib/feed/shard/worker.h"
#include "lib/feed/store/account.h"
#include "lib/feed/tcp/mergeable.h"
#include "lib/feed/watchdog/cost.h"
#include "lib/feed/watchdog/deferral.h"

/* A newly arrived head waits behind this many packets, and the rest of a run to be merged. */
#define USUAL_BATCH 32

/* A file is read again once the backlog is down to this, which saves most wake-ups. */
#define FILE_REFILL_BYTES ((size_t)128 * 1024)

static void wake_intake_if_room(struct scap_shard *shard)
{
	if (shard->intake_waits &&
	    (shard->store.live ||
	     scap_gather_bytes_outside(&shard->gathering) <= FILE_REFILL_BYTES))
		pthread_cond_signal(&shard->room);
}

/* Heads wait for their batch while the engine has none only if asked to, and never when paging. */
static void seal_if_out_of_heads(struct scap_shard *shard)
{
	const struct scap_held_packet *next;

	if (!shard->gathering.count || (scap_options_always_group(shard->store.options) &&
					!shard->paging.packets && !shard->end))
		return;
	next = scap_queue_peek(&shard->queue);
	if (!next || next != shard->queue.level[next->level].heads.first)
		scap_gather_seal(&shard->gathering);
}

static struct scap_held_packet *next_to_serve(struct scap_shard *shard,
					      const struct scap_held_packet *last, int count)
{
	if (!count)
		seal_if_out_of_heads(shard);
	if (count >= USUAL_BATCH) {
		const struct scap_held_packet *next = scap_queue_peek(&shard->queue);

		if (!next || !next->mergeable || !last->mergeable || next->flow != last->flow)
			return NULL;
	}
	return scap_queue_pop(&shard->queue);
}

/* Is for a packet that leaves the queue. From here on, an untracked one is treated like any. */
static void join_flow(struct scap_shard *shard, struct scap_held_packet *packet)
{
	struct scap_feed_flow *flow = scap_store_pinned_by(&shard->store, packet);

	if (!flow || flow->serial != packet->serial)
		return;
	/* The engine has come to a tracked packet, and so is past the untracked ones. */
	flow->may_follow_untracked &= !packet->flow;
	packet->flow = flow;
}

/* Makes the packet ready, unless it is dealt with in another way. */
static void hand_over(struct scap_shard *shard, struct scap_held_packet *packet, bool was_deferred)
{
	enum scap_reason reason;

	if (!was_deferred)
		join_flow(shard, packet);
	reason = scap_held_purge_reason(packet);
	if (reason && !shard->store.options->dry_run) {
		scap_park_or_shed(&shard->parking, packet, reason);
		return;
	}
	if (!packet->flow || !packet->flow->cold) {
		scap_fifo_append(&shard->parking.ready, packet);
		return;
	}
	if (!was_deferred && (scap_screen_sheds(&shard->screen, packet) ||
			      scap_deferral_takes(&shard->watchdog, packet)))
		return;
	scap_parking_release_before(&shard->parking, packet);
	scap_fifo_append(&shard->parking.ready, packet);
}

/* A suspect's payload may be slow, and would get past the watchdog this way. */
static bool sheds_unparked(struct scap_shard *shard, struct scap_held_packet *packet)
{
	if (packet->place != SCAP_PLACE_UNPARKED)
		return false;
	if (packet->segment.len && shard->watchdog.marks &&
	    scap_cost_defers(&shard->watchdog, packet)) {
		scap_account_held(&shard->store, packet, packet->reason);
		return true;
	}
	packet->reason = SCAP_REASON_ORIGINAL;
	return false;
}

/* Adds what is ready to a batch of count packets, and returns how many it then has. */
static int serve_ready(struct scap_shard *shard, struct scap_feed_packet **packets, int count,
		       int max)
{
	struct scap_held_packet *packet;

	while (count < max && (packet = scap_fifo_pop(&shard->parking.ready))) {
		if (sheds_unparked(shard, packet))
			continue;
		scap_engine_note_taken(&shard->engine, packet);
		scap_mergeable_reconsider(packet);
		packet->cost_ns = 0;
		packet->verdict = SCAP_VERDICT_INSPECTED;
		packets[count++] = &packet->view;
	}
	return count;
}

/* One at a time, since any of them may take long. */
static int take_deferred(struct scap_shard *shard, struct scap_feed_packet **packets, int max,
			 bool spare)
{
	struct scap_held_packet *packet;

	while (!shard->parking.ready.first && (packet = scap_deferral_pop(&shard->watchdog, spare)))
		hand_over(shard, packet, true);
	return serve_ready(shard, packets, 0, max);
}

static int take_queued(struct scap_shard *shard, struct scap_feed_packet **packets, int max)
{
	struct scap_held_packet *packet, *last = NULL;
	int count = 0;

	while (count < max && (packet = next_to_serve(shard, last, count))) {
		hand_over(shard, packet, false);
		count = serve_ready(shard, packets, count, max);
		last = count ? (struct scap_held_packet *)packets[count - 1] : NULL;
	}
	return count;
}

/* A packet that needs the policy goes through the queue, which must be empty before the next. */
static int take_inbox(struct scap_shard *shard, struct scap_feed_packet **packets, int max)
{
	struct scap_arrival arrivals[USUAL_BATCH];
	int waiting = scap_inbox_peek(shard, arrivals, SCAP_MIN(max, USUAL_BATCH)), count = 0;

	for (int i = 0; i < waiting && count < max; i++) {
		struct scap_held_packet *packet = scap_inbox_take(shard, &arrivals[i]);

		if (packet)
			packets[count++] = &packet->view;
		while (count < max && shard->queue.count) {
			hand_over(shard, scap_queue_pop(&shard->queue), false);
			count = serve_ready(shard, packets, count, max);
		}
	}
	if (shard->end && !shard->inbox.first)
		scap_lookback_release_all(&shard->lookbacks);
	return count;
}

static int take_spare(struct scap_shard *shard, struct scap_feed_packet **packets, int max)
{
	if (!shard->gathering.count)
		scap_parking_release_next(&shard->parking);
	return take_deferred(shard, packets, max, true);
}

/* Returns 0 also when more can be had at once, which *again then says. */
static int take_batch(struct scap_shard *shard, struct scap_feed_packet **packets, int max,
		      bool *again)
{
	uint64_t paged = shard->paging.packets, queued = shard->store.counters.queued;
	int count;

	shard->engine.clock.batch_expires_ns = UINT64_MAX;
	shard->paging.engine_moves = true;
	scap_refill(shard);
	count = take_deferred(shard, packets, max, false);
	if (!count)
		count = take_queued(shard, packets, max);
	if (!count && shard->inbox.first) {
		count = take_inbox(shard, packets, max);
		*again = !count;
		return count;
	}
	/* All that came back may have been dropped or deferred. */
	*again = !count &&
		 (shard->paging.packets != paged || shard->store.counters.queued != queued);
	/* Waiting for the disk is no spare time: each block would come back behind a slow one. */
	if (!count && !*again && !shard->paging.packets)
		count = take_spare(shard, packets, max);
	if (count)
		return count;
	*again |= shard->store.counters.queued != queued;
	scap_paging_prompt(&shard->paging);
	wake_intake_if_room(shard);
	/* An engine that holds a file's whole read-ahead may need a later packet to let it go. */
	if (shard->intake_waits && shard->worker.held)
		pthread_cond_signal(&shard->room);
	return *again || shard->paging.packets || shard->watchdog.deferral.packets ? 0 : shard->end;
}

int scap_serve_take(struct scap_shard *shard, struct scap_feed_packet **packets, int max,
		    unsigned int timeout_ms)
{
	bool may_sleep = timeout_ms > 0;

	for (;;) {
		bool again;
		int result;

		pthread_mutex_lock(&shard->lock);
		result = take_batch(shard, packets, max, &again);
		shard->worker_sleeps = !result && !again && (may_sleep || shard->bell >= 0);
		pthread_mutex_unlock(&shard->lock);
		if (!result && again)
			continue;
		if (result || !may_sleep || atomic_exchange(&shard->woken, false))
			return result;
		may_sleep = scap_semaphore_wait(&shard->work, timeout_ms);
	}
}

/* A flow that already has deferred packets got them after these were taken, so these go first. */
static bool may_be_put_back(const struct scap_held_packet *packet)
{
	return packet->flow && packet->flow->cold &&
	       !packet->flow->cold->spilled.packets[SCAP_SPILLED_DEFERRED] &&
	       packet->flow->cold->engine_view.serial == packet->serial;
}

int scap_serve_review(struct scap_shard *shard, struct scap_feed_packet **packets, int count)
{
	int kept = 0;

	if (shard->store.options->dry_run)
		return count;
	pthread_mutex_lock(&shard->lock);
	for (int i = 0; i < count; i++) {
		struct scap_held_packet *packet = (struct scap_held_packet *)packets[i];

		/* What is ready may be of the same flow, and would overtake it. */
		packet->reviewable = !shard->parking.ready.first && may_be_put_back(packet);
	}
	for (int i = 0; i < count; i++) {
		struct scap_held_packet *packet = (struct scap_held_packet *)packets[i];
		struct scap_feed_flow *flow = packet->flow;

		if (packet->reviewable && scap_deferral_takes(&shard->watchdog, packet))
			flow->cold->engine_view.taken_ns = flow->cold->engine_view.inspected_ns;
		else
			packets[kept++] = packets[i];
	}
	pthread_mutex_unlock(&shard->lock);
	return kept;
}

bool scap_shard_may_idle(struct scap_shard *shard, uint64_t now_ns, uint64_t waiting_since_ns)
{
	uint64_t lead_ns = scap_engine_most_lead_ns(&shard->engine);
	bool safe;

	pthread_mutex_lock(&shard->lock);
	/*
	 * Whatever else waits, a recent packet will take the engine's clock nearly as far. But the
	 * flows of its batch have passed for remembered, and are not checked again.
	 */
	if (waiting_since_ns)
		safe = now_ns - SCAP_MIN(waiting_since_ns, now_ns) <= lead_ns &&
		       now_ns <= shard->engine.clock.batch_expires_ns;
	else
		safe = !shard->paging.packets && !shard->queue.reordering;
	if (safe)
		scap_engine_note_time(&shard->engine, now_ns);
	pthread_mutex_unlock(&shard->lock);
	return safe;
}

void scap_shard_wake(struct scap_shard *shard)
{
	if (!atomic_exchange(&shard->woken, true))
		sem_post(&shard->work);
}

static void charge(struct scap_shard *shard, const struct scap_held_packet *packet)
{
	/* Only the watchdog measures CPU time. */
	uint64_t work = packet->view.frame.captured_len;

	if (shard->watchdog.marks)
		work = packet->timed ? packet->cost_ns : shard->worker.mean_cost_ns;
	if (shard->watchdog.marks)
		scap_scan_time_note_engine(&shard->scan.time, work);
	scap_costliest_charge(&shard->costliest, &packet->flow->core, work);
	if (!shard->watchdog.marks || !packet->timed)
		return;
	if (packet->cost_ns >= shard->watchdog.timer.low_ns)
		scap_cold_attach(shard, packet->flow, true);
	scap_cost_charge(&shard->watchdog, packet);
}

static void take_back(struct scap_shard *shard, struct scap_held_packet *packet)
{
	scap_engine_note_inspected(&shard->engine, packet);
	if (packet->place == SCAP_PLACE_DEFERRED)
		scap_deferral_charge(&shard->watchdog, packet->cost_ns);
	if (packet->flow)
		charge(shard, packet);
	scap_account_held(&shard->store, packet, packet->reason);
}

void scap_serve_release(struct scap_shard *shard, struct scap_fifo *packets)
{
	struct scap_held_packet *packet;

	if (!packets->first)
		return;
	pthread_mutex_lock(&shard->lock);
	while ((packet = scap_fifo_pop(packets)))
		if (packet->verdict == SCAP_VERDICT_UNREAD)
			scap_park_or_shed(&shard->parking, packet, SCAP_REASON_STOPPED);
		else
			take_back(shard, packet);
	scap_cold_trim(shard);
	wake_intake_if_room(shard);
	pthread_mutex_unlock(&shard->lock);
}
