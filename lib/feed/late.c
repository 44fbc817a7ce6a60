/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Late must still mean inspected, but engines forget a flow by the clock. One that lets its
 * adapter hold a flow is asked to, while the flow has packets waiting. For one that does not,
 * the feed follows the engine's clock, and introduces again a flow that it may have forgotten.
 */
#include "core/checksum.h"
#include "lib/feed/lane.h"

#define HOLD_FROM_MS 250
#define HOLD_AGAIN_MS 2000
#define RECORDS_PER_LOCK 512

#define HANDSHAKE_STEPS 3

/* For an engine that does not say. It is Suricata's shortest TCP timeout outside an emergency. */
#define ASSUMED_TIMEOUT_NS (60 * SCAP_NS_PER_S)

static uint64_t timeout_ns(const struct scap_lane *lane)
{
	return lane->config.live ? lane->config.options->engine_timeout_ms * SCAP_NS_PER_MS : 0;
}

uint64_t scap_late_most_lead_ns(const struct scap_lane *lane)
{
	return timeout_ns(lane) ? timeout_ns(lane) / 3 : UINT64_MAX;
}

bool scap_late_is_fragile(const struct scap_lane *lane, const struct scap_held_packet *packet)
{
	return timeout_ns(lane) &&
	       lane->late.newest_ns > packet->view.frame.time_ns + timeout_ns(lane) / 2;
}

/* An era ends when the clock leaps back. Within one, the engine has seen nothing past clock_ns. */
void scap_late_note_clock(struct scap_lane *lane, uint64_t time_ns)
{
	struct scap_lateness *late = &lane->late;

	if (time_ns + timeout_ns(lane) / 2 < late->clock_ns) {
		late->era++;
		late->clock_ns = time_ns;
	}
	late->clock_ns = SCAP_MAX(late->clock_ns, time_ns);
	late->newest_ns = SCAP_MAX(late->newest_ns, time_ns);
}

/*
 * Returns the engine's time past which this packet comes too late for its flow, or UINT64_MAX.
 * A flow that was that long idle on the wire is forgotten under stock capture too.
 */
static uint64_t expiry_ns(const struct scap_lane *lane, const struct scap_presence *presence,
			  uint64_t time_ns)
{
	uint64_t deadline_ns = presence->taken.last_ns + timeout_ns(lane);

	if (!timeout_ns(lane) || !presence->taken.last_ns || time_ns > deadline_ns)
		return UINT64_MAX;
	return deadline_ns + SCAP_NS_PER_S / 2;
}

static void check_expiry(struct scap_lane *lane, struct scap_presence *presence, uint64_t time_ns)
{
	struct scap_lateness *late = &lane->late;
	uint64_t expires_ns = expiry_ns(lane, presence, time_ns);

	if ((presence->era == late->era ? late->clock_ns : late->newest_ns) > expires_ns)
		presence->forgotten = true;
	else
		late->batch_expires_ns = SCAP_MIN(late->batch_expires_ns, expires_ns);
}

/* A flow that is busy on the wire looks idle to the engine for as long as it is shed. */
static bool is_starved(const struct scap_lane *lane, const struct scap_held_packet *packet)
{
	uint64_t last_ns = packet->flow->presence.taken.last_ns;

	return last_ns && packet->flow->disposition.shed_ns > last_ns &&
	       packet->view.frame.time_ns > last_ns + (timeout_ns(lane) ?: ASSUMED_TIMEOUT_NS) &&
	       !lane->config.options->verbatim && !lane->config.options->dry_run;
}

/* The sender must not get to say where its connection stands, so junk is no model. */
static bool is_believable(const struct scap_held_packet *packet, const struct scap_packet *layout)
{
	int64_t ahead =
		packet->segment.offset - packet->flow->presence.taken.end[packet->segment.side];

	return ahead >= -SCAP_SURE_WINDOW && ahead <= SCAP_SURE_WINDOW &&
	       !scap_checksum_is_corrupt(&packet->view.frame, layout);
}

/* Returns false if the flow cannot be introduced with this packet. */
static bool introduce(struct scap_lane *lane, struct scap_held_packet *packet,
		      const struct scap_packet *layout)
{
	const struct scap_segment *segment = &packet->segment;
	struct scap_presence *presence = &packet->flow->presence;
	const int64_t *end = presence->taken.end;

	/* Crafted outer headers can let the reset through alone, so no session is put at stake. */
	if (!presence->forgotten && !scap_introduction_is_sure(layout))
		return false;
	if (!is_believable(packet, layout) ||
	    !scap_introduction_build(&lane->late.introduction, &packet->view, layout,
				     lane->config.decoder.link, segment->side == presence->client,
				     layout->seq - (uint32_t)(segment->offset - end[segment->side]),
				     layout->ack -
					     (uint32_t)(segment->acked - end[!segment->side])))
		return false;
	packet->plain = SCAP_NOT_PLAIN;
	lane->late.introduced = &packet->view;
	presence->forgotten = presence->starved = presence->fin[0] = presence->fin[1] = false;
	presence->handshake = HANDSHAKE_STEPS;
	presence->introductions++;
	lane->counters.reintroduced++;
	return true;
}

/* The engine has dealt with a forgotten flow's last data, so its ACKs can come as they are. */
static bool calls_for_session(const struct scap_presence *presence,
			      const struct scap_segment *segment)
{
	return presence->opened &&
	       (segment->len || (segment->resyncs && !(segment->tcp_flags & SCAP_TCP_FIN))) &&
	       (segment->tcp_flags & (SCAP_TCP_SYN | SCAP_TCP_RST | SCAP_TCP_ACK)) == SCAP_TCP_ACK;
}

/* The receiver's ACK carries a side over data that the capture has lost. */
static void extend(struct scap_reach *reach, const struct scap_held_packet *packet)
{
	const struct scap_segment *segment = &packet->segment;
	int64_t *own = &reach->end[segment->side], *other = &reach->end[!segment->side];

	reach->last_ns = packet->view.frame.time_ns;
	if (segment->resumes)
		*own = segment->offset;
	if (segment->len && segment->offset <= *own + SCAP_SURE_WINDOW)
		*own = SCAP_MAX(*own, segment->offset + segment->len);
	if (segment->tcp_flags & SCAP_TCP_ACK && segment->acked > *other + SCAP_SURE_WINDOW &&
	    segment->acked <= packet->flow->core.half[!segment->side].next)
		*other = segment->acked;
}

static struct scap_presence *presence_for(const struct scap_held_packet *packet)
{
	const struct scap_segment *segment = &packet->segment;
	struct scap_presence *presence = &packet->flow->presence;

	if (presence->serial != packet->serial)
		*presence = (struct scap_presence){ .serial = packet->serial,
						    .introductions = presence->introductions };
	if (segment->tcp_flags & SCAP_TCP_SYN && !presence->opened) {
		presence->opened = true;
		presence->client = segment->side ^ (segment->tcp_flags & SCAP_TCP_ACK ? 1 : 0);
	}
	return presence;
}

static void follow_handshake(struct scap_presence *presence, const struct scap_segment *segment)
{
	static const uint8_t steps[HANDSHAKE_STEPS] = { SCAP_TCP_SYN, SCAP_TCP_SYN | SCAP_TCP_ACK,
							SCAP_TCP_ACK };
	uint8_t step = presence->handshake;

	if (step < HANDSHAKE_STEPS &&
	    (segment->tcp_flags & (SCAP_TCP_SYN | SCAP_TCP_ACK)) == steps[step] &&
	    (segment->side == presence->client) == (step != 1))
		presence->handshake++;
}

/* Closes up what has been shed of a side, unless the engine has had nothing to join it to. */
static void resync_side(struct scap_presence *presence, int side, int64_t offset)
{
	int64_t *end = &presence->taken.end[side];

	if (offset == *end || offset == *end + presence->fin[side])
		return;
	if (presence->taken.last_ns) {
		presence->bridge.shift[side] += (uint32_t)(offset - presence->fin[side] - *end);
		presence->bridge.start[side] = offset - presence->fin[side];
		presence->bridge.in_use = true;
	}
	*end = offset - presence->fin[side];
}

static void resync(const struct scap_held_packet *packet)
{
	const struct scap_segment *segment = &packet->segment;
	const struct scap_flow *wire = &packet->flow->core;
	struct scap_presence *presence = &packet->flow->presence;

	resync_side(presence, segment->side, segment->offset);
	if (segment->tcp_flags & SCAP_TCP_ACK)
		resync_side(presence, !segment->side, segment->acked);
	presence->inspected = presence->taken;
	/* The engine is owed a handshake only if there has been one. */
	if (presence->handshake < HANDSHAKE_STEPS &&
	    wire->half[0].flags & wire->half[1].flags & SCAP_HALF_SYN) {
		presence->forgotten = presence->opened = true;
		presence->client = wire->client;
	}
}

/* A screened flow's introduction must not begin after this payload, or after its seam. */
static void make_way_for(struct scap_presence *presence, const struct scap_segment *segment)
{
	int64_t *end = &presence->taken.end[segment->side];

	*end = SCAP_MIN(*end, SCAP_MAX(segment->offset, 0));
	presence->inspected = presence->taken;
}

void scap_late_note_screened(const struct scap_held_packet *packet)
{
	struct scap_presence *presence = presence_for(packet);

	presence->forgotten = true;
	extend(&presence->taken, packet);
	presence->inspected = presence->taken;
}

/*
 * For payload that finds the engine without a session, and is no model for one. It is delivered
 * all the same, for the rules that need none. Under load junk is not, lest the engine take it up.
 */
static bool passes_without_session(struct scap_lane *lane, const struct scap_held_packet *packet,
				   const struct scap_packet *layout)
{
	if (!scap_shed_has_lifted(lane) && !is_believable(packet, layout))
		return false;
	if (packet->segment.len)
		scap_account_segment(lane, packet->flow, &packet->segment, SCAP_REASON_EXPIRED,
				     false);
	return true;
}

bool scap_late_prepare(struct scap_lane *lane, struct scap_held_packet *packet)
{
	const struct scap_segment *segment = &packet->segment;
	uint64_t time_ns = packet->view.frame.time_ns;
	struct scap_presence *presence;
	struct scap_packet layout;
	bool renumbers;

	if (!packet->flow) {
		scap_late_note_clock(lane, time_ns);
		return true;
	}
	presence = presence_for(packet);
	/* The engine may be getting the other half, whose numbers cannot be changed to fit. */
	renumbers = !scap_flow_is_half_connection(packet->flow);
	check_expiry(lane, presence, time_ns);
	presence->starved |= is_starved(lane, packet);
	follow_handshake(presence, segment);
	if (renumbers && segment->resyncs && !lane->config.options->verbatim)
		resync(packet);
	if (presence->forgotten && !presence->handshake && segment->tcp && segment->len)
		make_way_for(presence, segment);
	if (renumbers)
		scap_bridge_cross(lane, packet);
	if (presence->forgotten && calls_for_session(presence, segment)) {
		layout = scap_held_layout(lane, packet);
		if (!introduce(lane, packet, &layout) &&
		    !passes_without_session(lane, packet, &layout))
			return false;
	} else if (renumbers && ((segment->resumes == SCAP_RESUMES_AFRESH && presence->opened) ||
				 (presence->starved && calls_for_session(presence, segment)))) {
		layout = scap_held_layout(lane, packet);
		introduce(lane, packet, &layout);
	}
	presence->fin[segment->side] |= segment->tcp_flags & SCAP_TCP_FIN;
	scap_late_note_clock(lane, time_ns);
	extend(&presence->taken, packet);
	presence->era = lane->late.era;
	presence->held = false;
	return true;
}

void scap_late_note_inspected(const struct scap_held_packet *packet)
{
	if (!packet->flow || packet->flow->presence.serial != packet->serial)
		return;
	extend(&packet->flow->presence.inspected, packet);
	if (packet->handle)
		packet->flow->presence.handle = packet->handle;
}

struct errand {
	struct scap_feed_flow *flow;
	uint32_t serial;
	uint64_t handle;
};

static int find_errands(struct scap_lane *lane, uint32_t first, uint32_t now_ms,
			struct errand *errands)
{
	uint32_t last = SCAP_MIN(first + RECORDS_PER_LOCK - 1, lane->flows.ever_used);
	int count = 0;

	for (uint32_t number = first; number <= last; number++) {
		struct scap_feed_flow *flow =
			(struct scap_feed_flow *)scap_flow_table_at(&lane->flows, number);
		struct scap_presence *presence = &flow->presence;

		if (!flow->core.pins || !presence->handle ||
		    (presence->held && now_ms - presence->held_ms < HOLD_AGAIN_MS))
			continue;
		presence->held = true;
		presence->held_ms = now_ms;
		errands[count++] = (struct errand){ flow, presence->serial, presence->handle };
	}
	return count;
}

static void note_result(const struct errand *errand, enum scap_hold result)
{
	struct scap_presence *presence = &errand->flow->presence;

	/* If a packet has been served meanwhile, the answer is about the past. */
	if (presence->serial != errand->serial || presence->handle != errand->handle ||
	    !presence->held)
		return;
	presence->held = result == SCAP_HOLD_DONE;
	if (result == SCAP_HOLD_GONE) {
		presence->forgotten = true;
		presence->handle = 0;
	}
}

static bool is_behind(const struct scap_lane *lane, uint32_t now_ms)
{
	const struct scap_held_packet *oldest = lane->queue.arrivals.first;

	return lane->backlogged || lane->deferral.packets || lane->gathering.count ||
	       (oldest && (int32_t)(now_ms - oldest->since_ms) >= HOLD_FROM_MS);
}

void scap_lane_hold_flows(struct scap_lane *lane, scap_hold_fn *hold, uint32_t now_ms)
{
	struct errand errands[RECORDS_PER_LOCK];
	enum scap_hold results[RECORDS_PER_LOCK];

	pthread_mutex_lock(&lane->lock);
	for (uint32_t first = 1; first <= lane->flows.ever_used && is_behind(lane, now_ms);
	     first += RECORDS_PER_LOCK) {
		int count = find_errands(lane, first, now_ms, errands);

		pthread_mutex_unlock(&lane->lock);
		for (int i = 0; i < count; i++)
			results[i] = hold(errands[i].handle, 2 * HOLD_AGAIN_MS / 1000);
		pthread_mutex_lock(&lane->lock);
		for (int i = 0; i < count; i++)
			note_result(&errands[i], results[i]);
	}
	pthread_mutex_unlock(&lane->lock);
}
