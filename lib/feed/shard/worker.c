/* SPDX-License-Identifier: GPL-2.0-only */
/* The engine's way into a lane: taking packets, giving them back, and verdicts. */
#include "lib/base/system.h"
#include "lib/feed/shard/shard.h"

/* A newly arrived head waits behind this many packets, and the rest of a run to be merged. */
#define USUAL_BATCH 32

/* A file is read again once the backlog is down to this, which saves most wake-ups. */
#define FILE_REFILL_BYTES ((size_t)128 * 1024)

static void wake_intake_if_room(struct scap_lane *lane)
{
	if (lane->intake_waits &&
	    (lane->config.live || scap_lane_queued_bytes(lane) <= FILE_REFILL_BYTES))
		pthread_cond_signal(&lane->room);
}

/* Heads wait for their batch while the engine has none only if asked to, and never when paging. */
static void seal_if_out_of_heads(struct scap_lane *lane)
{
	const struct scap_held_packet *next;

	if (!lane->gathering.count || (scap_options_always_group(lane->config.options) &&
				       !lane->paging.packets && !lane->end))
		return;
	next = scap_queue_peek(&lane->queue);
	if (!next || next != lane->queue.level[next->level].heads.first)
		scap_gather_seal(lane);
}

static struct scap_held_packet *next_to_serve(struct scap_lane *lane,
					      const struct scap_held_packet *last, int count)
{
	if (!count)
		seal_if_out_of_heads(lane);
	if (count >= USUAL_BATCH) {
		const struct scap_held_packet *next = scap_queue_peek(&lane->queue);

		if (!next || !next->plain || !last->plain || next->flow != last->flow)
			return NULL;
	}
	return scap_queue_pop(&lane->queue);
}

/* Makes the packet ready, unless it is dealt with in another way. */
static void hand_over(struct scap_lane *lane, struct scap_held_packet *packet, bool was_deferred)
{
	enum scap_reason reason = scap_held_purge_reason(packet);

	if (reason && !lane->config.options->dry_run) {
		scap_park_or_shed(lane, packet, reason);
		return;
	}
	if ((!was_deferred && scap_deferral_takes(lane, packet)) ||
	    scap_screen_passes_over(lane, packet))
		return;
	scap_parking_release_before(lane, packet);
	scap_fifo_append(&lane->ready, packet);
}

/* Adds what is ready to a batch of count packets, and returns how many it then has. */
static int serve_ready(struct scap_lane *lane, struct scap_feed_packet **packets, int count,
		       int max)
{
	struct scap_held_packet *packet;

	while (count < max && (packet = scap_fifo_pop(&lane->ready))) {
		if (scap_parking_withholds(lane, packet))
			continue;
		scap_engine_note_taken(lane, packet);
		scap_plain_reconsider(packet);
		packet->cost_ns = 0;
		packets[count++] = &packet->view;
	}
	return count;
}

/* One at a time, since any of them may take long. */
static int take_deferred(struct scap_lane *lane, struct scap_feed_packet **packets, int max,
			 bool spare)
{
	struct scap_held_packet *packet;

	while (!lane->ready.first && (packet = scap_deferral_pop(lane, spare)))
		hand_over(lane, packet, true);
	return serve_ready(lane, packets, 0, max);
}

static int take_queued(struct scap_lane *lane, struct scap_feed_packet **packets, int max)
{
	struct scap_held_packet *packet, *last = NULL;
	int count = 0;

	while (count < max && (packet = next_to_serve(lane, last, count))) {
		hand_over(lane, packet, false);
		count = serve_ready(lane, packets, count, max);
		last = count ? (struct scap_held_packet *)packets[count - 1] : NULL;
	}
	return count;
}

static int take_spare(struct scap_lane *lane, struct scap_feed_packet **packets, int max)
{
	if (!lane->gathering.count)
		scap_parking_release_next(lane);
	return take_deferred(lane, packets, max, true);
}

/* Returns 0 also when more can be had at once, which *again then says. */
static int take_batch(struct scap_lane *lane, struct scap_feed_packet **packets, int max,
		      bool *again)
{
	uint64_t paged = lane->paging.packets, queued = lane->counters.queued;
	int count;

	lane->engine_clock.batch_expires_ns = UINT64_MAX;
	scap_paging_refill(lane);
	count = take_deferred(lane, packets, max, false);
	if (!count)
		count = take_queued(lane, packets, max);
	/* All that came back may have been dropped or deferred. */
	*again = !count && (lane->paging.packets != paged || lane->counters.queued != queued);
	/* Waiting for the disk is no spare time: each block would come back behind a slow one. */
	if (!count && !*again && !lane->paging.packets)
		count = take_spare(lane, packets, max);
	if (count)
		return count;
	*again |= lane->counters.queued != queued;
	scap_paging_prompt(lane);
	wake_intake_if_room(lane);
	return *again || lane->paging.packets || lane->deferral.packets ? 0 : lane->end;
}

int scap_lane_take(struct scap_lane *lane, struct scap_feed_packet **packets, int max,
		   unsigned int timeout_ms)
{
	bool may_sleep = timeout_ms > 0;

	for (;;) {
		bool again;
		int result;

		pthread_mutex_lock(&lane->lock);
		result = take_batch(lane, packets, max, &again);
		lane->worker_sleeps = !result && !again && (may_sleep || lane->bell >= 0);
		pthread_mutex_unlock(&lane->lock);
		if (!result && again)
			continue;
		if (result || !may_sleep || atomic_exchange(&lane->woken, false))
			return result;
		may_sleep = scap_semaphore_wait(&lane->work, timeout_ms);
	}
}

/* A flow that already has deferred packets got them after these were taken, so these go first. */
static bool may_be_put_back(const struct scap_held_packet *packet)
{
	return packet->flow && !packet->flow->away.packets[SCAP_AWAY_DEFERRED] &&
	       packet->flow->engine_view.serial == packet->serial;
}

int scap_lane_review(struct scap_lane *lane, struct scap_feed_packet **packets, int count)
{
	int kept = 0;

	if (lane->config.options->dry_run)
		return count;
	pthread_mutex_lock(&lane->lock);
	for (int i = 0; i < count; i++) {
		struct scap_held_packet *packet = (struct scap_held_packet *)packets[i];

		/* What is ready may be of the same flow, and would overtake it. */
		packet->reviewable = !lane->ready.first && may_be_put_back(packet);
	}
	for (int i = 0; i < count; i++) {
		struct scap_held_packet *packet = (struct scap_held_packet *)packets[i];
		struct scap_feed_flow *flow = packet->flow;

		if (packet->reviewable && scap_deferral_takes(lane, packet))
			flow->engine_view.taken_ns = flow->engine_view.inspected_ns;
		else
			packets[kept++] = packets[i];
	}
	pthread_mutex_unlock(&lane->lock);
	return kept;
}

bool scap_lane_may_idle(struct scap_lane *lane, uint64_t now_ns, uint64_t waiting_since_ns)
{
	uint64_t lead_ns = scap_engine_most_lead_ns(lane);
	bool safe;

	pthread_mutex_lock(&lane->lock);
	/*
	 * Whatever else waits, a recent packet will take the engine's clock nearly as far. But the
	 * flows of its batch have passed for remembered, and are not checked again.
	 */
	if (waiting_since_ns)
		safe = now_ns - SCAP_MIN(waiting_since_ns, now_ns) <= lead_ns &&
		       now_ns <= lane->engine_clock.batch_expires_ns;
	else
		safe = !lane->paging.packets && !lane->queue.reordering;
	if (safe)
		scap_engine_note_time(lane, now_ns);
	pthread_mutex_unlock(&lane->lock);
	return safe;
}

void scap_lane_wake(struct scap_lane *lane)
{
	if (!atomic_exchange(&lane->woken, true))
		sem_post(&lane->work);
}

static void take_back(struct scap_lane *lane, struct scap_held_packet *packet)
{
	scap_engine_note_inspected(lane, packet);
	if (packet->place == SCAP_PLACE_DEFERRED)
		scap_deferral_charge(lane, packet->cost_ns);
	if (lane->config.marks)
		scap_blame_charge(lane, packet);
	/* Only the watchdog measures CPU time. */
	if (packet->flow)
		scap_costliest_charge(&lane->costliest, &packet->flow->core,
				      lane->config.marks ? packet->cost_ns :
							   packet->view.frame.captured_len);
	scap_account_held(lane, packet, packet->form);
}

void scap_lane_release(struct scap_lane *lane, struct scap_feed_packet *const *packets, int count,
		       bool inspected)
{
	if (!count)
		return;
	pthread_mutex_lock(&lane->lock);
	for (int i = 0; i < count; i++) {
		struct scap_held_packet *packet = (struct scap_held_packet *)packets[i];

		if (inspected)
			take_back(lane, packet);
		else
			scap_park_or_shed(lane, packet, SCAP_REASON_STOPPED);
	}
	wake_intake_if_room(lane);
	pthread_mutex_unlock(&lane->lock);
}

/* For tunnels, fragments and portless protocols, the engine may mean another flow than ours. */
static struct scap_feed_flow *bypassable_flow(const struct scap_lane *lane,
					      const struct scap_held_packet *packet)
{
	struct scap_feed_flow *flow = packet->flow;

	if (!flow || lane->config.options->bypass == SCAP_BYPASS_NO || packet->segment.fragment)
		return NULL;
	if (scap_held_layout(lane, packet).flags & SCAP_PACKET_TUNNELLED)
		return NULL;
	return packet->segment.tcp || flow->core.key.protocol == SCAP_PROTO_UDP ? flow : NULL;
}

bool scap_lane_bypass(struct scap_lane *lane, const struct scap_feed_packet *packet,
		      struct scap_bypass *bypass)
{
	const struct scap_held_packet *held = (const struct scap_held_packet *)packet;
	struct scap_feed_flow *flow;

	pthread_mutex_lock(&lane->lock);
	flow = bypassable_flow(lane, held);
	/* First, so that the totals include the queued tail. */
	if (flow && bypass && !lane->config.options->dry_run) {
		*bypass = (struct scap_bypass){ .lane = lane,
						.flow = flow,
						.serial = held->serial,
						.side = held->segment.side };
		flow->bypass = bypass;
	}
	if (flow) {
		scap_disposition_bypass(lane, flow, held->serial);
		scap_offload_add(lane, flow);
	}
	pthread_mutex_unlock(&lane->lock);
	return flow && !lane->config.options->dry_run;
}

bool scap_bypass_covers(const struct scap_feed_packet *cause, const struct scap_feed_packet *packet)
{
	const struct scap_held_packet *first = (const struct scap_held_packet *)cause;
	const struct scap_held_packet *held = (const struct scap_held_packet *)packet;

	return held->flow == first->flow && held->serial == first->serial &&
	       !scap_reason_spares(SCAP_REASON_BYPASS, &held->segment);
}

static bool still_holds(const struct scap_bypass *bypass)
{
	return bypass->flow->core.key.ip_version && bypass->flow->serial == bypass->serial &&
	       bypass->flow->disposition.state == SCAP_DISPOSITION_BYPASSED;
}

struct scap_bypass_totals scap_bypass_totals(const struct scap_bypass *bypass)
{
	struct scap_bypass_totals totals;

	pthread_mutex_lock(&bypass->lane->lock);
	totals = bypass->totals;
	pthread_mutex_unlock(&bypass->lane->lock);
	return totals;
}

void scap_bypass_release(const struct scap_bypass *bypass)
{
	pthread_mutex_lock(&bypass->lane->lock);
	if (bypass->flow->bypass == bypass)
		bypass->flow->bypass = NULL;
	pthread_mutex_unlock(&bypass->lane->lock);
}

void scap_bypass_end(const struct scap_bypass *bypass)
{
	scap_bypass_release(bypass);
	pthread_mutex_lock(&bypass->lane->lock);
	if (still_holds(bypass))
		scap_disposition_end_bypass(bypass->lane, bypass->flow);
	pthread_mutex_unlock(&bypass->lane->lock);
}
