/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Ladder step 2. A spill is the far end of a queue: blocks on disk, then the block being written,
 * then packets that are still in memory. Each level has one for heads and one for tails, which
 * hold packets that are admitted to their flows only when they come back. Deferred
 * packets, which have been admitted already, have one more.
 *
 * Once a flow has packets in a spill, its later ones follow them. A flow may go on from its
 * heads' spill to its tails', so no tail comes back while an older head of its level is away.
 * Unpaired packets follow those with which they have a pair of hosts in common, in the same way.
 *
 * A spool that has filled takes no further flows until the overload is over, and the shard works as
 * if it had none. What it holds is brought back at a pace, to be scanned and shed like the rest.
 * The shard's lock guards everything here.
 */
#ifndef SCAP_FEED_QUEUE_PAGING_H
#define SCAP_FEED_QUEUE_PAGING_H

#include <semaphore.h>

#include "lib/feed/store/store.h"
#include "lib/feed/store/unpaired.h"
#include "lib/spool/spool.h"

/* From the least valuable. */
#define SCAP_DEFERRED_SPILL 0
#define SCAP_SPILLS (1 + 2 * SCAP_LEVELS)
#define SCAP_NO_SPILL (-1)

/* Tails on their way to the disk are shed for one of so many parts of the flows at a time. */
#define SCAP_SPILL_PARTS 8

struct scap_spill {
	uint64_t packets; /* in all three parts */
	uint64_t on_disk;
	uint32_t blocks;
	uint32_t first_slot, last_slot;
	struct scap_fifo writing;
	struct scap_fifo outgoing;
	size_t outgoing_bytes;
	size_t outgoing_head_bytes; /* a spill of tails has some too, which follow them */
	uint8_t parts_to_shed;	    /* a bit for each part of the flows that may have tails here */
	uint8_t next_part;
};

struct scap_paging {
	struct scap_store *store;
	struct scap_spool *spool; /* may be NULL */

	size_t deferred_at_hand_bytes; /* of the deferred packets that are in no spill */
	struct scap_spill spills[SCAP_SPILLS];
	uint64_t packets;	    /* in the levels' spills */
	struct scap_span untracked; /* on disk */
	uint64_t flowless;	    /* of those, how many have not even a hot record */
	uint64_t on_disk;
	struct scap_spool_state disk; /* as of the last look */
	bool is_full;
	bool is_overdue;    /* it counts as full because of its backlog's age */
	bool engine_moves;  /* it has asked for packets since the spool became full */
	bool is_paced;	    /* tails are being cut, and owed_bytes grows */
	int64_t owed_bytes; /* are to come back from a full spool, whatever is at hand */
	bool closed;	    /* the pager must leave the shard alone */
	bool writer_sleeps, reader_sleeps;
	sem_t write_wanted, read_wanted;
	/* The number of each pair's latest unpaired packet in a spill of heads, and of tails. */
	uint64_t latest[SCAP_SPILLED_TAILS + 1][SCAP_HOST_PAIR_SLOTS];
};

static inline int scap_spill_of(int level, bool tail)
{
	return 1 + 2 * level + !tail;
}

static inline enum scap_spill_kind scap_spill_kind(int spill)
{
	if (spill == SCAP_DEFERRED_SPILL)
		return SCAP_SPILLED_DEFERRED;
	return spill % 2 ? SCAP_SPILLED_TAILS : SCAP_SPILLED_HEADS;
}

static inline unsigned int scap_spill_part_of(const struct scap_feed_flow *flow)
{
	return flow->core.number % SCAP_SPILL_PARTS;
}

/* Returns true if a backlog can wait on disk, and so for longer than max-delay. */
static inline bool scap_paging_is_open(const struct scap_paging *paging)
{
	return paging->disk.works && !paging->is_full;
}

/* change is 1 for a packet that joins outgoing, and -1 for one that leaves it. */
static inline void scap_spill_count_outgoing(struct scap_spill *spill,
					     const struct scap_held_packet *packet, int change)
{
	size_t bytes = (size_t)change * packet->size;

	spill->outgoing_bytes += bytes;
	spill->outgoing_head_bytes += packet->tail ? 0 : bytes;
}

/* The struct must have been zeroed, and given its first two members. */
void scap_paging_init(struct scap_paging *paging);
void scap_paging_destroy(struct scap_paging *paging);

/* Returns the spill in which a packet is to wait, or SCAP_NO_SPILL. flow may be NULL. */
int scap_paging_choose(const struct scap_paging *paging, const struct scap_feed_flow *flow,
		       const struct scap_frame *frame, int level, bool tail);

/* Returns true if a flow that has nothing paged may begin to. */
bool scap_paging_takes_flows(const struct scap_paging *paging);

/*
 * Is for each packet that arrives while tails are cut, and sets the pace of a full spool. If
 * nothing scans them, its tails come back only to make room for the packets that must follow them.
 * has_time is as for scap_scan_has_spare_time().
 */
void scap_paging_note_excess(struct scap_paging *paging, uint32_t bytes, bool scans, bool has_time);

bool scap_paging_takes_deferred(const struct scap_paging *paging);
bool scap_paging_has_room(const struct scap_paging *paging);
void scap_paging_append(struct scap_paging *paging, int spill, struct scap_held_packet *packet);

/* Takes the first outgoing packet, which counts as in the spill until it is forgotten. */
struct scap_held_packet *scap_paging_pop(struct scap_paging *paging, int spill);
void scap_paging_remember(struct scap_paging *paging, int spill,
			  const struct scap_held_packet *packet);
void scap_paging_forget(struct scap_paging *paging, int spill,
			const struct scap_held_packet *packet);

/* Returns true if the spill's packets up to this number may come back now. */
bool scap_paging_is_due(const struct scap_paging *paging, int spill, uint64_t number);

/* Wakes the pager if it has work. */
void scap_paging_prompt(struct scap_paging *paging);

/* Returns the spill that the pager should write a block of, or SCAP_NO_SPILL. */
int scap_paging_next_write(const struct scap_paging *paging);

/* Returns the spill that the pager should read a block of, or SCAP_NO_SPILL. */
int scap_paging_next_read(const struct scap_paging *paging);

/* Returns when the spill's oldest packet was captured, or UINT64_MAX if it is empty. */
uint64_t scap_paging_oldest_ns(const struct scap_paging *paging, int spill);

#endif
