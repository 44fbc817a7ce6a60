/* SPDX-License-Identifier: GPL-2.0-only */
/* A lane's copies of packets, and whose share of the memory each of them takes. */
#include <string.h>

#include "lib/base/system.h"
#include "lib/feed/shard/shard.h"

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

struct scap_held_packet *scap_lane_copy_to_park(struct scap_lane *lane,
						const struct scap_held_packet *model)
{
	const struct scap_frame *frame = &model->view.frame;
	struct scap_pool *pool = &lane->parking.pool;
	size_t used = pool->arena.used;
	struct scap_held_packet *packet =
		scap_pool_alloc(pool, (uint32_t)sizeof(*packet) + frame->captured_len);

	if (!packet)
		return NULL;
	*packet = *model;
	packet->view.frame.data = memcpy(packet->data, frame->data, frame->captured_len);
	packet->size = (uint32_t)(pool->arena.used - used);
	packet->place = SCAP_PLACE_PARKED;
	packet->plain = SCAP_NOT_PLAIN;
	packet->in_parking_pool = true;
	lane->level[packet->level].bytes[packet->place] += packet->size;
	return packet;
}

void scap_lane_move(struct scap_lane *lane, struct scap_held_packet *packet, enum scap_place place)
{
	if (scap_wait_in(place) != scap_wait_in(packet->place)) {
		uint64_t *counts = scap_epochs_counts_of(&lane->epochs, packet->view.number);

		counts[scap_wait_in(packet->place)]--;
		counts[scap_wait_in(place)]++;
	}
	lane->level[packet->level].bytes[packet->place] -= packet->size;
	lane->level[packet->level].bytes[place] += packet->size;
	packet->place = place;
}

void scap_lane_free(struct scap_lane *lane, struct scap_held_packet *packet)
{
	lane->level[packet->level].bytes[packet->place] -= packet->size;
	scap_pool_free(packet->in_parking_pool ? &lane->parking.pool : &lane->packets, packet);
}

size_t scap_lane_bytes_in(const struct scap_lane *lane, enum scap_place place)
{
	size_t bytes = 0;

	for (int level = 0; level < SCAP_LEVELS; level++)
		bytes += lane->level[level].bytes[place];
	return bytes;
}
