/* SPDX-License-Identifier: GPL-2.0-only */
#include "core/flow_table.h"

#define CLOSED_TIMEOUT_NS (10 * SCAP_NS_PER_S)
#define OPENING_TIMEOUT_NS (60 * SCAP_NS_PER_S)
#define DATAGRAM_TIMEOUT_NS (120 * SCAP_NS_PER_S)

/* Moving a flow writes to three others, so a busy one moves only every 2^27 ns (134 ms). */
#define ORDER_GRAIN_BITS 27

/* How many pinned flows one search steps over in each list. */
#define PINNED_SKIPS 16

static uint32_t bucket_count(uint32_t capacity)
{
	uint32_t count = 16;

	while (count < capacity && count < 1U << 31)
		count *= 2;
	return count;
}

size_t scap_flow_table_size(uint32_t capacity, size_t record_size)
{
	return bucket_count(capacity) * sizeof(uint32_t) + capacity * record_size;
}

void scap_flow_table_init(struct scap_flow_table *table, void *zeroed, uint32_t capacity,
			  size_t record_size, uint64_t idle_timeout_ns)
{
	uint32_t buckets = bucket_count(capacity);

	*table = (struct scap_flow_table){
		.buckets = zeroed,
		.records = (uint8_t *)zeroed + buckets * sizeof(uint32_t),
		.record_size = record_size,
		.bucket_mask = buckets - 1,
		.capacity = capacity,
		.timeout_ns = {
			[SCAP_FLOW_CLOSED] = SCAP_MIN(idle_timeout_ns, CLOSED_TIMEOUT_NS),
			[SCAP_FLOW_OPENING] = SCAP_MIN(idle_timeout_ns, OPENING_TIMEOUT_NS),
			[SCAP_FLOW_DATAGRAMS] = SCAP_MIN(idle_timeout_ns, DATAGRAM_TIMEOUT_NS),
			[SCAP_FLOW_ESTABLISHED] = idle_timeout_ns,
		},
	};
}

static void list_append(struct scap_flow_table *table, struct scap_flow *flow, uint32_t number)
{
	uint32_t newest = table->lists[flow->state].newest;

	flow->listed = flow->state;
	flow->older = newest;
	flow->newer = 0;
	if (newest)
		scap_flow_table_at(table, newest)->newer = number;
	else
		table->lists[flow->state].oldest = number;
	table->lists[flow->state].newest = number;
}

/* Returns the flow's number, which its neighbour knows without a division. */
static uint32_t list_unlink(struct scap_flow_table *table, struct scap_flow *flow)
{
	uint32_t *from_older = flow->older ? &scap_flow_table_at(table, flow->older)->newer :
					     &table->lists[flow->listed].oldest;
	uint32_t *from_newer = flow->newer ? &scap_flow_table_at(table, flow->newer)->older :
					     &table->lists[flow->listed].newest;
	uint32_t number = *from_older;

	*from_older = flow->newer;
	*from_newer = flow->older;
	return number;
}

static void list_renew(struct scap_flow_table *table, struct scap_flow *flow)
{
	list_append(table, flow, list_unlink(table, flow));
}

struct scap_flow *scap_flow_table_find(const struct scap_flow_table *table,
				       const union scap_flow_key *key, uint32_t hash)
{
	uint32_t number = table->buckets[hash & table->bucket_mask];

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
	uint32_t *bucket = &table->buckets[hash & table->bucket_mask];
	struct scap_flow *flow;
	uint32_t number;

	if (table->count == table->capacity)
		return NULL;
	number = table->free ? table->free : ++table->ever_used;
	flow = scap_flow_table_at(table, number);
	if (table->free)
		table->free = flow->chain;
	__builtin_memset(flow, 0, table->record_size);
	flow->key = *key;
	flow->hash = hash;
	flow->first_ns = flow->last_ns = now_ns;
	flow->state = key->protocol == SCAP_PROTO_TCP ? SCAP_FLOW_OPENING : SCAP_FLOW_DATAGRAMS;
	flow->chain = *bucket;
	*bucket = number;
	list_append(table, flow, number);
	table->count++;
	return flow;
}

void scap_flow_table_touch(struct scap_flow_table *table, struct scap_flow *flow, uint64_t now_ns)
{
	if (flow->listed != flow->state || (flow->last_ns ^ now_ns) >> ORDER_GRAIN_BITS)
		list_renew(table, flow);
	flow->last_ns = SCAP_MAX(flow->last_ns, now_ns);
}

/* The idlest flow of a list that is not pinned, if it was last active by the deadline. */
static struct scap_flow *idlest(struct scap_flow_table *table, int state, uint64_t deadline_ns)
{
	for (int i = 0; i < PINNED_SKIPS && table->lists[state].oldest; i++) {
		struct scap_flow *flow = scap_flow_table_at(table, table->lists[state].oldest);

		if (flow->last_ns > deadline_ns)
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

	for (int state = 0; state < SCAP_FLOW_STATES && !flow; state++)
		if (now_ns >= table->timeout_ns[state])
			flow = idlest(table, state, now_ns - table->timeout_ns[state]);
	return flow;
}

struct scap_flow *scap_flow_table_victim(struct scap_flow_table *table)
{
	struct scap_flow *flow = NULL;

	for (int state = 0; state < SCAP_FLOW_STATES && !flow; state++)
		flow = idlest(table, state, ~0ULL);
	return flow;
}

void scap_flow_table_remove(struct scap_flow_table *table, struct scap_flow *flow)
{
	uint32_t number = list_unlink(table, flow);
	uint32_t *link = &table->buckets[flow->hash & table->bucket_mask];

	while (*link != number)
		link = &scap_flow_table_at(table, *link)->chain;
	*link = flow->chain;
	flow->key.ip_version = 0;
	flow->chain = table->free;
	table->free = number;
	table->count--;
}
