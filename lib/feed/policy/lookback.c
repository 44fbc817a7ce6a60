/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/feed/policy/lookback.h"

#include <stdlib.h>

#include "lib/feed/store/account.h"
#include "lib/feed/tcp/anchor.h"

/* Enough for a literal in segments of one byte, each with its ACK. */
#define MOST_PACKETS (2 * (SCAP_TRIAGE_SEAM + 1))

#define MEMORY_PER_LOOKBACK_BYTE 16
#define NO_DEPTH (-1)
#define LONGEST_WAIT_NS SCAP_NS_PER_S

static const struct scap_progress *progress_of(const struct scap_feed_flow *flow,
					       const struct scap_lookback *lookback)
{
	return lookback->kept ? &flow->cold->admitted : scap_flow_frontier(flow);
}

/* Is for a segment that is not in the lookback, or no longer. */
static bool spares(struct scap_feed_flow *flow, const struct scap_lookback *lookback,
		   const struct scap_segment *segment)
{
	return scap_disposition_spares(flow, progress_of(flow, lookback), segment,
				       !lookback->payload_bytes);
}

static void pass_on(struct scap_lookbacks *lookbacks, struct scap_feed_flow *flow,
		    struct scap_lookback *lookback, struct scap_held_packet *packet)
{
	packet->scanned |= packet->reason == SCAP_REASON_SCANNED;
	packet->reason = SCAP_REASON_ORIGINAL;
	packet->tail = false;
	packet->since_ms = lookbacks->store->now_ms;
	if (!lookback->kept) {
		scap_place(lookbacks->placement, packet, NULL);
		return;
	}
	scap_progress_advance(&flow->cold->admitted, &packet->segment);
	scap_fifo_append(lookback->kept, packet);
}

static void shed(struct scap_lookbacks *lookbacks, struct scap_feed_flow *flow,
		 const struct scap_lookback *lookback, struct scap_held_packet *packet)
{
	scap_account_held(lookbacks->store, packet, packet->reason);
	flow->cold->drops += !lookback->kept;
}

static void settle_ack(struct scap_lookbacks *lookbacks, struct scap_feed_flow *flow,
		       struct scap_lookback *lookback, bool is_needed)
{
	struct scap_held_packet *ack = lookback->ack;

	lookback->ack = NULL;
	if (ack && is_needed)
		pass_on(lookbacks, flow, lookback, ack);
	else if (ack)
		shed(lookbacks, flow, lookback, ack);
}

static struct scap_held_packet *pop(struct scap_lookback *lookback)
{
	struct scap_held_packet *packet = scap_fifo_pop(&lookback->packets);

	lookback->count--;
	lookback->payload_bytes -= packet->segment.len;
	return packet;
}

static void decide_first(struct scap_lookbacks *lookbacks, struct scap_feed_flow *flow,
			 struct scap_lookback *lookback)
{
	struct scap_held_packet *packet = pop(lookback);
	const struct scap_segment *segment = &packet->segment;

	if (spares(flow, lookback, segment)) {
		/* The last ACK has no place later, and only a newer one makes up for it. */
		settle_ack(lookbacks, flow, lookback,
			   segment->leaps ||
				   (lookback->ack && lookback->ack->segment.side != segment->side));
		pass_on(lookbacks, flow, lookback, packet);
	} else if (segment->len) {
		shed(lookbacks, flow, lookback, packet);
	} else {
		settle_ack(lookbacks, flow, lookback, false);
		lookback->ack = packet;
	}
}

static void unlist(struct scap_lookbacks *lookbacks, struct scap_feed_flow *flow,
		   struct scap_lookback *lookback)
{
	if (lookback->listed)
		TAILQ_REMOVE(&lookbacks->flows, flow, cold->lookback.link);
	lookback->listed = false;
}

static void list(struct scap_lookbacks *lookbacks, struct scap_feed_flow *flow, uint64_t now_ns)
{
	TAILQ_INSERT_TAIL(&lookbacks->flows, flow, cold->lookback.link);
	flow->cold->lookback.listed = true;
	flow->cold->lookback.listed_ns = now_ns;
}

void scap_lookback_release(struct scap_lookbacks *lookbacks, struct scap_feed_flow *flow,
			   struct scap_lookback *lookback)
{
	settle_ack(lookbacks, flow, lookback, true);
	while (lookback->count) {
		struct scap_held_packet *packet = pop(lookback);

		/* It passes in any case, and may show the gap. */
		spares(flow, lookback, &packet->segment);
		pass_on(lookbacks, flow, lookback, packet);
	}
	unlist(lookbacks, flow, lookback);
}

/* Decides the packets that have more than so much payload behind them, and bare ACKs at once. */
static void trim(struct scap_lookbacks *lookbacks, struct scap_feed_flow *flow,
		 struct scap_lookback *lookback, int64_t depth)
{
	const struct scap_held_packet *first;

	while ((first = lookback->packets.first) &&
	       (!first->segment.len || lookback->count > MOST_PACKETS ||
		(int64_t)(lookback->payload_bytes - first->segment.len) > depth))
		decide_first(lookbacks, flow, lookback);
}

/* Returns how much payload may come before a packet is decided. */
static int64_t depth_for(const struct scap_admission *admission)
{
	const struct scap_segment *segment = &admission->segment;

	if (admission->scanned || !segment->len)
		return SCAP_BYTES_BEFORE_HIT;
	/* Another flow may be this one's other direction, and would overtake it. */
	if (scap_is_unpaired(admission->flow))
		return NO_DEPTH;
	/* If the first segment that a cut takes is the side's last, nothing could show the gap. */
	return admission->flow->cold->disposition.gap[segment->side] == SCAP_GAP_UNOPENED ?
		       0 :
		       NO_DEPTH;
}

bool scap_lookback_wants(struct scap_lookbacks *lookbacks, const struct scap_admission *admission,
			 struct scap_lookback *lookback)
{
	struct scap_feed_flow *flow = admission->flow;

	if (!admission->segment.tcp)
		return false;
	if (admission->segment.len && !admission->scanned)
		trim(lookbacks, flow, lookback, NO_DEPTH);
	/* This only saves the copy of a segment that would be shed as soon as it was added. */
	return depth_for(admission) != NO_DEPTH || admission->segment.anchor ||
	       flow->cold->disposition.gap[admission->segment.side] != SCAP_GAP_SHOWN ||
	       scap_progress_is_far_behind(progress_of(flow, lookback), &admission->segment) ||
	       scap_progress_awaits(progress_of(flow, lookback), &flow->cold->disposition.cut,
				    &admission->segment);
}

static void keep_to_memory(struct scap_lookbacks *lookbacks)
{
	size_t most = scap_store_capacity(lookbacks->store) / MEMORY_PER_LOOKBACK_BYTE;
	struct scap_feed_flow *flow;

	while (scap_store_bytes_in(lookbacks->store, SCAP_PLACE_LOOKBACK) > most &&
	       (flow = TAILQ_FIRST(&lookbacks->flows))) {
		trim(lookbacks, flow, &flow->cold->lookback, NO_DEPTH);
		settle_ack(lookbacks, flow, &flow->cold->lookback, false);
		unlist(lookbacks, flow, &flow->cold->lookback);
	}
}

void scap_lookback_add(struct scap_lookbacks *lookbacks, const struct scap_admission *admission,
		       struct scap_lookback *lookback, struct scap_held_packet *packet,
		       enum scap_reason reason)
{
	struct scap_feed_flow *flow = admission->flow;
	int64_t depth = depth_for(admission);
	uint64_t time_ns = packet->view.frame.time_ns;

	packet->reason = reason;
	scap_store_move(lookbacks->store, packet, SCAP_PLACE_LOOKBACK);
	scap_fifo_append(&lookback->packets, packet);
	lookback->count++;
	lookback->payload_bytes += packet->segment.len;
	trim(lookbacks, flow, lookback, depth);
	if (lookback->kept)
		return;
	if (!lookback->listed)
		list(lookbacks, flow, time_ns);
	keep_to_memory(lookbacks);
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
static bool divides(const struct scap_lookbacks *lookbacks, const struct scap_admission *hit,
		    int64_t from, const struct scap_held_packet *packet)
{
	const struct scap_segment *ack = &packet->segment;
	int64_t window;

	if (ack->len || ack->side == hit->segment.side || ack->acked <= from || !packet->reason)
		return false;
	window = (int64_t)scap_held_layout(lookbacks->store, packet).window
		 << scap_anchor_window_shift(hit->flow, ack->side);
	return hit->segment.offset + hit->segment.len - from <= window / 2;
}

/* The first ACK after a gap has an engine inspect what it has, which may be half of the literal. */
static void join_to_hit(struct scap_lookbacks *lookbacks, const struct scap_admission *hit,
			struct scap_lookback *lookback, int64_t from)
{
	struct scap_held_packet *kept = NULL, *packet;

	while ((packet = kept ? kept->next : lookback->packets.first)) {
		if (!divides(lookbacks, hit, from, packet)) {
			kept = packet;
			continue;
		}
		lookback->count--;
		packet->segment.anchor = false;
		shed(lookbacks, hit->flow, lookback,
		     scap_fifo_take_after(&lookback->packets, kept));
	}
}

bool scap_lookback_makes_way(struct scap_lookbacks *lookbacks,
			     const struct scap_admission *admission, struct scap_lookback *lookback,
			     struct scap_held_packet *packet)
{
	struct scap_segment *segment = &packet->segment;
	const struct scap_held_packet *context =
		segment->len ? first_payload_of(lookback, segment->side) : NULL;

	/* A bare ACK waits its turn, or one after each segment would bring a whole tail through. */
	if (lookback->count && !segment->len && !segment->fragment &&
	    !(segment->tcp_flags & SCAP_TCP_CONTROL)) {
		segment->anchor = true;
		scap_lookback_add(lookbacks, admission, lookback, packet, SCAP_REASON_ORIGINAL);
		return false;
	}
	/* Only a hit has a use for more of its side than a literal can span. */
	if (context)
		join_to_hit(lookbacks, admission, lookback, context->segment.offset);
	else
		trim(lookbacks, admission->flow, lookback, SCAP_TRIAGE_SEAM);
	scap_lookback_release(lookbacks, admission->flow, lookback);
	return true;
}

/* A clock that has stepped back must not keep packets waiting. */
static bool is_long_ago(uint64_t then_ns, uint64_t now_ns)
{
	return (uint64_t)llabs((long long)(now_ns - then_ns)) >= LONGEST_WAIT_NS;
}

/* They are delivered, since a literal may yet go on from there, and a pause makes them cheap. */
void scap_lookback_expire(struct scap_lookbacks *lookbacks, uint64_t now_ns)
{
	struct scap_feed_flow *flow;

	while ((flow = TAILQ_FIRST(&lookbacks->flows)) &&
	       is_long_ago(flow->cold->lookback.listed_ns, now_ns)) {
		struct scap_lookback *lookback = &flow->cold->lookback;
		const struct scap_held_packet *oldest = lookback->ack ?: lookback->packets.first;

		unlist(lookbacks, flow, lookback);
		if (oldest && is_long_ago(oldest->view.frame.time_ns, now_ns))
			scap_lookback_release(lookbacks, flow, lookback);
		else if (oldest)
			list(lookbacks, flow, now_ns);
	}
}

void scap_lookback_release_all(struct scap_lookbacks *lookbacks)
{
	struct scap_feed_flow *flow;

	while ((flow = TAILQ_FIRST(&lookbacks->flows)))
		scap_lookback_release(lookbacks, flow, &flow->cold->lookback);
}
