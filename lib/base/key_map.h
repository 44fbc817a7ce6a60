/* SPDX-License-Identifier: GPL-2.0-only */
/* A bounded hash table of records that begin with a flow's key. Records are never removed. */
#ifndef SCAP_BASE_KEY_MAP_H
#define SCAP_BASE_KEY_MAP_H

#include "core/hash.h"

#define SCAP_KEY_MAP_RECENT_BITS 9

/* Records are numbered from 0 in their order of addition, and move when the table grows. */
struct scap_key_map {
	uint8_t *records;
	uint32_t *slots;
	size_t record_size;
	uint32_t count, capacity, most;
	/* These spare a busy flow the keyed hash. Whoever makes them collide only brings that back.
	 */
	uint32_t recent[1 << SCAP_KEY_MAP_RECENT_BITS];
	struct scap_hash_secret secret;
};

void scap_key_map_init(struct scap_key_map *map, size_t record_size, uint32_t most);

/* Each leaves the table empty, and fit for use. The first keeps its memory. */
void scap_key_map_clear(struct scap_key_map *map);
void scap_key_map_free(struct scap_key_map *map);

/* Returns NULL if there is no such record. */
void *scap_key_map_find(const struct scap_key_map *map, const union scap_flow_key *key);

/* Returns the record, which is zeros behind its key if it is new. NULL if there is no room. */
void *scap_key_map_add(struct scap_key_map *map, const union scap_flow_key *key);

static inline void *scap_key_map_at(const struct scap_key_map *map, uint32_t number)
{
	return map->records + number * map->record_size;
}

static inline uint32_t scap_key_map_number(const struct scap_key_map *map, const void *record)
{
	return (uint32_t)((size_t)((const uint8_t *)record - map->records) / map->record_size);
}

#endif
