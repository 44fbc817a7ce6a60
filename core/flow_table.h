/* SPDX-License-Identifier: GPL-2.0-only */
/* A bounded hash table of flows, kept in order of last use. The caller locks. */
#ifndef SCAP_CORE_FLOW_TABLE_H
#define SCAP_CORE_FLOW_TABLE_H

#include "core/clock.h"
#include "core/flow.h"
#include "core/frame.h"

/* Moving a flow writes to three others, so a busy one moves only every 2^27 ns (134 ms). */
#define SCAP_ORDER_GRAIN_BITS 27

/* One list for each state, and one for flows that are self_timed. */
#define SCAP_FLOW_LISTS (SCAP_FLOW_STATES + 1)

/*
 * Links are record numbers, counted from 1 so that zeroed memory is an empty table. The
 * buckets in use grow one at a time (linear hashing), so a vast table costs nothing until
 * it fills, and never stalls to rehash.
 */
struct scap_flow_table {
	uint32_t *buckets;
	uint8_t *records;
	size_t record_size;
	uint32_t bucket_mask;
	uint32_t split; /* buckets below this have been divided by one more bit of the hash */
	uint32_t capacity;
	uint32_t count;	    /* of flows that can be found */
	uint32_t ever_used; /* later records have never been touched, and cost no RAM */
	uint32_t free;
	struct {
		uint32_t oldest, newest, count;
	} lists[SCAP_FLOW_LISTS];
	uint64_t timeout_ns[SCAP_FLOW_STATES];
	struct scap_packet_clock clock; /* set by each call that is given the time */
};

/* record_size is that of the owner's struct, which starts with a struct scap_flow. */
size_t scap_flow_table_size(uint32_t capacity, size_t record_size);
void scap_flow_table_init(struct scap_flow_table *table, void *zeroed, uint32_t capacity,
			  size_t record_size, uint64_t idle_timeout_ns);

SCAP_INLINE struct scap_flow *scap_flow_table_at(const struct scap_flow_table *table,
						 uint32_t number)
{
	return (struct scap_flow *)(table->records + (size_t)(number - 1) * table->record_size);
}

/* The time to give the table for this frame. */
SCAP_INLINE uint64_t scap_flow_table_time(const struct scap_flow_table *table,
					  const struct scap_frame *frame)
{
	return frame->flags & SCAP_FRAME_STRAY_TIME && table->clock.now_ns ? table->clock.now_ns :
									     frame->time_ns;
}

SCAP_INLINE uint32_t *scap_flow_table_bucket(const struct scap_flow_table *table, uint32_t hash)
{
	uint32_t index = hash & table->bucket_mask;

	return &table->buckets[index < table->split ? hash & (table->bucket_mask * 2 + 1) : index];
}

/* Two passes over a batch, before the lookups, overlap their cache misses. */
SCAP_INLINE void scap_flow_table_prefetch(const struct scap_flow_table *table, uint32_t hash)
{
	__builtin_prefetch(scap_flow_table_bucket(table, hash));
}

SCAP_INLINE void scap_flow_table_prefetch_number(const struct scap_flow_table *table,
						 uint32_t number)
{
	for (size_t at = 0; number && at < table->record_size; at += 64)
		__builtin_prefetch((const uint8_t *)scap_flow_table_at(table, number) + at);
	/* A record need not start on a cache line. */
	if (number)
		__builtin_prefetch((const uint8_t *)scap_flow_table_at(table, number + 1) - 1);
}

SCAP_INLINE void scap_flow_table_prefetch_record(const struct scap_flow_table *table, uint32_t hash)
{
	scap_flow_table_prefetch_number(table, *scap_flow_table_bucket(table, hash));
}

SCAP_INLINE void scap_flow_table_prefetch_neighbours(const struct scap_flow_table *table,
						     const struct scap_flow *flow, uint64_t now_ns)
{
	if (!((flow->last_ns ^ now_ns) >> SCAP_ORDER_GRAIN_BITS))
		return;
	if (flow->older)
		__builtin_prefetch(&scap_flow_table_at(table, flow->older)->newer, 1);
	if (flow->newer)
		__builtin_prefetch(&scap_flow_table_at(table, flow->newer)->older, 1);
}

struct scap_flow *scap_flow_table_find(const struct scap_flow_table *table,
				       const union scap_flow_key *key, uint32_t hash);

/* Returns a zeroed record, or NULL if the table is full. */
struct scap_flow *scap_flow_table_insert(struct scap_flow_table *table,
					 const union scap_flow_key *key, uint32_t hash,
					 uint64_t now_ns);

/* Notes activity, and any change of state. */
void scap_flow_table_touch(struct scap_flow_table *table, struct scap_flow *flow, uint64_t now_ns);

/* Notes a change of self_timed, which is no activity. */
void scap_flow_table_relist(struct scap_flow_table *table, struct scap_flow *flow);

/* These two name a flow, or none; the caller finishes with it and removes it. */
struct scap_flow *scap_flow_table_expired(struct scap_flow_table *table, uint64_t now_ns);
struct scap_flow *scap_flow_table_victim(struct scap_flow_table *table);

/* Names a victim among the flows in one state, or none. */
struct scap_flow *scap_flow_table_victim_in(struct scap_flow_table *table,
					    enum scap_flow_state state);

/* Leaves the record with an IP version of 0, by which a stale reference can tell. */
void scap_flow_table_remove(struct scap_flow_table *table, struct scap_flow *flow);

/* The same in two steps, for a record that is still in use after its flow has ended. */
void scap_flow_table_detach(struct scap_flow_table *table, struct scap_flow *flow);
void scap_flow_table_free(struct scap_flow_table *table, struct scap_flow *flow);

#endif
