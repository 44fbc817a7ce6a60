/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/feed/store/store.h"

#include <string.h>

#include "lib/base/system.h"

#define MEMORY_PER_PARKED_BYTE 16
#define LEAST_PARKED_POOL ((size_t)1 << 20)

/* It has room for cold_records.c's allowance, and for the flows of the least parked pool. */
#define RESERVE_SIZE ((size_t)4 << 20)

/* A burst can take this much in 30 ms, and a hypervisor may need longer to find it. */
#define PACKETS_AHEAD ((size_t)32 << 20)

#define FLOWS_AHEAD 4096

static void *reserve(const struct scap_store *store, size_t size)
{
	return store->prefaulter ? scap_memory_reserve_small(size) : scap_memory_reserve(size);
}

static bool init_pool(const struct scap_store *store, struct scap_pool *pool, size_t size)
{
	void *memory = reserve(store, scap_pool_size(size));

	if (memory)
		scap_pool_init(pool, memory, size);
	return memory != NULL;
}

static void destroy_pool(struct scap_pool *pool)
{
	scap_memory_release(pool->memory, scap_pool_size(scap_arena_capacity(&pool->arena)));
}

static void add_region(struct scap_store *store, struct scap_prefault_region *region, void *start,
		       size_t size, bool grows_down)
{
	*region = (struct scap_prefault_region){ .start = start,
						 .size = size,
						 .grows_down = grows_down };
	scap_prefaulter_add(store->prefaulter, region);
}

static void add_regions(struct scap_store *store)
{
	const struct scap_flow_table *table = &store->flows;
	size_t records = table->capacity * table->record_size, packets = scap_store_capacity(store);

	add_region(store, &store->growing.buckets, table->buckets, store->flows_size - records,
		   false);
	add_region(store, &store->growing.flows, table->records, records, false);
	add_region(store, &store->growing.small_packets, store->packets.memory, packets, false);
	add_region(store, &store->growing.large_packets, store->packets.memory, packets, true);
	scap_store_prefault(store);
}

void scap_store_prefault(struct scap_store *store)
{
	size_t flows = (size_t)store->flows.ever_used + FLOWS_AHEAD;
	size_t packets = store->packets.arena.used + PACKETS_AHEAD;

	if (!store->prefaulter)
		return;
	scap_prefaulter_ask(store->prefaulter, &store->growing.buckets,
			    2 * flows * sizeof(*store->flows.buckets));
	scap_prefaulter_ask(store->prefaulter, &store->growing.flows,
			    flows * store->flows.record_size);
	scap_prefaulter_ask(store->prefaulter, &store->growing.small_packets, packets);
	scap_prefaulter_ask(store->prefaulter, &store->growing.large_packets,
			    store->has_large_packets ? packets : 0);
}

static size_t on_disk_size(const struct scap_store *store)
{
	return store->options->max_flows * sizeof(*store->untracked_on_disk);
}

bool scap_store_init(struct scap_store *store, size_t memory, struct scap_error *error)
{
	uint32_t max_flows = (uint32_t)store->options->max_flows;
	void *table;

	TAILQ_INIT(&store->unlisted);
	for (int kind = 0; kind < SCAP_IDLE_KINDS; kind++)
		TAILQ_INIT(&store->idle[kind]);
	store->flows_size = scap_flow_table_size(max_flows, sizeof(struct scap_feed_flow));
	table = reserve(store, store->flows_size);
	if (table)
		scap_flow_table_init(&store->flows, table, max_flows, sizeof(struct scap_feed_flow),
				     store->options->flow_timeout_ms * SCAP_NS_PER_MS);
	store->untracked_on_disk = scap_memory_reserve_small(on_disk_size(store));
	if (!table || !store->untracked_on_disk || !init_pool(store, &store->packets, memory) ||
	    !init_pool(store, &store->reserve, RESERVE_SIZE) ||
	    !init_pool(store, &store->parked,
		       SCAP_MAX(memory / MEMORY_PER_PARKED_BYTE, LEAST_PARKED_POOL)))
		return scap_fail(error, "cannot reserve memory: %m; lower memory or max-flows");
	if (store->prefaulter)
		add_regions(store);
	return true;
}

void scap_store_destroy(struct scap_store *store)
{
	destroy_pool(&store->parked);
	destroy_pool(&store->reserve);
	destroy_pool(&store->packets);
	scap_memory_release(store->untracked_on_disk, on_disk_size(store));
	scap_memory_release(store->flows.buckets, store->flows_size);
}

struct scap_held_packet *scap_store_copy(struct scap_store *store,
					 const struct scap_feed_packet *view, int level,
					 enum scap_place place)
{
	size_t used = store->packets.arena.used;
	struct scap_held_packet *packet = scap_pool_alloc(
		&store->packets, (uint32_t)sizeof(*packet) + view->frame.captured_len);

	if (!packet)
		return NULL;
	/* An initializer for all of it would become a string instruction, which is slow to start.
	 */
	memset(&packet->next, 0, sizeof(*packet) - offsetof(struct scap_held_packet, next));
	packet->view = *view;
	packet->since_ms = store->now_ms;
	packet->size = (uint32_t)(store->packets.arena.used - used);
	packet->level = (uint8_t)level;
	packet->place = place;
	packet->view.frame.data = memcpy(packet->data, view->frame.data, view->frame.captured_len);
	store->bytes[level][place] += packet->size;
	store->has_large_packets |= packet->size > SCAP_ARENA_PAGE;
	return packet;
}

struct scap_held_packet *scap_store_copy_to_park(struct scap_store *store,
						 const struct scap_held_packet *model)
{
	const struct scap_frame *frame = &model->view.frame;
	struct scap_pool *pool = &store->parked;
	size_t used = pool->arena.used;
	struct scap_held_packet *packet =
		scap_pool_alloc(pool, (uint32_t)sizeof(*packet) + frame->captured_len);

	if (!packet)
		return NULL;
	*packet = *model;
	packet->view.frame.data = memcpy(packet->data, frame->data, frame->captured_len);
	packet->size = (uint32_t)(pool->arena.used - used);
	packet->place = SCAP_PLACE_PARKED;
	packet->mergeable = SCAP_NOT_MERGEABLE;
	packet->in_parking_pool = true;
	store->bytes[packet->level][packet->place] += packet->size;
	return packet;
}

struct scap_cold *scap_store_alloc_cold(struct scap_store *store, bool in_reserve)
{
	size_t used = store->packets.arena.used;
	struct scap_cold *cold =
		scap_pool_alloc(in_reserve ? &store->reserve : &store->packets, sizeof(*cold));

	store->cold_bytes += store->packets.arena.used - used;
	return cold;
}

void scap_store_free_cold(struct scap_store *store, struct scap_cold *cold)
{
	bool in_reserve = (uintptr_t)cold - (uintptr_t)store->reserve.memory < RESERVE_SIZE;
	size_t used = store->packets.arena.used;

	scap_pool_free(in_reserve ? &store->reserve : &store->packets, cold);
	store->cold_bytes -= used - store->packets.arena.used;
}

void scap_store_adopt(struct scap_store *store, struct scap_held_packet *packet, int level,
		      enum scap_place place)
{
	store->bytes[packet->level][packet->place] -= packet->size;
	store->bytes[level][place] += packet->size;
	packet->level = (uint8_t)level;
	packet->place = place;
}

void scap_store_move(struct scap_store *store, struct scap_held_packet *packet,
		     enum scap_place place)
{
	if (scap_wait_in(place) != scap_wait_in(packet->place)) {
		uint64_t *counts = scap_epochs_counts_of(&store->epochs, packet->view.number);

		counts[scap_wait_in(packet->place)]--;
		counts[scap_wait_in(place)]++;
	}
	store->bytes[packet->level][packet->place] -= packet->size;
	store->bytes[packet->level][place] += packet->size;
	packet->place = place;
}

void scap_store_free(struct scap_store *store, struct scap_held_packet *packet)
{
	store->bytes[packet->level][packet->place] -= packet->size;
	scap_pool_free(packet->in_parking_pool ? &store->parked : &store->packets, packet);
}

size_t scap_store_bytes_in(const struct scap_store *store, enum scap_place place)
{
	size_t bytes = 0;

	for (int level = 0; level < SCAP_LEVELS; level++)
		bytes += store->bytes[level][place];
	return bytes;
}
