/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/feed/watchdog/cost.h"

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

/* Reconnecting from the same port must not shake off what the waiting packets will cost. */
struct scap_flow_cost scap_cost_inherit(const struct scap_feed_flow *flow)
{
	const struct scap_flow_cost *old = &flow->cold->cost;
	struct scap_flow_cost cost = { 0 };

	if (flow->core.pins) {
		cost.recent = old->recent;
		cost.liability = old->liability;
		cost.liable_serial = old->liable_serial;
		cost.has_overrun = old->has_overrun;
		cost.has_offended = old->has_offended;
		cost.offended_ms = old->offended_ms;
	}
	return cost;
}

static bool is_contended(const struct scap_watchdog *watchdog)
{
	return watchdog->store->backlogged ||
	       (watchdog->deferral.packets &&
		watchdog->store->now_ms - watchdog->deferral.since_ms >= CONTENDED_MS);
}

static void suspect(struct scap_watchdog *watchdog, struct scap_flow_cost *cost,
		    enum scap_suspicion why)
{
	watchdog->store->counters.flows_deferred += !cost->suspicion;
	cost->suspicion = SCAP_MAX(cost->suspicion, why);
}

static enum scap_mark mark_of_opener(struct scap_watchdog *watchdog, struct scap_feed_flow *flow)
{
	uint32_t generation = scap_marks_generation(watchdog->marks);
	struct scap_flow_cost *cost = &flow->cold->cost;

	/* Without a SYN there is no telling the client from the server. */
	if (flow->handshake.step == SCAP_SAW_NOTHING)
		return SCAP_MARK_NONE;
	if (cost->generation != generation ||
	    (cost->mark && watchdog->store->now_ms - cost->looked_ms >= LOOK_AGAIN_MS)) {
		cost->mark = scap_marks_look(watchdog->marks, &flow->core.key,
					     flow->handshake.opener, watchdog->store->now_ms);
		cost->generation = generation;
		cost->looked_ms = watchdog->store->now_ms;
	}
	return cost->mark;
}

/* A dry run reorders nothing, so it can name slow flows before they have caused a backlog. */
static bool heeds_offences(const struct scap_watchdog *watchdog)
{
	return is_contended(watchdog) || watchdog->store->options->dry_run;
}

static enum scap_suspicion suspicion_of(struct scap_watchdog *watchdog, struct scap_feed_flow *flow)
{
	const struct scap_flow_cost *cost = &flow->cold->cost;
	enum scap_mark mark;

	if (cost->has_offended && heeds_offences(watchdog) &&
	    watchdog->store->now_ms - cost->offended_ms <
		    watchdog->store->options->watchdog_memory_ms)
		return SCAP_SUSPICION_SLOW_PACKET;
	if (!is_contended(watchdog))
		return SCAP_SUSPICION_NONE;
	mark = mark_of_opener(watchdog, flow);
	if (mark == SCAP_MARK_OFFENDER)
		return SCAP_SUSPICION_SOURCE;
	return mark || cost->costly ? SCAP_SUSPICION_COST : SCAP_SUSPICION_NONE;
}

bool scap_cost_defers(struct scap_watchdog *watchdog, const struct scap_held_packet *packet)
{
	struct scap_feed_flow *flow = packet->flow;
	enum scap_suspicion suspicion = suspicion_of(watchdog, flow);

	if (!suspicion ||
	    scap_flow_is_partial(flow, &watchdog->store->decoder, &packet->view.frame))
		return false;
	suspect(watchdog, &flow->cold->cost, suspicion);
	return true;
}

uint64_t scap_cost_rate(const struct scap_feed_flow *flow)
{
	const struct scap_flow_cost *cost = &flow->cold->cost;

	if (!cost->total.weight)
		return UINT64_MAX; /* it has only its client's reputation */
	return cost->total.cost_ns / cost->total.weight;
}

static bool client_is_proven(const struct scap_held_packet *packet)
{
	const struct scap_handshake *handshake = &packet->flow->handshake;

	return scap_held_flow(packet) ? handshake->step == SCAP_SAW_HANDSHAKE :
					handshake->proven_earlier;
}

/* A cold record may come and go, and must not have its connection counted each time. */
static struct scap_liability new_liability(const struct scap_held_packet *packet)
{
	struct scap_feed_flow *flow = scap_held_flow(packet);
	struct scap_liability liability = { .counted = flow && flow->counted };

	if (flow)
		flow->counted = true;
	return liability;
}

static void charge_marks(struct scap_watchdog *watchdog, const struct scap_feed_flow *flow,
			 struct scap_charge *charge, struct scap_liability *liability)
{
	struct scap_client client;
	enum scap_mark mark;

	charge->flow = &flow->core.key;
	charge->side = flow->handshake.opener;
	charge->timer = &watchdog->timer;
	charge->now_ms = watchdog->store->now_ms;
	charge->contended = is_contended(watchdog);
	mark = scap_marks_charge(watchdog->marks, charge, liability, &client);
	if (!mark)
		return;
	watchdog->store->counters.sources_marked++;
	scap_ledger_add_source(watchdog->store->ledger, &client, mark, flow->core.last_ns);
}

static void report(struct scap_watchdog *watchdog, const struct scap_held_packet *packet,
		   uint64_t doubted_ns, bool overran, bool offence)
{
	struct scap_flow_cost *cost = &packet->flow->cold->cost;
	struct scap_charge charge = { .effort = cost->unreported,
				      .offence_ns = offence ? packet->cost_ns : 0,
				      .doubted_ns = doubted_ns,
				      .overran = overran,
				      .flow_weight = cost->earlier_weight + cost->total.weight };

	cost->unreported = (struct scap_effort){ 0 };
	if (cost->liable_serial != packet->serial) {
		cost->liable_serial = packet->serial;
		cost->liability = new_liability(packet);
	}
	charge_marks(watchdog, packet->flow, &charge, &cost->liability);
}

static void add(struct scap_effort *sum, const struct scap_effort *more)
{
	sum->cost_ns += more->cost_ns;
	sum->weight += more->weight;
}

/* A merged segment is inspected on its own delivery or its ACK's, and stands for many packets. */
static uint64_t cost_of_one(struct scap_flow_cost *cost, const struct scap_held_packet *packet)
{
	uint32_t parts;

	cost->merged += packet->reason == SCAP_REASON_MERGED;
	parts = SCAP_MAX(cost->merged, 1);
	if (packet->reason != SCAP_REASON_MERGED)
		cost->merged = 0;
	return packet->cost_ns / parts;
}

static void learn(struct scap_watchdog *watchdog, const struct scap_flow_cost *cost,
		  const struct scap_effort *effort)
{
	if (cost->suspicion || cost->has_offended || cost->costly)
		return;
	/* A sensor that starts under load must learn too, but not from what has caused the load. */
	if (is_contended(watchdog) &&
	    (scap_timer_has_learnt(&watchdog->timer) || cost->has_overrun))
		return;
	scap_timer_learn_low(&watchdog->timer, effort->cost_ns);
	if (!cost->has_overrun &&
	    cost->earlier_weight + cost->total.weight - effort->weight < LEARNT_WEIGHT)
		scap_timer_learn_rate(&watchdog->timer, effort);
}

static void add_recent(struct scap_flow_cost *cost, const struct scap_timer *timer,
		       const struct scap_effort *effort, bool overran)
{
	add(&cost->recent, effort);
	cost->has_overrun |= overran;
	cost->costly = cost->recent.cost_ns >= COSTLY_FROM_LOWS * timer->low_ns &&
		       scap_timer_finds_dear(timer, &cost->recent);
	if (cost->recent.weight >= REMEMBERED_WEIGHT) {
		cost->recent =
			(struct scap_effort){ cost->recent.cost_ns / 2, cost->recent.weight / 2 };
		cost->has_overrun = overran;
	}
}

/* For a packet that the timer has caught. A timer that the user has set is taken at its word. */
static bool is_offence(const struct scap_timer *timer, const struct scap_held_packet *packet,
		       struct scap_effort effort)
{
	const struct scap_flow_cost *cost = &packet->flow->cold->cost;

	if (!timer->learns_low)
		return true;
	if (packet->may_be_pause && !cost->has_overrun)
		return false;
	/* An ACK can have the engine inspect many packets' data at once, at an ordinary price. */
	add(&effort, &cost->recent);
	return scap_timer_finds_dear(timer, &effort);
}

static void charge_client(struct scap_watchdog *watchdog, const struct scap_held_packet *packet,
			  const struct scap_effort *effort, bool overran, bool offence)
{
	struct scap_flow_cost *cost = &packet->flow->cold->cost;
	bool in_backlog = is_contended(watchdog) || packet->place == SCAP_PLACE_DEFERRED;

	if (!client_is_proven(packet) || (overran && !in_backlog))
		return;
	if (in_backlog || scap_marks_has_offenders(watchdog->marks))
		add(&cost->unreported, effort);
	/* Each connection is reported once even when calm, so that busy clients are known. */
	if (overran || cost->liable_serial != packet->serial ||
	    cost->unreported.cost_ns >= REPORT_COST_NS ||
	    cost->unreported.weight >= REPORT_WEIGHT ||
	    (cost->unreported.weight && packet->segment.tcp_flags & (SCAP_TCP_FIN | SCAP_TCP_RST)))
		report(watchdog, packet, packet->cost_ns - effort->cost_ns, overran, offence);
}

static uint64_t weight_of(const struct scap_feed_flow *flow)
{
	return (uint64_t)flow->core.half[0].bytes + flow->core.half[1].bytes +
	       scap_flow_packets(flow) * SCAP_PACKET_WEIGHT;
}

/* What the flow has carried so far was cheap, but for the packets that are yet to be charged. */
struct scap_flow_cost scap_cost_resume(const struct scap_feed_flow *flow)
{
	uint64_t packets = scap_flow_packets(flow);
	uint64_t weight = packets > flow->core.pins ?
				  weight_of(flow) / packets * (packets - flow->core.pins) :
				  0;

	return (struct scap_flow_cost){ .recent.weight =
						SCAP_MIN(weight, REMEMBERED_WEIGHT / 4 * 3),
					.earlier_weight = weight };
}

/* An ordinary packet of a flow without a cold record only shows what is normal, and who is busy. */
static void charge_hot(struct scap_watchdog *watchdog, const struct scap_held_packet *packet,
		       const struct scap_effort *effort)
{
	struct scap_timer *timer = &watchdog->timer;
	bool has_offenders = scap_marks_has_offenders(watchdog->marks);
	struct scap_charge charge = { .effort =
					      has_offenders ? *effort : (struct scap_effort){ 0 } };
	struct scap_liability liability;

	if (effort->cost_ns >= timer->low_ns)
		return;
	scap_timer_catches(timer, effort->cost_ns);
	scap_timer_learn_low(timer, effort->cost_ns);
	if (weight_of(packet->flow) < LEARNT_WEIGHT)
		scap_timer_learn_rate(timer, effort);
	if (!client_is_proven(packet) || (packet->flow->counted && !has_offenders))
		return;
	liability = new_liability(packet);
	charge_marks(watchdog, packet->flow, &charge, &liability);
}

void scap_cost_charge(struct scap_watchdog *watchdog, const struct scap_held_packet *packet)
{
	struct scap_effort effort = { packet->cost_ns,
				      packet->view.frame.captured_len + SCAP_PACKET_WEIGHT };
	struct scap_effort capped = effort, counted;
	struct scap_timer *timer = &watchdog->timer;
	struct scap_flow_cost *cost;
	bool caught, offence, overran;

	if (!packet->flow)
		return;
	if (!packet->flow->cold) {
		charge_hot(watchdog, packet, &effort);
		return;
	}
	cost = &packet->flow->cold->cost;
	caught = scap_timer_catches(timer, cost_of_one(cost, packet));
	offence = caught && is_offence(timer, packet, effort);
	add(&cost->total, &effort);
	if (offence) {
		cost->offences++;
		cost->has_offended = true;
		cost->offended_ms = watchdog->store->now_ms;
		if (heeds_offences(watchdog))
			suspect(watchdog, cost, SCAP_SUSPICION_SLOW_PACKET);
	}
	capped.cost_ns = SCAP_MIN(effort.cost_ns, timer->low_ns * SCAP_MAX(cost->merged, 1));
	overran = offence || capped.cost_ns < effort.cost_ns;
	/* One mishap makes nobody costly, but repeats add up. */
	counted = cost->has_overrun ? effort : capped;
	add_recent(cost, timer, &counted, overran);
	if (!caught)
		learn(watchdog, cost, &capped);
	charge_client(watchdog, packet, &counted, overran, offence);
}
