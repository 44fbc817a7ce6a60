/* SPDX-License-Identifier: GPL-2.0-only */
/* Decides which packets wait in a spill, and when they go to the disk and come back. */
#include "lib/feed/queue/paging.h"

/* In thousandths of a shard's memory. The first three are what a queue keeps at hand. */
#define TAILS_AT_HAND 125
#define HEADS_AT_HAND 200
#define DEFERRED_AT_HAND 100
#define ALL_AT_HAND 450
#define MORE_FOR_EACH_LEVEL 20
#define WRITE_FROM 350
#define MOST_OUTGOING 500 /* beyond that the disk is too slow, and further flows stay in memory */
#define WRITE_PARTS_FROM 600 /* what is left until tails are cut is the disk's buffer */
#define SPILL_UNTIL 950	     /* the rest is for what comes back */

/* In thousandths of the spool. The rest is for those who have done no harm. */
#define DEFERRED_ON_DISK 500

/*
 * A full spool adds this part to the work of an intake that is busy already. With time to spare it
 * keeps up with the arrivals, since hits that came back late would find the memory full of heads.
 * An engine that stands still has no use for them, and on disk they outlast a stop.
 */
#define ARRIVED_PER_RETURNED_BYTE 8

void scap_paging_init(struct scap_paging *paging)
{
	sem_init(&paging->write_wanted, 0, 0);
	sem_init(&paging->read_wanted, 0, 0);
	if (paging->spool)
		paging->disk = scap_spool_state(paging->spool);
}

void scap_paging_destroy(struct scap_paging *paging)
{
	sem_destroy(&paging->read_wanted);
	sem_destroy(&paging->write_wanted);
}

static bool is_past(const struct scap_paging *paging, size_t bytes, size_t thousandths)
{
	return bytes >= scap_store_capacity(paging->store) / 1000 * thousandths;
}

/* Whether the queue behind this spill has all that it should keep at hand. */
static bool is_stocked(const struct scap_paging *paging, int spill)
{
	bool tail = scap_spill_kind(spill) == SCAP_SPILLED_TAILS;
	int own = (spill - 1) / 2;
	size_t alike = 0, all = 0;

	if (spill == SCAP_DEFERRED_SPILL)
		return is_past(paging, paging->deferred_at_hand_bytes, DEFERRED_AT_HAND);
	for (int level = 0; level < SCAP_LEVELS; level++) {
		const size_t *bytes = paging->store->bytes[level];

		all += bytes[SCAP_PLACE_HEADS] + bytes[SCAP_PLACE_TAILS];
		if (level >= own)
			alike += bytes[tail ? SCAP_PLACE_TAILS : SCAP_PLACE_HEADS];
	}
	return is_past(paging, alike, tail ? TAILS_AT_HAND : HEADS_AT_HAND) ||
	       is_past(paging, all, ALL_AT_HAND + MORE_FOR_EACH_LEVEL * (size_t)own);
}

static const struct scap_spool_block *first_block(const struct scap_paging *paging,
						  const struct scap_spill *spill)
{
	return spill->blocks ? &scap_spool_slot(paging->spool, spill->first_slot)->block : NULL;
}

static const struct scap_held_packet *first_in_memory(const struct scap_spill *spill)
{
	return spill->writing.first ? spill->writing.first : spill->outgoing.first;
}

/* Returns UINT64_MAX if the spill is empty. */
static uint64_t oldest_number(const struct scap_paging *paging, int spill)
{
	const struct scap_spool_block *block = first_block(paging, &paging->spills[spill]);
	const struct scap_held_packet *packet = first_in_memory(&paging->spills[spill]);

	if (block)
		return block->lowest_number;
	return packet ? packet->view.number : UINT64_MAX;
}

/* Whether the spill has a packet of this flow, or one that has any of these pairs of hosts. */
static bool must_follow(const struct scap_paging *paging, int spill,
			const struct scap_feed_flow *flow, const struct scap_host_pairs *pairs)
{
	enum scap_spill_kind kind = scap_spill_kind(spill);

	for (int i = 0; i < pairs->count && !scap_opens_tuple(flow, pairs); i++)
		if (paging->latest[kind][pairs->slot[i]] >= oldest_number(paging, spill))
			return true;
	return flow && flow->cold->spilled.packets[kind];
}

bool scap_paging_takes_flows(const struct scap_paging *paging)
{
	return scap_paging_is_open(paging) &&
	       !is_past(paging, scap_store_bytes_in(paging->store, SCAP_PLACE_SPILL),
			MOST_OUTGOING);
}

static bool holds_heads(const struct scap_paging *paging)
{
	for (int level = 0; level < SCAP_LEVELS; level++)
		if (paging->spills[scap_spill_of(level, false)].packets)
			return true;
	return false;
}

void scap_paging_note_excess(struct scap_paging *paging, uint32_t bytes, bool scans, bool has_time)
{
	uint32_t owed =
		has_time && paging->engine_moves ? bytes : bytes / ARRIVED_PER_RETURNED_BYTE;

	paging->is_paced = paging->is_full && paging->packets &&
			   (scans || paging->disk.fill == 1000 || holds_heads(paging));
	if (paging->is_paced)
		paging->owed_bytes =
			SCAP_MIN(paging->owed_bytes + owed, scap_spool_block_size(paging->spool));
}

int scap_paging_choose(const struct scap_paging *paging, const struct scap_feed_flow *flow,
		       const struct scap_frame *frame, int level, bool tail)
{
	const struct scap_spill *spills = paging->spills;
	int heads = scap_spill_of(level, false), own = scap_spill_of(level, tail);
	struct scap_host_pairs pairs = { 0 };

	if (!paging->store->backlogged)
		return SCAP_NO_SPILL;
	if (scap_is_unpaired(flow) && paging->packets)
		pairs = scap_host_pairs_of(&paging->store->decoder, frame);
	if (must_follow(paging, scap_spill_of(level, true), flow, &pairs))
		return scap_spill_of(level, true);
	if (must_follow(paging, heads, flow, &pairs))
		return own;
	if (!scap_paging_takes_flows(paging))
		return SCAP_NO_SPILL;
	return spills[own].packets || spills[heads].packets || is_stocked(paging, own) ?
		       own :
		       SCAP_NO_SPILL;
}

bool scap_paging_takes_deferred(const struct scap_paging *paging)
{
	return paging->spills[SCAP_DEFERRED_SPILL].packets ||
	       is_stocked(paging, SCAP_DEFERRED_SPILL);
}

bool scap_paging_has_room(const struct scap_paging *paging)
{
	return !is_past(paging, scap_store_used(paging->store), SPILL_UNTIL);
}

static void count(struct scap_paging *paging, int spill, const struct scap_held_packet *packet,
		  int change)
{
	paging->spills[spill].packets += (uint64_t)change;
	if (spill == SCAP_DEFERRED_SPILL)
		return;
	paging->packets += (uint64_t)change;
	if (packet->flow)
		packet->flow->cold->spilled.packets[scap_spill_kind(spill)] += (uint32_t)change;
}

void scap_paging_append(struct scap_paging *paging, int spill, struct scap_held_packet *packet)
{
	struct scap_host_pairs pairs = { 0 };

	if (spill != SCAP_DEFERRED_SPILL && scap_is_unpaired(packet->flow))
		pairs = scap_host_pairs_of(&paging->store->decoder, &packet->view.frame);
	/* One that comes out of a lookback is older than those ahead of it in the spill. */
	for (int i = 0; i < pairs.count; i++)
		paging->latest[scap_spill_kind(spill)][pairs.slot[i]] =
			paging->store->latest_number;
	scap_fifo_append(&paging->spills[spill].outgoing, packet);
	scap_spill_count_outgoing(&paging->spills[spill], packet, 1);
	if (packet->flow && packet->tail && packet->segment.len)
		paging->spills[spill].parts_to_shed |= 1 << scap_spill_part_of(packet->flow);
	count(paging, spill, packet, 1);
}

struct scap_held_packet *scap_paging_pop(struct scap_paging *paging, int spill)
{
	struct scap_held_packet *packet = scap_fifo_pop(&paging->spills[spill].outgoing);

	if (packet)
		scap_spill_count_outgoing(&paging->spills[spill], packet, -1);
	return packet;
}

void scap_paging_remember(struct scap_paging *paging, int spill,
			  const struct scap_held_packet *packet)
{
	count(paging, spill, packet, 1);
}

void scap_paging_forget(struct scap_paging *paging, int spill,
			const struct scap_held_packet *packet)
{
	count(paging, spill, packet, -1);
}

uint64_t scap_paging_oldest_ns(const struct scap_paging *paging, int spill)
{
	const struct scap_spool_block *block = first_block(paging, &paging->spills[spill]);
	const struct scap_held_packet *packet = first_in_memory(&paging->spills[spill]);

	if (block)
		return block->start_ns;
	return packet ? packet->view.frame.time_ns : UINT64_MAX;
}

bool scap_paging_is_due(const struct scap_paging *paging, int spill, uint64_t number)
{
	if (scap_spill_kind(spill) == SCAP_SPILLED_TAILS &&
	    oldest_number(paging, spill + 1) < number)
		return false;
	/* What comes back may be deferred faster than the disk takes it, and would then be shed. */
	if (spill != SCAP_DEFERRED_SPILL && scap_paging_next_write(paging) == SCAP_DEFERRED_SPILL)
		return false;
	return !is_stocked(paging, spill) ||
	       (paging->owed_bytes > 0 && spill != SCAP_DEFERRED_SPILL);
}

int scap_paging_next_read(const struct scap_paging *paging)
{
	for (int index = SCAP_SPILLS - 1; paging->on_disk && index >= 0; index--) {
		const struct scap_spool_block *block = first_block(paging, &paging->spills[index]);

		if (block && scap_paging_is_due(paging, index, block->highest_number))
			return index;
	}
	return SCAP_NO_SPILL;
}

int scap_paging_next_write(const struct scap_paging *paging)
{
	int largest = SCAP_NO_SPILL;
	size_t most = 0;

	if (!paging->disk.works || paging->disk.fill == 1000 ||
	    !is_past(paging, scap_store_used(paging->store), WRITE_FROM))
		return SCAP_NO_SPILL;
	for (int index = 0; index < SCAP_SPILLS; index++) {
		const struct scap_spill *spill = &paging->spills[index];

		if (index == SCAP_DEFERRED_SPILL &&
		    (uint64_t)spill->blocks * paging->store->options->threads * 1000 >=
			    (uint64_t)paging->disk.slots * DEFERRED_ON_DISK)
			continue;
		/* The rest of a full spool is for what cannot be shed. */
		if (paging->is_full && scap_spill_kind(index) == SCAP_SPILLED_TAILS &&
		    spill->outgoing_head_bytes < spill->outgoing_bytes / 2)
			continue;
		/* A packet takes up to an eighth more in memory than on disk. */
		if (spill->outgoing_bytes >= scap_spool_block_size(paging->spool) / 8 * 9)
			return index;
		if (spill->outgoing_bytes > most) {
			most = spill->outgoing_bytes;
			largest = index;
		}
	}
	/* Many spills with a little each must not fill the memory between them. */
	return is_past(paging, scap_store_used(paging->store), WRITE_PARTS_FROM) &&
			       most >= scap_spool_block_size(paging->spool) / 4 ?
		       largest :
		       SCAP_NO_SPILL;
}

void scap_paging_prompt(struct scap_paging *paging)
{
	if (paging->writer_sleeps && scap_paging_next_write(paging) != SCAP_NO_SPILL) {
		paging->writer_sleeps = false;
		sem_post(&paging->write_wanted);
	}
	if (paging->reader_sleeps && scap_paging_next_read(paging) != SCAP_NO_SPILL) {
		paging->reader_sleeps = false;
		sem_post(&paging->read_wanted);
	}
}
