/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/watchdog/marks.h"

#include <stdatomic.h>

#include "lib/base/system.h"

#define WAYS 8

/* So that a mark outlasts its last offence by two periods at most. */
#define MOST_OFFENCES (4 * SCAP_OFFENCES_TO_MARK - 1)

#define EFFORT_HALF_LIFE_MS 10000
#define COSTLY_MS 30000

/*
 * What a client must have cost before its rate means anything: a time, kept within these multiples
 * of the timer's low. The more it is, the fewer clients it takes to share an attack unnoticed.
 */
#define COSTLY_FROM_NS (16 * SCAP_NS_PER_MS)
#define COSTLY_LEAST_LOWS 4
#define COSTLY_MOST_LOWS 16

/* This many offences in about two seconds, from any clients, are no mishaps. */
#define SIEGE_OFFENCES 16
#define SIEGE_HALF_LIFE_MS 1000
#define SUSPECT_MS 10000

/*
 * Pauses fall on whoever keeps the engine busy. So a slow packet is excused if its connection has
 * carried this weight, or for every so many of the client's connections, up to a bound.
 */
#define WEIGHT_FOR_EXCUSE (32 * 1024ULL)
#define CONNECTIONS_FOR_EXCUSE 4
#define MOST_EXCUSES 16

/* A connection's first slow packet counts as no more than low, but only for so many of them. */
#define MOST_DOUBTS 8

struct scap_marks {
	struct scap_hash_secret secret;
	uint32_t memory_ms;
	atomic_uint generation;
	atomic_bool has_offenders;
	pthread_mutex_t lock; /* guards the rest */
	uint32_t recent_offences, recent_ms;
	struct scap_client clients[SCAP_MARKS_SIZE];
};

struct scap_marks *scap_marks_create(uint32_t memory_ms, const struct scap_hash_secret *secret,
				     struct scap_error *error)
{
	struct scap_marks *marks = scap_memory_reserve_small(sizeof(*marks));

	if (!marks) {
		scap_fail(error, "out of memory");
		return NULL;
	}
	marks->secret = *secret;
	marks->memory_ms = memory_ms;
	pthread_mutex_init(&marks->lock, NULL);
	return marks;
}

void scap_marks_destroy(struct scap_marks *marks)
{
	if (marks)
		pthread_mutex_destroy(&marks->lock);
	scap_memory_release(marks, sizeof(*marks));
}

uint32_t scap_marks_generation(const struct scap_marks *marks)
{
	return atomic_load_explicit(&marks->generation, memory_order_relaxed);
}

bool scap_marks_has_offenders(const struct scap_marks *marks)
{
	return atomic_load_explicit(&marks->has_offenders, memory_order_relaxed);
}

/* Shards' clocks differ a little, so a time may lie just ahead. */
static uint32_t since(uint32_t then_ms, uint32_t now_ms)
{
	return then_ms - now_ms < 60000 ? 0 : now_ms - then_ms;
}

/* Returns how many periods have passed, and moves the time on by as many. */
static uint32_t halvings(uint32_t *then_ms, uint32_t now_ms, uint32_t period_ms)
{
	uint32_t periods = since(*then_ms, now_ms) / period_ms;

	*then_ms += periods * period_ms;
	return SCAP_MIN(periods, 31);
}

static enum scap_mark decay(const struct scap_marks *marks, struct scap_client *client,
			    uint32_t now_ms)
{
	uint32_t shift = halvings(&client->charged_ms, now_ms, EFFORT_HALF_LIFE_MS);

	client->effort.cost_ns >>= shift;
	client->effort.weight >>= shift;
	client->connections >>= shift;
	client->doubts >>= shift;
	shift = halvings(&client->offended_ms, now_ms, marks->memory_ms);
	client->offences >>= shift;
	client->excuses >>= shift;
	client->offence_ns >>= shift;
	client->weighed_ns >>= shift;
	client->harmless_ns >>= shift;
	client->costly &= since(client->costly_ms, now_ms) < COSTLY_MS;
	client->suspect &= since(client->suspect_ms, now_ms) < SUSPECT_MS;
	/* A proxy has the odd mishap among its thousands of flows. */
	if (client->offences >= SCAP_OFFENCES_TO_MARK &&
	    client->weighed_ns >= client->harmless_ns / 4)
		return SCAP_MARK_OFFENDER;
	if (client->costly)
		return SCAP_MARK_COSTLY;
	return client->suspect ? SCAP_MARK_SUSPECT : SCAP_MARK_NONE;
}

union scap_flow_key scap_client_key(const union scap_flow_key *flow, int side)
{
	union scap_flow_key key = *flow;

	key.address[0][0] = flow->address[side][0];
	key.address[0][1] = flow->address[side][1];
	key.address[1][0] = key.address[1][1] = 0;
	key.port[0] = key.port[1] = key.protocol = 0;
	return key;
}

static bool matters_less(const struct scap_client *a, const struct scap_client *b)
{
	if (a->offences != b->offences)
		return a->offences < b->offences;
	return a->effort.cost_ns != b->effort.cost_ns ? a->effort.cost_ns < b->effort.cost_ns :
							a->connections < b->connections;
}

/* Returns the client's entry, or else the one that it would take over. */
static struct scap_client *search(struct scap_marks *marks, const union scap_flow_key *key,
				  uint32_t now_ms)
{
	size_t bucket = scap_hash_flow(&marks->secret, key) % (SCAP_MARKS_SIZE / WAYS);
	struct scap_client *first = &marks->clients[bucket * WAYS], *least = first;

	for (struct scap_client *client = first; client < first + WAYS; client++) {
		if (scap_key_equal(&client->key, key))
			return client;
		if (!client->key.ip_version)
			return client;
		decay(marks, client, now_ms);
		if (matters_less(client, least))
			least = client;
	}
	return least;
}

enum scap_mark scap_marks_look(struct scap_marks *marks, const union scap_flow_key *flow, int side,
			       uint32_t now_ms)
{
	union scap_flow_key key = scap_client_key(flow, side);
	struct scap_client *client;
	enum scap_mark mark;

	pthread_mutex_lock(&marks->lock);
	client = search(marks, &key, now_ms);
	mark = scap_key_equal(&client->key, &key) ? decay(marks, client, now_ms) : SCAP_MARK_NONE;
	pthread_mutex_unlock(&marks->lock);
	return mark;
}

static uint64_t costly_from_ns(const struct scap_timer *timer)
{
	uint64_t least_ns = SCAP_MAX(COSTLY_FROM_NS, COSTLY_LEAST_LOWS * timer->low_ns);

	return SCAP_MIN(least_ns, COSTLY_MOST_LOWS * timer->low_ns);
}

static bool adds_to_siege(struct scap_marks *marks, uint32_t now_ms)
{
	if (!marks->recent_offences)
		marks->recent_ms = now_ms;
	marks->recent_offences >>= halvings(&marks->recent_ms, now_ms, SIEGE_HALF_LIFE_MS);
	return ++marks->recent_offences >= SIEGE_OFFENCES;
}

static void add_offence(struct scap_marks *marks, struct scap_client *client,
			const struct scap_charge *charge)
{
	struct scap_effort effort = { SCAP_MAX(client->effort.cost_ns, charge->offence_ns),
				      client->effort.weight };

	client->offences = SCAP_MIN(client->offences + 1, MOST_OFFENCES);
	client->offence_ns += charge->offence_ns;
	client->weighed_ns += SCAP_MIN(charge->offence_ns, 2 * charge->timer->high_ns);
	marks->has_offenders = true;
	/* In a siege one slow packet is enough to wait for, or each of a crowd would get three. */
	if (adds_to_siege(marks, charge->now_ms) && scap_timer_finds_dear(charge->timer, &effort)) {
		client->suspect = true;
		client->suspect_ms = charge->now_ms;
	}
}

/* A connection adds at most two fifths of what makes a client costly, so that it takes three. */
static void add_effort(struct scap_client *client, const struct scap_charge *charge,
		       struct scap_liability *liability)
{
	uint64_t from_ns = costly_from_ns(charge->timer), cost_ns = charge->effort.cost_ns;
	uint64_t most_ns = SCAP_MIN(from_ns * 2 / 5, UINT32_MAX);

	if (liability->cost_ns >= most_ns)
		return;
	if (charge->doubted_ns && ++client->doubts > MOST_DOUBTS)
		cost_ns += charge->doubted_ns;
	cost_ns = SCAP_MIN(cost_ns, most_ns - liability->cost_ns);
	liability->cost_ns += (uint32_t)cost_ns;
	client->effort.cost_ns += cost_ns;
	client->effort.weight += charge->effort.weight;
	if (charge->contended && client->effort.cost_ns >= from_ns &&
	    scap_timer_finds_dear(charge->timer, &client->effort)) {
		client->costly = true;
		client->costly_ms = charge->now_ms;
	}
}

static bool has_excuse(const struct scap_client *client, const struct scap_charge *charge)
{
	return client->excuses < MOST_EXCUSES &&
	       (charge->flow_weight >= WEIGHT_FOR_EXCUSE ||
		client->excuses < client->connections / CONNECTIONS_FOR_EXCUSE);
}

static void add(struct scap_marks *marks, struct scap_client *client,
		const struct scap_charge *charge, struct scap_liability *liability)
{
	if (!client->offences && !client->excuses) {
		client->offended_ms = charge->now_ms;
		client->offence_ns = client->weighed_ns = client->harmless_ns = 0;
	}
	client->connections += !liability->counted;
	liability->counted = true;
	if (!charge->overran) {
		client->harmless_ns += charge->effort.cost_ns;
	} else if (!liability->excused && !liability->offended && has_excuse(client, charge)) {
		liability->excused = true;
		client->excuses++;
		marks->has_offenders = true;
	}
	if (liability->excused)
		return;
	add_effort(client, charge, liability);
	if (charge->offence_ns && !liability->offended) {
		liability->offended = true;
		add_offence(marks, client, charge);
	}
}

enum scap_mark scap_marks_charge(struct scap_marks *marks, const struct scap_charge *charge,
				 struct scap_liability *liability, struct scap_client *client)
{
	union scap_flow_key key = scap_client_key(charge->flow, charge->side);
	uint32_t now_ms = charge->now_ms;
	enum scap_mark before, after = SCAP_MARK_NONE;
	struct scap_client *entry;

	pthread_mutex_lock(&marks->lock);
	entry = search(marks, &key, now_ms);
	/* A crowd of harmless clients must not push an offender out. */
	if (!scap_key_equal(&entry->key, &key) && (charge->offence_ns || !entry->offences))
		*entry = (struct scap_client){ .key = key,
					       .offended_ms = now_ms,
					       .charged_ms = now_ms };
	before = decay(marks, entry, now_ms);
	if (scap_key_equal(&entry->key, &key)) {
		add(marks, entry, charge, liability);
		after = decay(marks, entry, now_ms);
	}
	if (after > before) {
		*client = *entry;
		marks->generation = scap_marks_generation(marks) + 1 ?: 1;
	}
	pthread_mutex_unlock(&marks->lock);
	return after > before && after > SCAP_MARK_SUSPECT ? after : SCAP_MARK_NONE;
}
