/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * When heads alone are too much, some flows must go, and the rules' literals choose which. Heads
 * are scanned as they arrive and judged as they are served, so the queue itself is the look-ahead:
 * a hit anywhere in what waits saves the flow from its first packet on.
 */
#include "lib/feed/policy/seam.h"
#include "lib/feed/shard/shard.h"

/* A sweep visits many queued heads, so the next waits until they have grown, or for this long. */
#define MEMORY_PER_SWEEP 24
#define SWEEP_AGAIN_MS 250
#define MOST_VISITS 131072

static bool may_be_screened(const struct scap_feed_flow *flow)
{
	return flow->disposition.state == SCAP_DISPOSITION_SCREENED ||
	       (flow->disposition.state == SCAP_DISPOSITION_OPEN &&
		flow->engine_view.serial != flow->serial);
}

/* What a scan cannot vouch for counts as a hit. So does a tail, whose hits will need the head. */
static enum scap_hit interest_in(struct scap_lane *lane, const struct scap_trial *trial)
{
	const struct scap_segment *segment = &trial->segment;
	const struct scap_feed_flow *flow = trial->flow;
	const struct scap_seam *seam = &flow->screening.seam[segment->side];

	if (segment->fragment || flow->head.never_cut || !may_be_screened(flow) ||
	    scap_flow_is_half_connection(flow))
		return SCAP_HIT_RARE;
	if (!segment->len)
		return SCAP_HIT_NONE;
	if (trial->tail || segment->offset != seam->end || !scap_shed_screens(lane, flow->level) ||
	    trial->layout.end_at > trial->frame->captured_len || scap_trial_is_corrupt(trial) ||
	    scap_flow_is_partial(flow, &lane->config.decoder, trial->frame) ||
	    !scap_rescue_pay_for_head(lane, segment->len))
		return SCAP_HIT_RARE;
	return scap_rescue_scan(lane, trial, seam);
}

void scap_screen_note(struct scap_lane *lane, struct scap_trial *trial)
{
	struct scap_feed_flow *flow = trial->flow;
	const struct scap_segment *segment = &trial->segment;
	enum scap_hit hit;

	if (flow->interest == SCAP_HIT_RARE)
		return;
	hit = interest_in(lane, trial);
	flow->interest = SCAP_MAX(flow->interest, hit);
	if (hit != SCAP_HIT_RARE && segment->len)
		scap_seam_add(&flow->screening.seam[segment->side], segment->offset,
			      trial->frame->data + trial->layout.payload_at, segment->len);
}

static bool is_spared(const struct scap_held_packet *packet)
{
	const struct scap_feed_flow *flow = scap_held_flow(packet);

	return !flow || flow->interest == SCAP_HIT_RARE || !may_be_screened(flow);
}

typedef bool affords_fn(const struct scap_lane *lane, int level, enum scap_worth worth);

static bool is_passed_over(const struct scap_lane *lane, const struct scap_held_packet *packet,
			   affords_fn *affords)
{
	const struct scap_feed_flow *flow = packet->flow;

	if (is_spared(packet))
		return false;
	/* Only payload ends the state, so that a literal which began before it is still whole. */
	if (flow->disposition.state == SCAP_DISPOSITION_SCREENED)
		return flow->interest == flow->screening.passed_at &&
		       (packet->segment.len || !scap_shed_has_lifted(lane));
	return scap_shed_screens(lane, flow->level) &&
	       !affords(lane, flow->level,
			flow->interest == SCAP_HIT_NONE ? SCAP_WORTH_NO_HIT :
							  SCAP_WORTH_A_COMMON_HIT);
}

static void pass_over(struct scap_lane *lane, struct scap_held_packet *packet)
{
	struct scap_feed_flow *flow = packet->flow;

	lane->counters.flows_passed_over += flow->disposition.state != SCAP_DISPOSITION_SCREENED;
	flow->screening.passed_at = flow->interest;
	scap_disposition_screen(flow);
	scap_park_or_shed(lane, packet, SCAP_REASON_SCANNED);
}

bool scap_screen_passes_over(struct scap_lane *lane, struct scap_held_packet *packet)
{
	struct scap_feed_flow *flow = scap_held_flow(packet);

	if (is_passed_over(lane, packet, scap_shed_affords)) {
		pass_over(lane, packet);
		return true;
	}
	if (flow && flow->interest != flow->screening.passed_at)
		scap_disposition_unscreen(flow);
	return false;
}

static bool sweep_is_due(const struct scap_lane *lane, int level)
{
	size_t growth = scap_arena_capacity(&lane->packets.arena) / MEMORY_PER_SWEEP;

	return lane->queue.level[level].heads.first &&
	       (lane->level[level].bytes[SCAP_PLACE_HEADS] >=
			lane->level[level].swept_to + growth ||
		lane->now_ms - lane->level[level].swept_ms >= SWEEP_AGAIN_MS) &&
	       !scap_shed_has_room_for(lane, level, SCAP_WORTH_NO_SWEEP) &&
	       scap_shed_screens(lane, level);
}

/*
 * For memory alone, since a flow that is judged early has less look-ahead. The backlog only
 * shrinks on the way, so a flow whose first packet has stayed keeps the rest.
 */
void scap_screen_sweep(struct scap_lane *lane, int level)
{
	struct scap_queue_level *queued = &lane->queue.level[level];
	struct scap_held_packet *kept = queued->last_spared, *packet;

	if (!sweep_is_due(lane, level))
		return;
	scap_gather_seal(lane);
	for (int visits = 0; visits < MOST_VISITS; visits++) {
		packet = kept ? kept->next : queued->heads.first;
		if (!packet || scap_shed_has_room_for(lane, level, SCAP_WORTH_NO_HIT))
			break;
		if (is_passed_over(lane, packet, scap_shed_has_room_for) &&
		    !packet->flow->away.packets[SCAP_AWAY_DEFERRED]) {
			pass_over(lane, scap_queue_take_head(&lane->queue, level, kept));
			continue;
		}
		if (kept == queued->last_spared && is_spared(packet))
			queued->last_spared = packet;
		kept = packet;
	}
	lane->level[level].swept_to = lane->level[level].bytes[SCAP_PLACE_HEADS];
	lane->level[level].swept_ms = lane->now_ms;
}
