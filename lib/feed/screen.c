/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * When heads alone are too much, some flows must go, and the rules' literals choose which. Heads
 * are scanned as they arrive and judged as they are served, so the queue itself is the look-ahead:
 * a hit anywhere in what waits saves the flow from its first packet on.
 */
#include <string.h>

#include "lib/feed/lane.h"

/* A sweep visits many queued heads, so the next waits until they have grown, or for this long. */
#define MEMORY_PER_SWEEP 24
#define SWEEP_AGAIN_MS 250
#define MOST_VISITS 131072

static void keep_seam(struct scap_screening *screening, int side, const uint8_t *payload,
		      uint32_t len)
{
	uint32_t fresh = SCAP_MIN(len, SCAP_TRIAGE_SEAM);
	uint8_t *seam = screening->seam[side];

	memmove(seam, seam + fresh, SCAP_TRIAGE_SEAM - fresh);
	memcpy(seam + SCAP_TRIAGE_SEAM - fresh, payload + len - fresh, fresh);
	screening->end[side] += len;
}

static bool may_be_screened(const struct scap_feed_flow *flow)
{
	return flow->disposition.state == SCAP_DISPOSITION_SCREENED ||
	       (flow->disposition.state == SCAP_DISPOSITION_OPEN &&
		flow->presence.serial != flow->serial);
}

static uint32_t seam_len(const struct scap_trial *trial)
{
	int64_t end = trial->flow->screening.end[trial->segment.side];

	return trial->segment.tcp ? (uint32_t)SCAP_MIN(end, SCAP_TRIAGE_SEAM) : 0;
}

static const uint8_t *seam_of(const struct scap_trial *trial)
{
	return trial->flow->screening.seam[trial->segment.side] + SCAP_TRIAGE_SEAM -
	       seam_len(trial);
}

static bool follows_on(const struct scap_trial *trial)
{
	return trial->segment.offset == trial->flow->screening.end[trial->segment.side];
}

/* What a scan cannot vouch for counts as a hit. So does a tail, whose hits will need the head. */
static enum scap_hit interest_in(struct scap_lane *lane, const struct scap_trial *trial)
{
	const struct scap_segment *segment = &trial->segment;
	const struct scap_feed_flow *flow = trial->flow;

	if (segment->fragment || flow->head.never_cut || !may_be_screened(flow) ||
	    scap_flow_is_half_connection(flow) ||
	    (segment->tcp &&
	     (lane->config.options->verbatim || !scap_introduction_is_sure(&trial->layout))))
		return SCAP_HIT_RARE;
	if (!segment->len)
		return SCAP_HIT_NONE;
	if (trial->tail || !follows_on(trial) || !scap_shed_screens(lane, flow->level) ||
	    trial->layout.end_at > trial->frame->captured_len || scap_trial_is_corrupt(trial) ||
	    scap_flow_is_partial(flow, &lane->config.decoder, trial->frame) ||
	    !scap_rescue_pay_for_head(lane, segment->len))
		return SCAP_HIT_RARE;
	return scap_rescue_scan(lane, trial, seam_of(trial), seam_len(trial));
}

/* A literal that ends in this payload may have begun in what was screened out. */
static void add_seam(struct scap_trial *trial)
{
	const struct scap_segment *segment = &trial->segment;
	const int64_t *screened_to = trial->flow->presence.taken.end;
	/* The other side's payload would then come first, and acknowledge the seam unseen. */
	bool other_waits = trial->flow->screening.end[!segment->side] > screened_to[!segment->side];

	if (follows_on(trial) && segment->offset == screened_to[segment->side] && !other_waits &&
	    !segment->fragment && trial->layout.end_at + SCAP_TRIAGE_SEAM <= UINT16_MAX &&
	    trial->layout.end_at <= trial->frame->captured_len &&
	    !scap_trial_begins_message(trial)) {
		trial->context_len = seam_len(trial);
		trial->takes_up = true;
		memcpy(trial->context, seam_of(trial), trial->context_len);
	}
}

void scap_screen_note(struct scap_lane *lane, struct scap_trial *trial)
{
	struct scap_feed_flow *flow = trial->flow;
	const struct scap_segment *segment = &trial->segment;
	enum scap_hit hit;

	if (flow->interest == SCAP_HIT_RARE)
		return;
	hit = interest_in(lane, trial);
	if (hit > flow->interest && segment->tcp && segment->len &&
	    flow->disposition.state == SCAP_DISPOSITION_SCREENED)
		add_seam(trial);
	flow->interest = SCAP_MAX(flow->interest, hit);
	if (hit != SCAP_HIT_RARE)
		keep_seam(&flow->screening, segment->side,
			  trial->frame->data + trial->layout.payload_at, segment->len);
}

typedef bool affords_fn(const struct scap_lane *lane, int level, enum scap_worth worth);

static bool is_passed_over(const struct scap_lane *lane, const struct scap_held_packet *packet,
			   affords_fn *affords)
{
	const struct scap_feed_flow *flow = scap_held_flow(packet);

	if (!flow || flow->interest == SCAP_HIT_RARE || !may_be_screened(flow))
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

	lane->counters.flows_passed_over += flow->presence.serial != flow->serial;
	flow->screening.passed_at = flow->interest;
	scap_disposition_screen(flow);
	scap_late_note_screened(packet);
	scap_account_abandoned(lane, packet, SCAP_REASON_SCANNED);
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
	struct scap_held_packet *kept = NULL, *packet;

	if (!sweep_is_due(lane, level))
		return;
	scap_gather_seal(lane);
	for (int visits = 0; visits < MOST_VISITS; visits++) {
		packet = kept ? kept->next : lane->queue.level[level].heads.first;
		if (!packet || scap_shed_has_room_for(lane, level, SCAP_WORTH_NO_HIT))
			break;
		if (is_passed_over(lane, packet, scap_shed_has_room_for) &&
		    !packet->flow->away.packets[SCAP_AWAY_DEFERRED])
			pass_over(lane, scap_queue_take_head(&lane->queue, level, kept));
		else
			kept = packet;
	}
	lane->level[level].swept_to = lane->level[level].bytes[SCAP_PLACE_HEADS];
	lane->level[level].swept_ms = lane->now_ms;
}
