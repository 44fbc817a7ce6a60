/* SPDX-License-Identifier: GPL-2.0-only */
/* The engine's way into a lane: taking packets, giving them back, and verdicts. */
#include "lib/base/system.h"
#include "lib/feed/lane.h"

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

/* Only deliver=streams lets heads wait for their batch while the engine has none to work on. */
static void seal_if_out_of_heads(struct scap_lane *lane)
{
	const struct scap_held_packet *next;

	if (!lane->gathering.count || lane->config.options->deliver == SCAP_DELIVER_STREAMS)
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

static int take_ready(struct scap_lane *lane, struct scap_feed_packet **packets, int max)
{
	struct scap_held_packet *packet, *last = NULL;
	int count = 0;

	while (count < max && (packet = next_to_serve(lane, last, count))) {
		enum scap_reason reason = scap_held_doom(packet);

		if (reason && !lane->config.options->dry_run) {
			scap_account_held(lane, packet, reason);
			continue;
		}
		scap_plain_reconsider(packet);
		packets[count++] = &packet->view;
		last = packet;
	}
	if (!count)
		wake_intake_if_room(lane);
	return count ? count : lane->end;
}

int scap_lane_take(struct scap_lane *lane, struct scap_feed_packet **packets, int max,
		   unsigned int timeout_ms)
{
	bool may_sleep = timeout_ms > 0;

	for (;;) {
		int result;

		pthread_mutex_lock(&lane->lock);
		result = take_ready(lane, packets, max);
		lane->worker_sleeps = !result && may_sleep;
		pthread_mutex_unlock(&lane->lock);
		if (result || !may_sleep || atomic_exchange(&lane->woken, false))
			return result;
		may_sleep = scap_semaphore_wait(&lane->work, timeout_ms);
	}
}

void scap_lane_wake(struct scap_lane *lane)
{
	if (!atomic_exchange(&lane->woken, true))
		sem_post(&lane->work);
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
			scap_account_held(lane, packet, packet->form);
		else
			scap_account_abandoned(lane, packet, SCAP_REASON_STOPPED);
	}
	wake_intake_if_room(lane);
	pthread_mutex_unlock(&lane->lock);
}

/* For tunnels, fragments and portless protocols, the engine may mean another flow than ours. */
static struct scap_feed_flow *bypassable_flow(const struct scap_lane *lane,
					      const struct scap_held_packet *packet)
{
	struct scap_feed_flow *flow = packet->flow;

	if (!flow || lane->config.options->bypass == SCAP_BYPASS_NO || packet->segment.fragment ||
	    flow->core.key.tunnel_depth)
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
	if (flow) {
		scap_cut_doom(lane, held, SCAP_REASON_BYPASS);
		scap_offload_add(lane, flow);
	}
	pthread_mutex_unlock(&lane->lock);
	*bypass = (struct scap_bypass){ lane, flow, held->serial, held->segment.side };
	return flow && !lane->config.options->dry_run;
}

bool scap_bypass_covers(const struct scap_bypass *bypass, const struct scap_feed_packet *packet)
{
	const struct scap_held_packet *held = (const struct scap_held_packet *)packet;

	return held->flow == bypass->flow && held->serial == bypass->serial &&
	       !scap_reason_spares(SCAP_REASON_BYPASS, &held->segment);
}

static bool still_holds(const struct scap_bypass *bypass)
{
	return bypass->flow->core.key.ip_version && bypass->flow->serial == bypass->serial &&
	       bypass->flow->withheld == SCAP_REASON_BYPASS;
}

bool scap_bypass_totals(const struct scap_bypass *bypass, struct scap_bypass_totals *totals)
{
	bool holds;

	*totals = (struct scap_bypass_totals){ 0 };
	pthread_mutex_lock(&bypass->lane->lock);
	holds = still_holds(bypass);
	for (int i = 0; holds && bypass->flow->skips && i < 2; i++) {
		const struct scap_skip *skip =
			&bypass->flow->skips->by[bypass->side ^ i]
						[SCAP_REASON_BYPASS - SCAP_FIRST_FLOW_REASON];

		totals->packets[i] = skip->packets;
		totals->bytes[i] = skip->bytes;
	}
	pthread_mutex_unlock(&bypass->lane->lock);
	return holds;
}

void scap_bypass_end(const struct scap_bypass *bypass)
{
	pthread_mutex_lock(&bypass->lane->lock);
	if (still_holds(bypass)) {
		scap_cut_withhold(bypass->lane, bypass->flow, SCAP_REASON_ORIGINAL);
		bypass->flow->doomed_reason = SCAP_REASON_ORIGINAL;
	}
	pthread_mutex_unlock(&bypass->lane->lock);
}
