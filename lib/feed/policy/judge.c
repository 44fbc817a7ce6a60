/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/feed/policy/judge.h"

#include "lib/feed/policy/screen_scan.h"

/* An engine spends about as long on a new flow as on this many bytes. */
#define BYTES_PER_FLOW 1024

/* The shares are of about this part of the memory, which is what waits once heads shorten. */
#define MEMORY_PER_SHARED_BYTE 2
#define MOST_SHARED_BYTES (1U << 30)

static bool needs_message(const struct scap_screen *screen, const struct scap_feed_flow *flow)
{
	return screen->scan->scanner &&
	       scap_scanner_needs(screen->scan->scanner,
				  flow->cold->screening.message[flow->core.client].kind);
}

static bool is_cut_unscanned(const struct scap_feed_flow *flow, int side)
{
	enum scap_reason reason = flow->cold->disposition.cut_reason[side];

	return scap_reason_is_load(reason) && reason != SCAP_REASON_SCANNED;
}

/* Forged numbers can put a segment at any offset, so the bytes must really have been sent too. */
static int64_t sent_by(const struct scap_half *half)
{
	return SCAP_MIN(half->next, (int64_t)half->bytes);
}

static bool has_scanned_tail(const struct scap_screen *screen, const struct scap_feed_flow *flow)
{
	const struct scap_half *half = flow->core.half;

	return scap_screen_ends_head(flow, SCAP_MAX(sent_by(&half[0]), sent_by(&half[1]))) &&
	       !is_cut_unscanned(flow, 0) && !is_cut_unscanned(flow, 1) &&
	       scap_scan_has_literals(screen->scan) &&
	       (flow->cold->disposition.state == SCAP_DISPOSITION_CUT ||
		!scap_scan_is_short_of_time(screen->scan));
}

static enum scap_hit hit_of(const struct scap_feed_flow *flow)
{
	return flow->cold->rescues ? SCAP_HIT_RARE : flow->cold->screening.interest;
}

static struct scap_claim claim_of(const struct scap_screen *screen,
				  const struct scap_feed_flow *flow)
{
	return (struct scap_claim){
		.hit = hit_of(flow),
		.message_is_needed = needs_message(screen, flow),
		.has_scanned_tail = has_scanned_tail(screen, flow),
		.is_fragile = flow->cold->screening.is_fragile,
		.has_datagrams = flow->core.key.protocol != SCAP_PROTO_TCP,
		.chance = scap_flow_chance(flow),
	};
}

/* It grows with whatever speaks for a flow that has gone on since it was judged. */
static uint8_t standing_of(const struct scap_feed_flow *flow, const struct scap_claim *claim)
{
	return (uint8_t)(1 + claim->hit + claim->message_is_needed + claim->has_scanned_tail +
			 claim->is_fragile + !scap_flow_is_unanswered(flow));
}

/* Takes the pressure on the flow's level. */
static enum scap_depth depth_for(const struct scap_screen *screen, struct scap_groups groups,
				 const struct scap_claim *claim, uint32_t pressure)
{
	uint32_t least = scap_squeeze_least_pressure(screen->queued_work, screen->served_work);

	return scap_squeeze_depth(
		scap_shares_weigh(&screen->shares, groups, pressure, pressure ? least : 0), claim);
}

static struct scap_groups groups_of(const struct scap_screen *screen,
				    const struct scap_feed_flow *flow, enum scap_hit hit)
{
	return scap_groups_of(&screen->store->secret, flow, hit == SCAP_HIT_RARE);
}

/* Returns how much the flow can have now, or nothing if it is not to go on. */
static enum scap_depth depth_now(struct scap_screen *screen, struct scap_feed_flow *flow)
{
	struct scap_screening *screening = &flow->cold->screening;
	uint32_t pressure = scap_pressure_on_heads(screen->pressure, flow->level);
	bool is_first = !screening->standing;
	struct scap_claim claim;
	enum scap_depth depth;

	if (!pressure && !screening->shortened) {
		scap_scan_time_note_depth(&screen->scan->time, SCAP_DEPTH_ALL,
					  screen->store->now_ms);
		return SCAP_DEPTH_ALL;
	}
	if (is_first) {
		enum scap_hit hit = scap_screen_hit_of_hosts(screen, flow);

		screening->interest = SCAP_MAX(screening->interest, hit);
		for (int side = 0; side < 2 && hit == SCAP_HIT_RARE; side++)
			flow->cold->tail_scan.rescued_to[side] = SCAP_MAX(
				flow->cold->tail_scan.rescued_to[side], flow->cold->head.size);
	}
	claim = claim_of(screen, flow);
	/* A dip in the pressure is no reason to go on after a gap, but its end is. */
	if (screening->shortened && standing_of(flow, &claim) <= screening->standing &&
	    (pressure || (flow->core.state == SCAP_FLOW_CLOSED && screen->store->backlogged)))
		return SCAP_DEPTH_NONE;
	screening->standing = SCAP_MAX(screening->standing, standing_of(flow, &claim));
	depth = depth_for(screen, groups_of(screen, flow, claim.hit), &claim, pressure);
	if (is_first && claim.hit != SCAP_HIT_RARE && !claim.has_scanned_tail)
		scap_scan_time_note_depth(&screen->scan->time, depth, screen->store->now_ms);
	return depth;
}

/*
 * Returns true if the packet is within the flow's depth. A head that is begun stays as deep as it
 * was, but what follows it could go on for hours.
 */
static bool is_within_depth(struct scap_screen *screen, struct scap_feed_flow *flow,
			    const struct scap_held_packet *packet)
{
	struct scap_screening *screening = &flow->cold->screening;
	enum scap_depth depth;

	if (packet->depth <= screening->depth && !screening->shortened)
		return true;
	screening->is_fragile |= scap_screen_is_partial(screen, flow, packet);
	depth = depth_now(screen, flow);
	if (depth > screening->depth) {
		screening->depth = SCAP_MIN(depth, SCAP_DEPTH_WHOLE);
		screening->shortened &= depth < packet->depth;
	}
	return packet->depth <= SCAP_MAX(depth, screening->depth);
}

/* An engine inspects payload only once that is acknowledged. */
static bool is_awaited(const struct scap_screening *screening, const struct scap_segment *segment)
{
	int sender = !segment->side;

	return screening->unacked >> sender & 1 && segment->tcp_flags & SCAP_TCP_ACK &&
	       (int32_t)((uint32_t)segment->acked - screening->kept_end[sender]) >= 0;
}

/* Without it the engine would take a cut file for complete. In an open connection it is parked. */
static bool ends_side(const struct scap_feed_flow *flow, const struct scap_segment *segment)
{
	return segment->tcp && flow->core.state == SCAP_FLOW_CLOSED &&
	       segment->offset + segment->len >= flow->core.half[segment->side].next;
}

/* A parser follows a cut connection only if it gets each request and the start of each answer. */
static bool leads_to_hits(const struct scap_screen *screen, const struct scap_feed_flow *flow,
			  const struct scap_segment *segment)
{
	return (segment->side == flow->core.client ||
		scap_screen_ends_head(flow, segment->offset + segment->len)) &&
	       has_scanned_tail(screen, flow);
}

static bool is_wanted(struct scap_screen *screen, struct scap_feed_flow *flow,
		      const struct scap_held_packet *packet)
{
	const struct scap_screening *screening = &flow->cold->screening;
	const struct scap_segment *segment = &packet->segment;
	bool is_within = is_within_depth(screen, flow, packet);

	if (screening->depth < SCAP_DEPTH_FIRST_MESSAGE)
		return is_within;
	if (segment->tcp_flags & SCAP_TCP_CONTROL)
		return true;
	if (segment->len)
		return is_within || scap_segment_is_rescued(flow, segment) ||
		       ends_side(flow, segment) || leads_to_hits(screen, flow, segment);
	return !screening->shortened || segment->anchor || is_awaited(screening, segment);
}

static void note_kept(struct scap_screening *screening, const struct scap_segment *segment)
{
	if (is_awaited(screening, segment))
		screening->unacked &= ~(1 << !segment->side);
	if (segment->len) {
		screening->kept_end[segment->side] = (uint32_t)(segment->offset + segment->len);
		screening->unacked |= 1 << segment->side;
	}
}

static bool keeps_tracked(struct scap_screen *screen, struct scap_feed_flow *flow,
			  struct scap_held_packet *packet)
{
	struct scap_screening *screening = &flow->cold->screening;

	if (!packet->depth)
		packet->depth = scap_screen_depth_of(flow, &packet->segment);
	if (is_wanted(screen, flow, packet)) {
		note_kept(screening, &packet->segment);
		/* A hit has a use for all that is parked before it. */
		screening->shortened &= !scap_segment_is_rescued(flow, &packet->segment);
		return true;
	}
	if (!screening->counted && screening->depth)
		screen->store->counters.flows_shortened++;
	else if (!screening->counted)
		screen->store->counters.flows_passed_over++;
	screening->shortened = screening->counted = true;
	return false;
}

/* A flood can leave more flows waiting than there are cold records. */
static bool keeps_untracked(struct scap_screen *screen, const struct scap_feed_flow *flow,
			    struct scap_held_packet *packet)
{
	struct scap_claim claim = { .hit = scap_screen_note_untracked(screen, flow, packet),
				    .has_datagrams = !packet->segment.tcp,
				    .chance = scap_flow_chance(flow) };
	enum scap_hit of_hosts;
	enum scap_depth depth;

	if (!packet->depth)
		return true;
	claim.is_fragile = scap_screen_is_partial(screen, flow, packet);
	packet->scanned &= claim.hit != SCAP_HIT_RARE;
	of_hosts = scap_screen_hit_of_hosts(screen, flow);
	claim.hit = SCAP_MAX(claim.hit, of_hosts);
	depth = depth_for(screen, groups_of(screen, flow, claim.hit), &claim,
			  scap_pressure_on_heads(screen->pressure, flow->level));
	screen->store->counters.flows_passed_over +=
		!depth && packet->depth == SCAP_DEPTH_FIRST_PACKET;
	screen->store->counters.flows_shortened += depth && packet->depth > depth;
	return packet->depth <= depth;
}

static void charge(struct scap_screen *screen, const struct scap_feed_flow *flow,
		   const struct scap_held_packet *packet)
{
	size_t window = scap_store_capacity(screen->store) / MEMORY_PER_SHARED_BYTE;

	scap_shares_add(&screen->shares,
			groups_of(screen, flow, flow->cold ? hit_of(flow) : SCAP_HIT_NONE),
			scap_screen_work_of(packet) +
				(packet->depth == SCAP_DEPTH_FIRST_PACKET) * BYTES_PER_FLOW,
			(uint32_t)SCAP_MIN(window, MOST_SHARED_BYTES));
}

/* What has been refused is shed when its turn comes, and what is deferred must not be overtaken. */
static bool is_exempt(const struct scap_held_packet *packet)
{
	const struct scap_cold *cold = packet->flow->cold;

	return !cold || !cold->head.size || cold->head.never_cut || packet->tail ||
	       packet->segment.fragment || scap_held_is_purged(packet) ||
	       cold->spilled.packets[SCAP_SPILLED_DEFERRED];
}

static bool is_vouched_for(const struct scap_screen *screen, const struct scap_held_packet *packet)
{
	if (!packet->segment.len)
		return scap_scan_has_literals(screen->scan);
	return packet->scanned &&
	       !(packet->flow && scap_segment_is_rescued(packet->flow, &packet->segment));
}

enum scap_reason scap_judge(struct scap_screen *screen, struct scap_held_packet *packet)
{
	struct scap_feed_flow *flow = scap_store_pinned_by(screen->store, packet);

	if (!flow)
		return SCAP_REASON_ORIGINAL;
	/* Nothing is known any more of the tuple's earlier connections. */
	if (flow->serial != packet->serial ||
	    (packet->flow ? is_exempt(packet) || keeps_tracked(screen, flow, packet) :
			    keeps_untracked(screen, flow, packet))) {
		charge(screen, flow, packet);
		return SCAP_REASON_ORIGINAL;
	}
	return is_vouched_for(screen, packet) ? SCAP_REASON_SCANNED : SCAP_REASON_OVERLOAD;
}

enum scap_depth scap_judge_least_depth(const struct scap_screen *screen)
{
	const struct scap_claim none = { 0 };
	uint32_t most = 0;

	for (int level = 0; level < SCAP_LEVELS; level++) {
		uint32_t pressure = scap_pressure_on_heads(screen->pressure, level);

		most = SCAP_MAX(most, pressure);
	}
	return depth_for(screen, scap_shares_heaviest(&screen->shares), &none, most);
}
