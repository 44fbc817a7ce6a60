/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/base/key_map.h"

#include <stdlib.h>
#include <string.h>

#include "lib/base/system.h"

#define LEAST_CAPACITY 256U
#define GOLDEN_RATIO 0x9e3779b97f4a7c15ULL

void scap_key_map_init(struct scap_key_map *map, size_t record_size, uint32_t most)
{
	struct scap_error only_weaker;

	*map = (struct scap_key_map){ .record_size = record_size, .most = most };
	scap_secret_draw(&map->secret, &only_weaker);
}

void scap_key_map_clear(struct scap_key_map *map)
{
	if (map->slots)
		memset(map->slots, 0, 2 * (size_t)map->capacity * sizeof(*map->slots));
	map->count = 0;
}

void scap_key_map_free(struct scap_key_map *map)
{
	free(map->records);
	free(map->slots);
	map->records = NULL;
	map->slots = NULL;
	map->count = map->capacity = 0;
}

/* A slot holds a record's number plus one. At most half of them are in use. */
static uint32_t *slot_of(const struct scap_key_map *map, const union scap_flow_key *key)
{
	uint32_t mask = 2 * map->capacity - 1, at = scap_hash_flow(&map->secret, key) & mask;

	while (map->slots[at] && !scap_key_equal(scap_key_map_at(map, map->slots[at] - 1), key))
		at = (at + 1) & mask;
	return &map->slots[at];
}

void *scap_key_map_find(const struct scap_key_map *map, const union scap_flow_key *key)
{
	uint32_t slot = map->count ? *slot_of(map, key) : 0;

	return slot ? scap_key_map_at(map, slot - 1) : NULL;
}

static bool grow(struct scap_key_map *map)
{
	uint32_t capacity = SCAP_MAX(2 * map->capacity, LEAST_CAPACITY);
	uint8_t *records = reallocarray(map->records, capacity, map->record_size);
	uint32_t *slots = records ? calloc(2 * (size_t)capacity, sizeof(*slots)) : NULL;

	map->records = records ?: map->records;
	if (!slots)
		return false;
	free(map->slots);
	map->slots = slots;
	map->capacity = capacity;
	for (uint32_t i = 0; i < map->count; i++)
		*slot_of(map, scap_key_map_at(map, i)) = i + 1;
	return true;
}

void *scap_key_map_add(struct scap_key_map *map, const union scap_flow_key *key)
{
	uint64_t mixed =
		(key->word[0] ^ scap_rotate(key->word[2], 32) ^ key->word[1] ^ key->word[4]) *
		GOLDEN_RATIO;
	uint32_t *recent = &map->recent[mixed >> (64 - SCAP_KEY_MAP_RECENT_BITS)], *slot;

	if (*recent < map->count && scap_key_equal(scap_key_map_at(map, *recent), key))
		return scap_key_map_at(map, *recent);
	if (map->count == map->capacity && !grow(map))
		return NULL;
	slot = slot_of(map, key);
	if (!*slot) {
		if (map->count == map->most)
			return NULL;
		memset(scap_key_map_at(map, map->count), 0, map->record_size);
		memcpy(scap_key_map_at(map, map->count), key, sizeof(*key));
		*slot = ++map->count;
	}
	*recent = *slot - 1;
	return scap_key_map_at(map, *recent);
}
