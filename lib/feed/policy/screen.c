/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/feed/policy/screen.h"

#include "lib/feed/policy/seam.h"

/* A sweep visits many queued heads, so the next waits until they have grown, or for this long. */
#define MEMORY_PER_SWEEP 24
#define SWEEP_AGAIN_MS 250
#define MOST_VISITS 131072

/* Returns true if heads are scanned, since there may come to be no time for them all. */
static bool is_screening(const struct scap_screen *screen, int level)
{
	/* While a spool has room, heads wait instead. */
	return screen->store->backlogged && scap_scan_has_literals(screen->scan) &&
	       !screen->store->options->dry_run &&
	       (!screen->paging->disk.works ||
		screen->pressure->level[level].cutoff != SCAP_NO_CUTOFF) &&
	       !scap_pressure_affords(screen->pressure, level, SCAP_WORTH_NO_SCREENING);
}

static bool may_be_screened(const struct scap_feed_flow *flow)
{
	return flow->cold->disposition.state == SCAP_DISPOSITION_SCREENED ||
	       (flow->cold->disposition.state == SCAP_DISPOSITION_OPEN &&
		flow->cold->engine_view.serial != flow->serial);
}

/* What a scan cannot vouch for counts as a hit. So does a tail, whose hits will need the head. */
static enum scap_hit interest_in(struct scap_screen *screen, struct scap_admission *admission)
{
	const struct scap_segment *segment = &admission->segment;
	const struct scap_feed_flow *flow = admission->flow;
	const struct scap_seam *seam = &flow->cold->screened[segment->side];

	if (segment->fragment || flow->cold->head.never_cut || !may_be_screened(flow) ||
	    scap_flow_is_half_connection(flow))
		return SCAP_HIT_RARE;
	if (!segment->len)
		return SCAP_HIT_NONE;
	if (admission->tail || segment->offset != seam->end || !is_screening(screen, flow->level) ||
	    admission->layout.end_at > admission->frame->captured_len ||
	    scap_admission_is_corrupt(admission) ||
	    scap_flow_is_partial(flow, &screen->store->decoder, admission->frame) ||
	    !scap_scan_pay_for_head(screen->scan, segment->len))
		return SCAP_HIT_RARE;
	return scap_scan_payload(screen->scan, admission, seam);
}

void scap_screen_note(struct scap_screen *screen, struct scap_admission *admission)
{
	struct scap_feed_flow *flow = admission->flow;
	const struct scap_segment *segment = &admission->segment;
	enum scap_hit hit;

	if (flow->cold->interest == SCAP_HIT_RARE)
		return;
	hit = interest_in(screen, admission);
	flow->cold->interest = SCAP_MAX(flow->cold->interest, hit);
	if (hit != SCAP_HIT_RARE && segment->len)
		scap_seam_add(&flow->cold->screened[segment->side], segment->offset,
			      admission->frame->data + admission->layout.payload_at, segment->len);
}

static bool is_spared(const struct scap_held_packet *packet)
{
	const struct scap_feed_flow *flow = scap_held_flow(packet);

	return !flow || flow->cold->interest == SCAP_HIT_RARE || !may_be_screened(flow);
}

typedef bool affords_fn(const struct scap_pressure *pressure, int level, enum scap_worth worth);

static bool is_screened_out(const struct scap_screen *screen, const struct scap_held_packet *packet,
			    affords_fn *affords)
{
	const struct scap_feed_flow *flow = packet->flow;

	if (is_spared(packet))
		return false;
	/* Only payload ends the state, so that a literal which began before it is still whole. */
	if (flow->cold->disposition.state == SCAP_DISPOSITION_SCREENED)
		return flow->cold->interest == flow->cold->screened_at &&
		       (packet->segment.len || !scap_pressure_has_lifted(screen->pressure));
	return is_screening(screen, flow->level) &&
	       !affords(screen->pressure, flow->level,
			flow->cold->interest == SCAP_HIT_NONE ? SCAP_WORTH_NO_HIT :
								SCAP_WORTH_A_COMMON_HIT);
}

static void screen_out(struct scap_screen *screen, struct scap_held_packet *packet)
{
	struct scap_feed_flow *flow = packet->flow;

	screen->store->counters.flows_passed_over +=
		flow->cold->disposition.state != SCAP_DISPOSITION_SCREENED;
	flow->cold->screened_at = flow->cold->interest;
	scap_disposition_screen(flow);
	scap_park_or_shed(screen->parking, packet, SCAP_REASON_SCANNED);
}

bool scap_screen_sheds(struct scap_screen *screen, struct scap_held_packet *packet)
{
	struct scap_feed_flow *flow = scap_held_flow(packet);

	if (is_screened_out(screen, packet, scap_pressure_affords)) {
		screen_out(screen, packet);
		return true;
	}
	if (flow && flow->cold->interest != flow->cold->screened_at)
		scap_disposition_unscreen(flow);
	return false;
}

static bool sweep_is_due(const struct scap_screen *screen, int level)
{
	size_t growth = scap_store_capacity(screen->store) / MEMORY_PER_SWEEP;

	return screen->queue->level[level].heads.first &&
	       (screen->store->bytes[level][SCAP_PLACE_HEADS] >=
			screen->level[level].swept_to + growth ||
		screen->store->now_ms - screen->level[level].swept_ms >= SWEEP_AGAIN_MS) &&
	       !scap_pressure_has_room_for(screen->pressure, level, SCAP_WORTH_NO_SWEEP) &&
	       is_screening(screen, level);
}

/*
 * For memory alone, since a flow that is judged early has less look-ahead. The backlog only
 * shrinks on the way, so a flow whose first packet has stayed keeps the rest.
 */
void scap_screen_sweep(struct scap_screen *screen, int level)
{
	struct scap_queue_level *queued = &screen->queue->level[level];
	struct scap_held_packet *kept = queued->last_spared, *packet;

	if (!sweep_is_due(screen, level))
		return;
	scap_gather_seal(screen->gathering);
	for (int visits = 0; visits < MOST_VISITS; visits++) {
		packet = kept ? kept->next : queued->heads.first;
		if (!packet ||
		    scap_pressure_has_room_for(screen->pressure, level, SCAP_WORTH_NO_HIT))
			break;
		if (is_screened_out(screen, packet, scap_pressure_has_room_for) &&
		    !packet->flow->cold->spilled.packets[SCAP_SPILLED_DEFERRED]) {
			screen_out(screen, scap_queue_take_head(screen->queue, level, kept));
			continue;
		}
		if (kept == queued->last_spared && is_spared(packet))
			queued->last_spared = packet;
		kept = packet;
	}
	screen->level[level].swept_to = screen->store->bytes[level][SCAP_PLACE_HEADS];
	screen->level[level].swept_ms = screen->store->now_ms;
}
