/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Books what each packet has cost the engine, and decides who is to wait for it. The cost goes to
 * the flow, whichever side's packet set it off, and from there only to a client that has shown
 * its address to be its own. Without a backlog nobody waits, and nothing is held against a client.
 */
#include "lib/feed/shard/shard.h"

/* Cheap bytes buy a flow no more than this much cover. */
#define REMEMBERED_WEIGHT (256 * 1024)

/*
 * The normal rate is that of this much of each flow. An engine does most of its work there, and
 * beside the rest of a download every short connection would be dear.
 */
#define LEARNT_WEIGHT (32 * 1024ULL)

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
	uint8_t flags = packet->tcp_flags & (SCAP_TCP_SYN | SCAP_TCP_RST | SCAP_TCP_ACK);
	bool from_opener = packet->side == watch->opener;

	watch->opener_is_reopening =
		flags == SCAP_TCP_SYN ? from_opener : watch->opener_is_reopening;
	if (watch->handshake == SAW_NOTHING && flags == SCAP_TCP_SYN) {
		watch->proven_earlier &= from_opener;
		watch->opener = packet->side;
		watch->handshake = SAW_SYN;
	} else if (watch->handshake == SAW_SYN && !from_opener &&
		   flags == (SCAP_TCP_SYN | SCAP_TCP_ACK)) {
		watch->answer_seq = packet->seq;
		watch->handshake = SAW_ANSWER;
		watch->opener_is_reopening = false;
	} else if (watch->handshake == SAW_ANSWER && from_opener && flags == SCAP_TCP_ACK &&
		   packet->ack == watch->answer_seq + 1) {
		watch->handshake = SAW_HANDSHAKE;
	}
}

/* Reconnecting from the same port must not shake off what the waiting packets will cost. */
struct scap_watch scap_blame_inherit(const struct scap_feed_flow *flow)
{
	const struct scap_watch *old = &flow->watch;
	struct scap_watch watch = { .opener = old->opener,
				    .handshake = old->opener_is_reopening ? SAW_SYN : SAW_NOTHING };

	if (flow->core.pins) {
		watch.recent = old->recent;
		watch.liability = old->liability;
		watch.liable_serial = old->liable_serial;
		watch.has_overrun = old->has_overrun;
		watch.has_offended = old->has_offended;
		watch.offended_ms = old->offended_ms;
		watch.proven_earlier = old->proven_earlier || old->handshake == SAW_HANDSHAKE;
	}
	return watch;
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

/* A dry run reorders nothing, so it can name slow flows before they have caused a backlog. */
static bool heeds_offences(const struct scap_lane *lane)
{
	return is_contended(lane) || lane->config.options->dry_run;
}

static enum scap_suspicion suspicion_of(struct scap_lane *lane, struct scap_feed_flow *flow)
{
	const struct scap_watch *watch = &flow->watch;
	enum scap_mark mark;

	if (watch->has_offended && heeds_offences(lane) &&
	    lane->now_ms - watch->offended_ms < lane->config.options->watchdog_memory_ms)
		return SCAP_SUSPICION_SLOW_PACKET;
	if (!is_contended(lane))
		return SCAP_SUSPICION_NONE;
	mark = mark_of_opener(lane, flow);
	if (mark == SCAP_MARK_OFFENDER)
		return SCAP_SUSPICION_SOURCE;
	return mark || watch->costly ? SCAP_SUSPICION_COST : SCAP_SUSPICION_NONE;
}

bool scap_blame_defers(struct scap_lane *lane, const struct scap_held_packet *packet)
{
	struct scap_feed_flow *flow = packet->flow;
	enum scap_suspicion suspicion = suspicion_of(lane, flow);

	if (!suspicion || scap_flow_is_partial(flow, &lane->config.decoder, &packet->view.frame))
		return false;
	suspect(lane, &flow->watch, suspicion);
	return true;
}

uint64_t scap_blame_rate(const struct scap_feed_flow *flow)
{
	const struct scap_watch *watch = &flow->watch;

	if (!watch->total.weight)
		return UINT64_MAX; /* it has only its client's reputation */
	return watch->total.cost_ns / watch->total.weight;
}

static bool client_is_proven(const struct scap_held_packet *packet)
{
	const struct scap_watch *watch = &packet->flow->watch;

	return scap_held_flow(packet) ? watch->handshake == SAW_HANDSHAKE : watch->proven_earlier;
}

static void report(struct scap_lane *lane, const struct scap_held_packet *packet,
		   uint64_t doubted_ns, bool overran, bool offence)
{
	struct scap_feed_flow *flow = packet->flow;
	struct scap_watch *watch = &flow->watch;
	struct scap_charge charge = { .flow = &flow->core.key,
				      .side = watch->opener,
				      .effort = watch->unreported,
				      .offence_ns = offence ? packet->cost_ns : 0,
				      .doubted_ns = doubted_ns,
				      .timer = &lane->timer,
				      .now_ms = lane->now_ms,
				      .contended = is_contended(lane),
				      .overran = overran,
				      .flow_weight = watch->total.weight };
	struct scap_client client;
	enum scap_mark mark;

	watch->unreported = (struct scap_effort){ 0 };
	if (watch->liable_serial != packet->serial) {
		watch->liable_serial = packet->serial;
		watch->liability = (struct scap_liability){ 0 };
	}
	mark = scap_marks_charge(lane->config.marks, &charge, &watch->liability, &client);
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

static void learn(struct scap_lane *lane, const struct scap_watch *watch,
		  const struct scap_effort *effort)
{
	if (watch->suspicion || watch->has_offended || watch->costly)
		return;
	/* A sensor that starts under load must learn too, but not from what has caused the load. */
	if (is_contended(lane) && (scap_timer_has_learnt(&lane->timer) || watch->has_overrun))
		return;
	scap_timer_learn_low(&lane->timer, effort->cost_ns);
	if (!watch->has_overrun && watch->total.weight - effort->weight < LEARNT_WEIGHT)
		scap_timer_learn_rate(&lane->timer, effort);
}

static void add_recent(struct scap_watch *watch, const struct scap_timer *timer,
		       const struct scap_effort *effort, bool overran)
{
	add(&watch->recent, effort);
	watch->has_overrun |= overran;
	watch->costly = watch->recent.cost_ns >= COSTLY_FROM_LOWS * timer->low_ns &&
			scap_timer_finds_dear(timer, &watch->recent);
	if (watch->recent.weight >= REMEMBERED_WEIGHT) {
		watch->recent =
			(struct scap_effort){ watch->recent.cost_ns / 2, watch->recent.weight / 2 };
		watch->has_overrun = overran;
	}
}

/* For a packet that the timer has caught. A timer that the user has set is taken at its word. */
static bool is_offence(const struct scap_timer *timer, const struct scap_held_packet *packet,
		       struct scap_effort effort)
{
	const struct scap_watch *watch = &packet->flow->watch;

	if (!timer->learns_low)
		return true;
	if (packet->may_be_pause && !watch->has_overrun)
		return false;
	/* An ACK can have the engine inspect many packets' data at once, at an ordinary price. */
	add(&effort, &watch->recent);
	return scap_timer_finds_dear(timer, &effort);
}

static void charge_client(struct scap_lane *lane, const struct scap_held_packet *packet,
			  const struct scap_effort *effort, bool overran, bool offence)
{
	struct scap_watch *watch = &packet->flow->watch;
	bool in_backlog = is_contended(lane) || packet->place == SCAP_PLACE_DEFERRED;

	if (!client_is_proven(packet) || (overran && !in_backlog))
		return;
	if (in_backlog || scap_marks_has_offenders(lane->config.marks))
		add(&watch->unreported, effort);
	/* Each connection is reported once even when calm, so that busy clients are known. */
	if (overran || watch->liable_serial != packet->serial ||
	    watch->unreported.cost_ns >= REPORT_COST_NS ||
	    watch->unreported.weight >= REPORT_WEIGHT ||
	    (watch->unreported.weight && packet->segment.tcp_flags & (SCAP_TCP_FIN | SCAP_TCP_RST)))
		report(lane, packet, packet->cost_ns - effort->cost_ns, overran, offence);
}

void scap_blame_charge(struct scap_lane *lane, const struct scap_held_packet *packet)
{
	struct scap_effort effort = { packet->cost_ns,
				      packet->view.frame.captured_len + SCAP_PACKET_WEIGHT };
	struct scap_effort capped = effort, counted;
	struct scap_timer *timer = &lane->timer;
	struct scap_watch *watch;
	bool caught, offence, overran;

	if (!packet->flow)
		return;
	watch = &packet->flow->watch;
	caught = scap_timer_catches(timer, cost_of_one(watch, packet));
	offence = caught && is_offence(timer, packet, effort);
	add(&watch->total, &effort);
	if (offence) {
		watch->offences++;
		watch->has_offended = true;
		watch->offended_ms = lane->now_ms;
		if (heeds_offences(lane))
			suspect(lane, watch, SCAP_SUSPICION_SLOW_PACKET);
	}
	capped.cost_ns = SCAP_MIN(effort.cost_ns, timer->low_ns * SCAP_MAX(watch->merged, 1));
	overran = offence || capped.cost_ns < effort.cost_ns;
	/* One mishap makes nobody costly, but repeats add up. */
	counted = watch->has_overrun ? effort : capped;
	add_recent(watch, timer, &counted, overran);
	if (!caught)
		learn(lane, watch, &capped);
	charge_client(lane, packet, &counted, overran, offence);
}
