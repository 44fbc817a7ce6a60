/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Books what each packet has cost the engine, and decides who is to wait for it. The cost goes to
 * the flow, whichever side's packet set it off, and from there only to a client that has shown
 * its address to be its own.
 */
#include "lib/feed/lane.h"

/* Cheap bytes buy a flow no more than this much cover. */
#define REMEMBERED_WEIGHT (256 * 1024)

#define COSTLY_FROM_LOWS 4
#define LOOK_AGAIN_MS 1000

/* Deferred packets that have waited this long are a backlog too. */
#define CONTENDED_MS 200

/* The shared table hears of a flow's effort in lumps. */
#define REPORT_COST_NS 100000
#define REPORT_WEIGHT 16384

enum { SAW_NOTHING, SAW_SYN, SAW_ANSWER, SAW_HANDSHAKE };

/* Stricter than the tracker, which takes whatever it is given: each step must follow the last. */
void scap_blame_note_handshake(struct scap_watch *watch, const struct scap_packet *packet)
{
	uint8_t flags = packet->tcp_flags & (SCAP_TCP_CONTROL | SCAP_TCP_ACK);
	bool from_opener = packet->side == watch->opener;

	if (watch->handshake == SAW_NOTHING && flags == SCAP_TCP_SYN) {
		watch->opener = packet->side;
		watch->handshake = SAW_SYN;
	} else if (watch->handshake == SAW_SYN && !from_opener &&
		   flags == (SCAP_TCP_SYN | SCAP_TCP_ACK)) {
		watch->answer_seq = packet->seq;
		watch->handshake = SAW_ANSWER;
	} else if (watch->handshake == SAW_ANSWER && from_opener && flags == SCAP_TCP_ACK &&
		   packet->ack == watch->answer_seq + 1) {
		watch->handshake = SAW_HANDSHAKE;
	}
}

static bool is_contended(const struct scap_lane *lane)
{
	return lane->backlogged ||
	       (lane->deferral.packets && lane->now_ms - lane->deferral.since_ms >= CONTENDED_MS);
}

static void suspect(struct scap_lane *lane, struct scap_watch *watch, enum scap_suspicion why)
{
	lane->counters.flows_deferred += !watch->suspicion;
	watch->suspicion = SCAP_MAX(watch->suspicion, why);
}

static enum scap_mark mark_of_opener(struct scap_lane *lane, struct scap_feed_flow *flow)
{
	uint32_t generation = scap_marks_generation(lane->config.marks);
	struct scap_watch *watch = &flow->watch;

	/* Without a SYN there is no telling the client from the server. */
	if (watch->handshake == SAW_NOTHING)
		return SCAP_MARK_NONE;
	if (watch->generation != generation ||
	    (watch->mark && lane->now_ms - watch->looked_ms >= LOOK_AGAIN_MS)) {
		watch->mark = scap_marks_look(lane->config.marks, &flow->core.key, watch->opener,
					      lane->now_ms);
		watch->generation = generation;
		watch->looked_ms = lane->now_ms;
	}
	return watch->mark;
}

bool scap_blame_defers(struct scap_lane *lane, struct scap_feed_flow *flow)
{
	struct scap_watch *watch = &flow->watch;
	enum scap_mark mark = mark_of_opener(lane, flow);

	if (watch->offences &&
	    lane->now_ms - watch->offended_ms < lane->config.options->watchdog_memory_ms)
		return true;
	if (mark == SCAP_MARK_OFFENDER)
		suspect(lane, watch, SCAP_SUSPICION_SOURCE);
	else if ((mark == SCAP_MARK_COSTLY || watch->costly) && is_contended(lane))
		suspect(lane, watch, SCAP_SUSPICION_COST);
	else
		return false;
	return true;
}

uint64_t scap_blame_rate(const struct scap_feed_flow *flow)
{
	const struct scap_watch *watch = &flow->watch;

	if (!watch->total.weight)
		return UINT64_MAX; /* it has only its client's reputation */
	return watch->total.cost_ns / watch->total.weight;
}

static void report(struct scap_lane *lane, struct scap_feed_flow *flow, uint64_t offence_ns)
{
	struct scap_watch *watch = &flow->watch;
	struct scap_charge charge = { &flow->core.key, watch->opener, watch->unreported,
				      offence_ns,      &lane->timer,  lane->now_ms };
	struct scap_client client;
	enum scap_mark mark;

	watch->unreported = (struct scap_effort){ 0 };
	if (watch->handshake != SAW_HANDSHAKE)
		return;
	mark = scap_marks_charge(lane->config.marks, &charge, &client);
	if (!mark)
		return;
	lane->counters.sources_marked++;
	scap_ledger_add_source(lane->config.ledger, &client, mark, flow->core.last_ns);
}

static void add(struct scap_effort *sum, const struct scap_effort *more)
{
	sum->cost_ns += more->cost_ns;
	sum->weight += more->weight;
}

/* A merged segment is inspected on its own delivery or its ACK's, and stands for many packets. */
static uint64_t cost_of_one(struct scap_watch *watch, const struct scap_held_packet *packet)
{
	uint32_t parts;

	watch->merged += packet->form == SCAP_REASON_MERGED;
	parts = SCAP_MAX(watch->merged, 1);
	if (packet->form != SCAP_REASON_MERGED)
		watch->merged = 0;
	return packet->cost_ns / parts;
}

static bool is_offence(struct scap_lane *lane, struct scap_watch *watch,
		       const struct scap_held_packet *packet, uint64_t weight)
{
	struct scap_effort with_it = { watch->recent.cost_ns + packet->cost_ns,
				       watch->recent.weight + weight };

	/* An ACK can have the engine inspect many packets' data at once, at an ordinary price. */
	return scap_timer_catches(&lane->timer, cost_of_one(watch, packet)) &&
	       (!lane->timer.learns_low || scap_timer_finds_dear(&lane->timer, &with_it));
}

static void learn(struct scap_lane *lane, const struct scap_watch *watch,
		  const struct scap_effort *effort)
{
	if (!watch->suspicion && !watch->costly &&
	    (!is_contended(lane) || !scap_timer_has_learnt(&lane->timer)))
		scap_timer_learn(&lane->timer, effort);
}

void scap_blame_charge(struct scap_lane *lane, const struct scap_held_packet *packet)
{
	struct scap_feed_flow *flow = scap_held_flow(packet);
	struct scap_effort effort = { packet->cost_ns,
				      packet->view.frame.captured_len + SCAP_PACKET_WEIGHT };
	struct scap_timer *timer = &lane->timer;
	struct scap_watch *watch;
	bool offence;

	if (!flow)
		return;
	watch = &flow->watch;
	offence = is_offence(lane, watch, packet, effort.weight);
	add(&watch->total, &effort);
	if (offence) {
		watch->offences++;
		watch->offended_ms = lane->now_ms;
		suspect(lane, watch, SCAP_SUSPICION_SLOW_PACKET);
	}
	/* What goes beyond low is the timer's business, so that one mishap makes nobody costly. */
	effort.cost_ns = SCAP_MIN(effort.cost_ns, timer->low_ns * SCAP_MAX(watch->merged, 1));
	add(&watch->recent, &effort);
	watch->costly = watch->recent.cost_ns >= COSTLY_FROM_LOWS * timer->low_ns &&
			scap_timer_finds_dear(timer, &watch->recent);
	if (watch->recent.weight >= REMEMBERED_WEIGHT)
		watch->recent =
			(struct scap_effort){ watch->recent.cost_ns / 2, watch->recent.weight / 2 };
	learn(lane, watch, &effort);
	if (is_contended(lane))
		add(&watch->unreported, &effort);
	if (offence || watch->unreported.cost_ns >= REPORT_COST_NS ||
	    watch->unreported.weight >= REPORT_WEIGHT ||
	    (watch->unreported.weight && packet->segment.tcp_flags & (SCAP_TCP_FIN | SCAP_TCP_RST)))
		report(lane, flow, offence ? packet->cost_ns : 0);
}
