/* SPDX-License-Identifier: GPL-2.0-only */
/* A lane's copies of packets, and whose share of the memory each of them takes. */
#include <string.h>

#include "lib/feed/lane.h"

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
	size_t used = lane->packets.arena.used;
	struct scap_held_packet *packet =
		scap_pool_alloc(&lane->packets, (uint32_t)sizeof(*packet) + len);

	if (!packet)
		return NULL;
	*packet = *model;
	packet->view.frame.data = packet->data;
	packet->view.frame.captured_len = packet->view.frame.wire_len = len;
	packet->size = (uint32_t)(lane->packets.arena.used - used);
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
	scap_pool_free(&lane->packets, packet);
}

size_t scap_lane_deferred_bytes(const struct scap_lane *lane)
{
	size_t bytes = 0;

	for (int level = 0; level < SCAP_LEVELS; level++)
		bytes += lane->level[level].bytes[SCAP_PLACE_DEFERRED];
	return bytes;
}
