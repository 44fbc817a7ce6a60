/* SPDX-License-Identifier: GPL-2.0-only */
#include "core/flow_table.h"

#define CLOSED_TIMEOUT_NS (10 * SCAP_NS_PER_S)
#define OPENING_TIMEOUT_NS (60 * SCAP_NS_PER_S)
#define DATAGRAM_TIMEOUT_NS (120 * SCAP_NS_PER_S)

/* How many pinned flows one search steps over in each list. */
#define PINNED_SKIPS 16

#define FIRST_BUCKETS 1024

/* Two buckets a flow while the table is small enough for that not to matter. */
#define SPARSE_BUCKETS (1U << 18)

/* Rounded up, so that the records that follow start on a cache line. */
static size_t bucket_count(uint32_t capacity)
{
	return ((size_t)capacity + SPARSE_BUCKETS + 15) / 16 * 16;
}

size_t scap_flow_table_size(uint32_t capacity, size_t record_size)
{
	return bucket_count(capacity) * sizeof(uint32_t) + capacity * record_size;
}

void scap_flow_table_init(struct scap_flow_table *table, void *zeroed, uint32_t capacity,
			  size_t record_size, uint64_t idle_timeout_ns)
{
	size_t buckets = bucket_count(capacity);

	*table = (struct scap_flow_table){
		.buckets = zeroed,
		.records = (uint8_t *)zeroed + buckets * sizeof(uint32_t),
		.record_size = record_size,
		.bucket_mask = FIRST_BUCKETS - 1,
		.capacity = capacity,
		.timeout_ns = {
			[SCAP_FLOW_CLOSED] = SCAP_MIN(idle_timeout_ns, CLOSED_TIMEOUT_NS),
			[SCAP_FLOW_OPENING] = SCAP_MIN(idle_timeout_ns, OPENING_TIMEOUT_NS),
			[SCAP_FLOW_DATAGRAMS] = SCAP_MIN(idle_timeout_ns, DATAGRAM_TIMEOUT_NS),
			[SCAP_FLOW_ESTABLISHED] = idle_timeout_ns,
		},
	};
}

static uint8_t list_for(const struct scap_flow *flow)
{
	return flow->self_timed && flow->state != SCAP_FLOW_CLOSED ? SCAP_FLOW_STATES : flow->state;
}

static void list_append(struct scap_flow_table *table, struct scap_flow *flow)
{
	flow->listed = list_for(flow);
	flow->older = table->lists[flow->listed].newest;
	flow->newer = 0;
	if (flow->older)
		scap_flow_table_at(table, flow->older)->newer = flow->number;
	else
		table->lists[flow->listed].oldest = flow->number;
	table->lists[flow->listed].newest = flow->number;
	table->lists[flow->listed].count++;
}

static void list_unlink(struct scap_flow_table *table, const struct scap_flow *flow)
{
	if (flow->older)
		scap_flow_table_at(table, flow->older)->newer = flow->newer;
	else
		table->lists[flow->listed].oldest = flow->newer;
	if (flow->newer)
		scap_flow_table_at(table, flow->newer)->older = flow->older;
	else
		table->lists[flow->listed].newest = flow->older;
	table->lists[flow->listed].count--;
}

static void list_renew(struct scap_flow_table *table, struct scap_flow *flow)
{
	list_unlink(table, flow);
	list_append(table, flow);
}

/* It touches only the record's first cache line, which the record's own number is not in. */
static void chain_insert(struct scap_flow_table *table, uint32_t number)
{
	struct scap_flow *flow = scap_flow_table_at(table, number);
	uint32_t *bucket = scap_flow_table_bucket(table, flow->hash);

	flow->chain = *bucket;
	*bucket = number;
}

static void split_bucket(struct scap_flow_table *table)
{
	uint32_t number = table->buckets[table->split], ahead;

	table->buckets[table->split] = 0;
	if (table->split++ == table->bucket_mask) {
		table->bucket_mask = table->bucket_mask * 2 + 1;
		table->split = 0;
	}
	ahead = table->buckets[(table->split + 8) & table->bucket_mask];
	if (ahead)
		__builtin_prefetch(&scap_flow_table_at(table, ahead)->hash);
	while (number) {
		uint32_t next = scap_flow_table_at(table, number)->chain;

		chain_insert(table, number);
		number = next;
	}
}

struct scap_flow *scap_flow_table_find(const struct scap_flow_table *table,
				       const union scap_flow_key *key, uint32_t hash)
{
	uint32_t number = *scap_flow_table_bucket(table, hash);

	while (number) {
		struct scap_flow *flow = scap_flow_table_at(table, number);

		if (flow->hash == hash && scap_key_equal(&flow->key, key))
			return flow;
		number = flow->chain;
	}
	return NULL;
}

struct scap_flow *scap_flow_table_insert(struct scap_flow_table *table,
					 const union scap_flow_key *key, uint32_t hash,
					 uint64_t now_ns)
{
	struct scap_flow *flow;
	uint32_t number;

	if (!table->free && table->ever_used == table->capacity)
		return NULL;
	scap_packet_clock_set(&table->clock, now_ns);
	number = table->free ? table->free : ++table->ever_used;
	flow = scap_flow_table_at(table, number);
	if (table->free)
		table->free = flow->chain;
	__builtin_memset(flow, 0, table->record_size);
	flow->key = *key;
	flow->hash = hash;
	flow->first_ns = flow->last_ns = now_ns;
	flow->state = key->protocol == SCAP_PROTO_TCP ? SCAP_FLOW_OPENING : SCAP_FLOW_DATAGRAMS;
	flow->number = number;
	chain_insert(table, number);
	list_append(table, flow);
	table->count++;
	while (table->bucket_mask + table->split <
	       table->count + SCAP_MIN(table->count, SPARSE_BUCKETS - 1))
		split_bucket(table);
	return flow;
}

void scap_flow_table_touch(struct scap_flow_table *table, struct scap_flow *flow, uint64_t now_ns)
{
	if (flow->listed != list_for(flow) || (flow->last_ns ^ now_ns) >> SCAP_ORDER_GRAIN_BITS)
		list_renew(table, flow);
	scap_packet_clock_set(&table->clock, now_ns);
	if (now_ns > flow->last_ns || scap_time_is_a_step_after(flow->last_ns, now_ns))
		flow->last_ns = now_ns;
}

void scap_flow_table_relist(struct scap_flow_table *table, struct scap_flow *flow)
{
	if (flow->listed != list_for(flow))
		list_renew(table, flow);
}

static uint64_t idle_since(const struct scap_flow_table *table, const struct scap_flow *flow)
{
	return scap_packet_clock_since(&table->clock, flow->last_ns);
}

/* The idlest flow of a list that is not pinned, if it was last active by the deadline. */
static struct scap_flow *idlest(struct scap_flow_table *table, int state, uint64_t deadline_ns)
{
	for (int i = 0; i < PINNED_SKIPS && table->lists[state].oldest; i++) {
		struct scap_flow *flow = scap_flow_table_at(table, table->lists[state].oldest);

		if (idle_since(table, flow) > deadline_ns)
			break;
		if (!flow->pins)
			return flow;
		list_renew(table, flow);
	}
	return NULL;
}

struct scap_flow *scap_flow_table_expired(struct scap_flow_table *table, uint64_t now_ns)
{
	struct scap_flow *flow = NULL;

	scap_packet_clock_set(&table->clock, now_ns);
	for (int state = 0; state < SCAP_FLOW_STATES && !flow; state++)
		if (now_ns >= table->timeout_ns[state])
			flow = idlest(table, state, now_ns - table->timeout_ns[state]);
	return flow;
}

struct scap_flow *scap_flow_table_victim_in(struct scap_flow_table *table,
					    enum scap_flow_state state)
{
	return idlest(table, state, ~0ULL);
}

struct scap_flow *scap_flow_table_victim(struct scap_flow_table *table)
{
	struct scap_flow *victim = idlest(table, SCAP_FLOW_CLOSED, ~0ULL);

	/* A SYN flood evicts itself, but handshakes keep enough room to complete. */
	if (!victim && table->lists[SCAP_FLOW_OPENING].count > table->count / 4)
		victim = idlest(table, SCAP_FLOW_OPENING, ~0ULL);
	if (victim)
		return victim;
	for (int list = SCAP_FLOW_OPENING; list < SCAP_FLOW_LISTS; list++) {
		struct scap_flow *flow =
			idlest(table, list, victim ? idle_since(table, victim) : ~0ULL);

		if (flow)
			victim = flow;
	}
	return victim;
}

void scap_flow_table_detach(struct scap_flow_table *table, struct scap_flow *flow)
{
	uint32_t *link = scap_flow_table_bucket(table, flow->hash);

	list_unlink(table, flow);
	while (*link != flow->number)
		link = &scap_flow_table_at(table, *link)->chain;
	*link = flow->chain;
	flow->key.ip_version = 0;
	table->count--;
}

void scap_flow_table_free(struct scap_flow_table *table, struct scap_flow *flow)
{
	flow->chain = table->free;
	table->free = flow->number;
}

void scap_flow_table_remove(struct scap_flow_table *table, struct scap_flow *flow)
{
	scap_flow_table_detach(table, flow);
	scap_flow_table_free(table, flow);
}
