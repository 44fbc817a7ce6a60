/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What a shard holds: its flows, its copies of packets, its counters and its time. Every other
 * module of the shard builds on it. The shard's lock guards it and them.
 */
#ifndef SCAP_FEED_STORE_STORE_H
#define SCAP_FEED_STORE_STORE_H

#include "core/arena.h"
#include "core/decode.h"
#include "core/flow_table.h"
#include "core/hash.h"
#include "lib/base/prefault.h"
#include "lib/feed/store/cold.h"
#include "lib/feed/store/epochs.h"
#include "lib/report/ledger.h"

#define SCAP_LOOSE_SKIPS 256

/* So many cold records take none of the packets' room, or a small memory would hold few flows. */
#define SCAP_COLD_ALLOWANCE 1024

/* In thousandths of a shard's memory. */
#define SCAP_MOST_COLD_FOR_NEW_FLOWS 250

/* How much of each side of a flow is on the spool as untracked packets. */
struct scap_untracked_on_disk {
	uint64_t bytes[2];
	uint32_t packets[2];
};

struct scap_store {
	const struct scap_options *options;
	struct scap_decoder decoder;
	struct scap_hash_secret secret;
	struct scap_ledger *ledger; /* may be NULL */
	struct scap_prefaulter
		*prefaulter; /* without one, memory comes in huge pages as it is touched */
	bool live;

	bool backlogged; /* as pressure.c has last found */
	bool stopping;	 /* the intake must wait for room no longer */
	uint32_t now_ms;
	uint64_t now_ns; /* as of the last tick */

	struct scap_flow_table flows;
	size_t flows_size;
	/* One for each hot record. They lie apart, so that they take RAM only once they are used.
	 */
	struct scap_untracked_on_disk *untracked_on_disk;
	struct scap_pool packets, parked;
	size_t bytes[SCAP_LEVELS][SCAP_PLACES];

	/* Cold records lie in a small reserve, and beyond that among the packets. */
	size_t cold_bytes; /* among the packets */
	struct scap_pool reserve;
	struct scap_flow_list idle[SCAP_IDLE_KINDS]; /* the longest idle first */
	uint32_t idle_count, dear_count;	     /* of all those lists, and of the last */
	const struct scap_feed_flow *admitting; /* is not idle, though it may have no packet yet */

	/* The arena takes small pieces from its start, and those of several pages from its end. */
	struct {
		struct scap_prefault_region buckets, flows, small_packets, large_packets;
	} growing;
	bool has_large_packets;

	struct scap_counters counters;
	struct scap_span untracked;	/* shed, and not yet in the ledger */
	struct scap_flow_list unlisted; /* oldest first */
	uint64_t latest_number;
	uint64_t latest_ns;  /* 0 if no packet has arrived since the last tick */
	uint64_t decided_ns; /* earlier packets have had their outcome */
	struct scap_epochs epochs;

	/* What flows without a cold record have had skipped since the last tick, by flow and side.
	 */
	struct scap_loose_skip {
		union scap_flow_key key;
		struct scap_span span; /* empty while the place is free */
		struct scap_range range;
		uint8_t client;
	} loose[SCAP_LOOSE_SKIPS];
};

/* The store must have been zeroed, and given its first six members. */
bool scap_store_init(struct scap_store *store, size_t memory, struct scap_error *error);
void scap_store_destroy(struct scap_store *store);

/* Is for each batch, and asks for the RAM that the next ones may need. */
void scap_store_prefault(struct scap_store *store);

/* Returns NULL if there is no room. */
struct scap_held_packet *scap_store_copy(struct scap_store *store,
					 const struct scap_feed_packet *view, int level,
					 enum scap_place place);

/* Copies into the pool for parked packets. Returns NULL if that has no room. */
struct scap_held_packet *scap_store_copy_to_park(struct scap_store *store,
						 const struct scap_held_packet *model);

/* Returns a record that is yet to be filled in, or NULL if there is no room. */
struct scap_cold *scap_store_alloc_cold(struct scap_store *store, bool in_reserve);
void scap_store_free_cold(struct scap_store *store, struct scap_cold *cold);

/* Books a packet that is in the inbox as one that has just been copied to this level and place. */
void scap_store_adopt(struct scap_store *store, struct scap_held_packet *packet, int level,
		      enum scap_place place);

void scap_store_move(struct scap_store *store, struct scap_held_packet *packet,
		     enum scap_place place);
void scap_store_free(struct scap_store *store, struct scap_held_packet *packet);
size_t scap_store_bytes_in(const struct scap_store *store, enum scap_place place);

/* Returns the flow that a packet pins, also if it is untracked for want of a cold record, or NULL.
 */
static inline struct scap_feed_flow *scap_store_pinned_by(const struct scap_store *store,
							  const struct scap_held_packet *packet)
{
	if (packet->flow || !packet->serial)
		return packet->flow;
	return (struct scap_feed_flow *)scap_flow_table_at(&store->flows, packet->flow_number);
}

static inline struct scap_untracked_on_disk *scap_store_on_disk(const struct scap_store *store,
								const struct scap_feed_flow *flow)
{
	return &store->untracked_on_disk[flow->core.number - 1];
}

/* Returns how many bytes the cold records leave for packets. It varies, so hold the lock. */
static inline size_t scap_store_capacity(const struct scap_store *store)
{
	return scap_arena_capacity(&store->packets.arena) - store->cold_bytes;
}

/* Returns how many of those are taken. */
static inline size_t scap_store_used(const struct scap_store *store)
{
	return store->packets.arena.used - store->cold_bytes;
}

/* Returns how long the packet has been in its queue, or 0 for NULL. */
static inline uint32_t scap_store_age_ms(const struct scap_store *store,
					 const struct scap_held_packet *packet)
{
	return packet ? store->now_ms - packet->since_ms : 0;
}

static inline enum scap_wait scap_wait_in(enum scap_place place)
{
	if (place == SCAP_PLACE_LOOKBACK || place == SCAP_PLACE_PARKED)
		return SCAP_WAIT_ASIDE;
	return place == SCAP_PLACE_DEFERRED ? SCAP_WAIT_DEFERRED : SCAP_WAIT_QUEUED;
}

static inline struct scap_packet scap_held_layout(const struct scap_store *store,
						  const struct scap_held_packet *packet)
{
	struct scap_packet layout;

	scap_decode(&store->decoder, packet->data, packet->view.frame.captured_len,
		    packet->view.frame.wire_len, &layout);
	return layout;
}

#endif
