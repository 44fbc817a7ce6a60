/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Delays the shedding of a cut connection's packets by a little, since what comes next may call
 * for them. A hit needs the packets before it, any packet needs the last window, and a close
 * needs the last segment, to show that something is missing. They count as queued meanwhile.
 */
#include <stdlib.h>

#include "lib/feed/shard/shard.h"

/* Enough for a literal in segments of one byte, each with its ACK. */
#define MOST_PACKETS (2 * (SCAP_TRIAGE_SEAM + 1))

#define MEMORY_PER_LOOKBACK_BYTE 16
#define NO_DEPTH (-1)
#define LONGEST_WAIT_NS SCAP_NS_PER_S

static const struct scap_progress *progress_of(const struct scap_feed_flow *flow,
					       const struct scap_lookback *lookback)
{
	return lookback->kept ? &flow->admitted : scap_flow_frontier(flow);
}

/* Is for a segment that is not in the lookback, or no longer. */
static bool spares(struct scap_feed_flow *flow, const struct scap_lookback *lookback,
		   const struct scap_segment *segment)
{
	return scap_disposition_spares(flow, progress_of(flow, lookback), segment,
				       !lookback->payload_bytes);
}

static void pass_on(struct scap_lane *lane, struct scap_feed_flow *flow,
		    struct scap_lookback *lookback, struct scap_held_packet *packet)
{
	packet->form = SCAP_REASON_ORIGINAL;
	packet->tail = false;
	packet->since_ms = lane->now_ms;
	if (!lookback->kept) {
		scap_place(lane, packet, NULL);
		return;
	}
	scap_progress_advance(&flow->admitted, &packet->segment);
	scap_fifo_append(lookback->kept, packet);
}

static void shed(struct scap_lane *lane, struct scap_feed_flow *flow,
		 const struct scap_lookback *lookback, struct scap_held_packet *packet)
{
	scap_account_held(lane, packet, packet->form);
	flow->drops += !lookback->kept;
}

static void settle_ack(struct scap_lane *lane, struct scap_feed_flow *flow,
		       struct scap_lookback *lookback, bool is_needed)
{
	struct scap_held_packet *ack = lookback->ack;

	lookback->ack = NULL;
	if (ack && is_needed)
		pass_on(lane, flow, lookback, ack);
	else if (ack)
		shed(lane, flow, lookback, ack);
}

static struct scap_held_packet *pop(struct scap_lookback *lookback)
{
	struct scap_held_packet *packet = scap_fifo_pop(&lookback->packets);

	lookback->count--;
	lookback->payload_bytes -= packet->segment.len;
	return packet;
}

static void decide_first(struct scap_lane *lane, struct scap_feed_flow *flow,
			 struct scap_lookback *lookback)
{
	struct scap_held_packet *packet = pop(lookback);
	const struct scap_segment *segment = &packet->segment;

	if (spares(flow, lookback, segment)) {
		/* The last ACK has no place later, and only a newer one makes up for it. */
		settle_ack(lane, flow, lookback,
			   segment->leaps ||
				   (lookback->ack && lookback->ack->segment.side != segment->side));
		pass_on(lane, flow, lookback, packet);
	} else if (segment->len) {
		shed(lane, flow, lookback, packet);
	} else {
		settle_ack(lane, flow, lookback, false);
		lookback->ack = packet;
	}
}

static void unlist(struct scap_lane *lane, struct scap_feed_flow *flow,
		   struct scap_lookback *lookback)
{
	if (lookback->listed)
		TAILQ_REMOVE(&lane->lookbacks, flow, lookback.link);
	lookback->listed = false;
}

static void list(struct scap_lane *lane, struct scap_feed_flow *flow, uint64_t now_ns)
{
	TAILQ_INSERT_TAIL(&lane->lookbacks, flow, lookback.link);
	flow->lookback.listed = true;
	flow->lookback.listed_ns = now_ns;
}

void scap_lookback_release(struct scap_lane *lane, struct scap_feed_flow *flow,
			   struct scap_lookback *lookback)
{
	settle_ack(lane, flow, lookback, true);
	while (lookback->count) {
		struct scap_held_packet *packet = pop(lookback);

		/* It passes in any case, and may show the gap. */
		spares(flow, lookback, &packet->segment);
		pass_on(lane, flow, lookback, packet);
	}
	unlist(lane, flow, lookback);
}

/* Decides the packets that have more than so much payload behind them, and bare ACKs at once. */
static void trim(struct scap_lane *lane, struct scap_feed_flow *flow,
		 struct scap_lookback *lookback, int64_t depth)
{
	const struct scap_held_packet *first;

	while ((first = lookback->packets.first) &&
	       (!first->segment.len || lookback->count > MOST_PACKETS ||
		(int64_t)(lookback->payload_bytes - first->segment.len) > depth))
		decide_first(lane, flow, lookback);
}

/* Returns how much payload may come before a packet is decided. */
static int64_t depth_for(const struct scap_trial *trial)
{
	const struct scap_segment *segment = &trial->segment;

	if (trial->sifted || !segment->len)
		return SCAP_BYTES_BEFORE_HIT;
	/* Another flow may be this one's other direction, and would overtake it. */
	if (scap_is_unpaired(trial->flow))
		return NO_DEPTH;
	/* If the first segment that a cut takes is the side's last, nothing could show the gap. */
	return trial->flow->disposition.gap[segment->side] == SCAP_GAP_UNOPENED ? 0 : NO_DEPTH;
}

bool scap_lookback_wants(struct scap_lane *lane, const struct scap_trial *trial,
			 struct scap_lookback *lookback)
{
	struct scap_feed_flow *flow = trial->flow;

	if (!trial->segment.tcp)
		return false;
	if (trial->segment.len && !trial->sifted)
		trim(lane, flow, lookback, NO_DEPTH);
	/* This only saves the copy of a segment that would be shed as soon as it was added. */
	return depth_for(trial) != NO_DEPTH || trial->segment.anchor ||
	       flow->disposition.gap[trial->segment.side] != SCAP_GAP_SHOWN ||
	       scap_progress_is_far_behind(progress_of(flow, lookback), &trial->segment) ||
	       scap_progress_awaits(progress_of(flow, lookback), &flow->disposition.cut,
				    &trial->segment);
}

static void keep_to_memory(struct scap_lane *lane)
{
	size_t most = scap_arena_capacity(&lane->packets.arena) / MEMORY_PER_LOOKBACK_BYTE;
	struct scap_feed_flow *flow;

	while (scap_lane_bytes_in(lane, SCAP_PLACE_LOOKBACK) > most &&
	       (flow = TAILQ_FIRST(&lane->lookbacks))) {
		trim(lane, flow, &flow->lookback, NO_DEPTH);
		settle_ack(lane, flow, &flow->lookback, false);
		unlist(lane, flow, &flow->lookback);
	}
}

void scap_lookback_add(struct scap_lane *lane, const struct scap_trial *trial,
		       struct scap_lookback *lookback, struct scap_held_packet *packet,
		       enum scap_reason reason)
{
	struct scap_feed_flow *flow = trial->flow;
	int64_t depth = depth_for(trial);
	uint64_t time_ns = packet->view.frame.time_ns;

	packet->form = reason;
	scap_lane_move(lane, packet, SCAP_PLACE_LOOKBACK);
	scap_fifo_append(&lookback->packets, packet);
	lookback->count++;
	lookback->payload_bytes += packet->segment.len;
	trim(lane, flow, lookback, depth);
	if (lookback->kept)
		return;
	if (!lookback->listed)
		list(lane, flow, time_ns);
	keep_to_memory(lane);
}

static const struct scap_held_packet *first_payload_of(const struct scap_lookback *lookback,
						       int side)
{
	const struct scap_held_packet *packet = lookback->packets.first;

	while (packet && !(packet->segment.len && packet->segment.side == side))
		packet = packet->next;
	return packet;
}

/* Returns true for a bare ACK of payload from there on, whose window the hit does not need. */
static bool divides(const struct scap_lane *lane, const struct scap_trial *hit, int64_t from,
		    const struct scap_held_packet *packet)
{
	const struct scap_segment *ack = &packet->segment;
	int64_t window;

	if (ack->len || ack->side == hit->segment.side || ack->acked <= from || !packet->form)
		return false;
	window = (int64_t)scap_held_layout(lane, packet).window
		 << scap_anchor_window_shift(hit->flow, ack->side);
	return hit->segment.offset + hit->segment.len - from <= window / 2;
}

/* The first ACK after a gap has an engine inspect what it has, which may be half of the literal. */
static void join_to_hit(struct scap_lane *lane, const struct scap_trial *hit,
			struct scap_lookback *lookback, int64_t from)
{
	struct scap_held_packet *kept = NULL, *packet;

	while ((packet = kept ? kept->next : lookback->packets.first)) {
		if (!divides(lane, hit, from, packet)) {
			kept = packet;
			continue;
		}
		lookback->count--;
		packet->segment.anchor = false;
		shed(lane, hit->flow, lookback, scap_fifo_take_after(&lookback->packets, kept));
	}
}

bool scap_lookback_makes_way(struct scap_lane *lane, const struct scap_trial *trial,
			     struct scap_lookback *lookback, struct scap_held_packet *packet)
{
	struct scap_segment *segment = &packet->segment;
	const struct scap_held_packet *context =
		segment->len ? first_payload_of(lookback, segment->side) : NULL;

	/* A bare ACK waits its turn, or one after each segment would bring a whole tail through. */
	if (lookback->count && !segment->len && !segment->fragment &&
	    !(segment->tcp_flags & SCAP_TCP_CONTROL)) {
		segment->anchor = true;
		scap_lookback_add(lane, trial, lookback, packet, SCAP_REASON_ORIGINAL);
		return false;
	}
	/* Only a hit has a use for more of its side than a literal can span. */
	if (context)
		join_to_hit(lane, trial, lookback, context->segment.offset);
	else
		trim(lane, trial->flow, lookback, SCAP_TRIAGE_SEAM);
	scap_lookback_release(lane, trial->flow, lookback);
	return true;
}

/* A clock that has stepped back must not keep packets waiting. */
static bool is_long_ago(uint64_t then_ns, uint64_t now_ns)
{
	return (uint64_t)llabs((long long)(now_ns - then_ns)) >= LONGEST_WAIT_NS;
}

/* They are delivered, since a literal may yet go on from there, and a pause makes them cheap. */
void scap_lookback_expire(struct scap_lane *lane, uint64_t now_ns)
{
	struct scap_feed_flow *flow;

	while ((flow = TAILQ_FIRST(&lane->lookbacks)) &&
	       is_long_ago(flow->lookback.listed_ns, now_ns)) {
		struct scap_lookback *lookback = &flow->lookback;
		const struct scap_held_packet *oldest = lookback->ack ?: lookback->packets.first;

		unlist(lane, flow, lookback);
		if (oldest && is_long_ago(oldest->view.frame.time_ns, now_ns))
			scap_lookback_release(lane, flow, lookback);
		else if (oldest)
			list(lane, flow, now_ns);
	}
}

void scap_lookback_release_all(struct scap_lane *lane)
{
	struct scap_feed_flow *flow;

	while ((flow = TAILQ_FIRST(&lane->lookbacks)))
		scap_lookback_release(lane, flow, &flow->lookback);
}
