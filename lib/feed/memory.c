/* SPDX-License-Identifier: GPL-2.0-only */
/* A lane's copies of packets, and whose share of the memory each of them takes. */
#include <string.h>

#include "lib/base/system.h"
#include "lib/feed/lane.h"

bool scap_lane_pool_init(struct scap_pool *pool, size_t size)
{
	void *memory = scap_memory_reserve(scap_pool_size(size));

	if (memory)
		scap_pool_init(pool, memory, size);
	return memory != NULL;
}

void scap_lane_pool_destroy(struct scap_pool *pool)
{
	scap_memory_release(pool->memory, scap_pool_size(scap_arena_capacity(&pool->arena)));
}

struct scap_held_packet *scap_lane_copy(struct scap_lane *lane, const struct scap_feed_packet *view,
					int level, enum scap_place place)
{
	size_t used = lane->packets.arena.used;
	struct scap_held_packet *packet = scap_pool_alloc(
		&lane->packets, (uint32_t)sizeof(*packet) + view->frame.captured_len);

	if (!packet)
		return NULL;
	*packet = (struct scap_held_packet){
		.view = *view,
		.since_ms = lane->now_ms,
		.size = (uint32_t)(lane->packets.arena.used - used),
		.level = (uint8_t)level,
		.place = place,
	};
	packet->view.frame.data = memcpy(packet->data, view->frame.data, view->frame.captured_len);
	lane->level[level].bytes[place] += packet->size;
	return packet;
}

struct scap_held_packet *scap_lane_resize(struct scap_lane *lane,
					  const struct scap_held_packet *model, uint32_t len)
{
	struct scap_pool *pool = &lane->packets;
	uint32_t size = (uint32_t)sizeof(*model) + len;
	struct scap_held_packet *packet = scap_pool_alloc(pool, size);

	if (!packet) {
		pool = &lane->rescuing.spare;
		packet = scap_pool_alloc(pool, size);
	}
	if (!packet)
		return NULL;
	*packet = *model;
	packet->view.frame.data = packet->data;
	packet->view.frame.captured_len = packet->view.frame.wire_len = len;
	packet->size = scap_arena_size_of(&pool->arena, (size_t)((uint8_t *)packet - pool->memory));
	packet->spare = pool != &lane->packets;
	lane->level[packet->level].bytes[packet->place] += packet->size;
	return packet;
}

void scap_lane_move(struct scap_lane *lane, struct scap_held_packet *packet, enum scap_place place)
{
	lane->level[packet->level].bytes[packet->place] -= packet->size;
	lane->level[packet->level].bytes[place] += packet->size;
	packet->place = place;
}

void scap_lane_free(struct scap_lane *lane, struct scap_held_packet *packet)
{
	lane->level[packet->level].bytes[packet->place] -= packet->size;
	scap_pool_free(packet->spare ? &lane->rescuing.spare : &lane->packets, packet);
}

size_t scap_lane_deferred_bytes(const struct scap_lane *lane)
{
	size_t bytes = 0;

	for (int level = 0; level < SCAP_LEVELS; level++)
		bytes += lane->level[level].bytes[SCAP_PLACE_DEFERRED];
	return bytes;
}
