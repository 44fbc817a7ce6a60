/* SPDX-License-Identifier: GPL-2.0-only */
/* Decides which packets wait in a spill, and when they go to the disk and come back. */
#include "lib/feed/shard/shard.h"

/* In thousandths of a lane's memory. The first three are what a queue keeps at hand. */
#define TAILS_AT_HAND 125
#define HEADS_AT_HAND 200
#define DEFERRED_AT_HAND 100
#define ALL_AT_HAND 450
#define MORE_FOR_EACH_LEVEL 20
#define WRITE_FROM 350
#define WRITE_PARTS_FROM 700
#define SPILL_UNTIL 950 /* the rest is for what comes back */

/* In thousandths of the spool. The rest is for those who have done no harm. */
#define DEFERRED_ON_DISK 500

#define RETURNS_PER_REFILL 256

static bool is_past(const struct scap_lane *lane, size_t bytes, size_t thousandths)
{
	return bytes >= scap_arena_capacity(&lane->packets.arena) / 1000 * thousandths;
}

/* Whether the queue behind this spill has all that it should keep at hand. */
static bool is_stocked(const struct scap_lane *lane, int spill)
{
	bool tail = scap_spill_kind(spill) == SCAP_AWAY_TAILS;
	int own = (spill - 1) / 2;
	size_t alike = 0, all = 0;

	if (spill == SCAP_DEFERRED_SPILL)
		return is_past(lane, lane->deferral.at_hand_bytes, DEFERRED_AT_HAND);
	for (int level = 0; level < SCAP_LEVELS; level++) {
		const size_t *bytes = lane->level[level].bytes;

		all += bytes[SCAP_PLACE_HEADS] + bytes[SCAP_PLACE_TAILS];
		if (level >= own)
			alike += bytes[tail ? SCAP_PLACE_TAILS : SCAP_PLACE_HEADS];
	}
	return is_past(lane, alike, tail ? TAILS_AT_HAND : HEADS_AT_HAND) ||
	       is_past(lane, all, ALL_AT_HAND + MORE_FOR_EACH_LEVEL * (size_t)own);
}

static const struct scap_spool_block *first_block(const struct scap_lane *lane,
						  const struct scap_spill *spill)
{
	return spill->blocks ? &scap_spool_slot(lane->config.spool, spill->first_slot)->block :
			       NULL;
}

static const struct scap_held_packet *first_in_memory(const struct scap_spill *spill)
{
	return spill->writing.first ? spill->writing.first : spill->outgoing.first;
}

/* Returns UINT64_MAX if the spill is empty. */
static uint64_t oldest_number(const struct scap_lane *lane, int spill)
{
	const struct scap_spool_block *block = first_block(lane, &lane->paging.spills[spill]);
	const struct scap_held_packet *packet = first_in_memory(&lane->paging.spills[spill]);

	if (block)
		return block->lowest_number;
	return packet ? packet->view.number : UINT64_MAX;
}

/* Whether the spill has a packet of this flow, or one that has any of these pairs of hosts. */
static bool must_follow(const struct scap_lane *lane, int spill, const struct scap_feed_flow *flow,
			const struct scap_host_pairs *pairs)
{
	enum scap_away kind = scap_spill_kind(spill);

	for (int i = 0; i < pairs->count && !scap_opens_tuple(flow, pairs); i++)
		if (lane->paging.latest[kind][pairs->slot[i]] >= oldest_number(lane, spill))
			return true;
	return flow && flow->away.packets[kind];
}

int scap_paging_choose(const struct scap_lane *lane, const struct scap_feed_flow *flow,
		       const struct scap_frame *frame, int level, bool tail)
{
	const struct scap_spill *spills = lane->paging.spills;
	int heads = scap_spill_of(level, false), own = scap_spill_of(level, tail);
	struct scap_host_pairs pairs = { 0 };

	if (!lane->backlogged)
		return SCAP_NO_SPILL;
	if (scap_is_unpaired(flow) && lane->paging.packets)
		pairs = scap_host_pairs_of(&lane->config.decoder, frame);
	if (must_follow(lane, scap_spill_of(level, true), flow, &pairs))
		return scap_spill_of(level, true);
	if (must_follow(lane, heads, flow, &pairs))
		return own;
	if (!lane->paging.disk.works || lane->paging.disk.fill == 1000)
		return SCAP_NO_SPILL;
	return spills[own].packets || spills[heads].packets || is_stocked(lane, own) ?
		       own :
		       SCAP_NO_SPILL;
}

bool scap_paging_takes_deferred(const struct scap_lane *lane)
{
	return lane->paging.spills[SCAP_DEFERRED_SPILL].packets ||
	       is_stocked(lane, SCAP_DEFERRED_SPILL);
}

bool scap_paging_has_room(const struct scap_lane *lane)
{
	return !is_past(lane, lane->packets.arena.used, SPILL_UNTIL);
}

static void count(struct scap_lane *lane, int spill, const struct scap_held_packet *packet,
		  int change)
{
	lane->paging.spills[spill].packets += (uint64_t)change;
	if (spill == SCAP_DEFERRED_SPILL)
		return;
	lane->paging.packets += (uint64_t)change;
	if (packet->flow)
		packet->flow->away.packets[scap_spill_kind(spill)] += (uint32_t)change;
}

void scap_paging_append(struct scap_lane *lane, int spill, struct scap_held_packet *packet)
{
	struct scap_host_pairs pairs = { 0 };

	if (spill != SCAP_DEFERRED_SPILL && scap_is_unpaired(packet->flow))
		pairs = scap_host_pairs_of(&lane->config.decoder, &packet->view.frame);
	/* One that comes out of a lookback is older than those ahead of it in the spill. */
	for (int i = 0; i < pairs.count; i++)
		lane->paging.latest[scap_spill_kind(spill)][pairs.slot[i]] = lane->latest_number;
	scap_fifo_append(&lane->paging.spills[spill].outgoing, packet);
	scap_spill_count_outgoing(&lane->paging.spills[spill], packet, 1);
	lane->paging.spills[spill].has_payload |= packet->tail && packet->segment.len;
	count(lane, spill, packet, 1);
}

struct scap_held_packet *scap_paging_pop(struct scap_lane *lane, int spill)
{
	struct scap_held_packet *packet = scap_fifo_pop(&lane->paging.spills[spill].outgoing);

	if (packet)
		scap_spill_count_outgoing(&lane->paging.spills[spill], packet, -1);
	return packet;
}

void scap_paging_forget(struct scap_lane *lane, int spill, const struct scap_held_packet *packet)
{
	count(lane, spill, packet, -1);
}

void scap_paging_bring_back(struct scap_lane *lane, int spill, struct scap_held_packet *packet)
{
	scap_paging_forget(lane, spill, packet);
	if (spill == SCAP_DEFERRED_SPILL) {
		scap_deferral_keep_at_hand(lane, packet);
		return;
	}
	scap_queue_reorder(&lane->queue);
	scap_place_returning(lane, packet);
}

uint64_t scap_paging_oldest_ns(const struct scap_lane *lane, int spill)
{
	const struct scap_spool_block *block = first_block(lane, &lane->paging.spills[spill]);
	const struct scap_held_packet *packet = first_in_memory(&lane->paging.spills[spill]);

	if (block)
		return block->start_ns;
	return packet ? packet->view.frame.time_ns : UINT64_MAX;
}

/* Whether the packets up to this number may come back now. */
static bool is_due(const struct scap_lane *lane, int spill, uint64_t number)
{
	if (scap_spill_kind(spill) == SCAP_AWAY_TAILS && oldest_number(lane, spill + 1) < number)
		return false;
	/* What comes back may be deferred faster than the disk takes it, and would then be shed. */
	if (spill != SCAP_DEFERRED_SPILL && scap_paging_next_write(lane) == SCAP_DEFERRED_SPILL)
		return false;
	return !is_stocked(lane, spill);
}

void scap_paging_refill(struct scap_lane *lane)
{
	int left = RETURNS_PER_REFILL;

	if (!lane->paging.packets && !lane->paging.spills[SCAP_DEFERRED_SPILL].packets)
		return;
	for (int index = SCAP_SPILLS - 1; index >= 0; index--) {
		const struct scap_spill *spill = &lane->paging.spills[index];

		for (; left && !spill->blocks && !spill->writing.first && spill->outgoing.first &&
		       is_due(lane, index, spill->outgoing.first->view.number);
		     left--)
			scap_paging_bring_back(lane, index, scap_paging_pop(lane, index));
	}
	scap_paging_prompt(lane);
}

int scap_paging_next_read(const struct scap_lane *lane)
{
	for (int index = SCAP_SPILLS - 1; lane->paging.on_disk && index >= 0; index--) {
		const struct scap_spool_block *block =
			first_block(lane, &lane->paging.spills[index]);

		if (block && is_due(lane, index, block->highest_number))
			return index;
	}
	return SCAP_NO_SPILL;
}

int scap_paging_next_write(const struct scap_lane *lane)
{
	const struct scap_paging *paging = &lane->paging;
	int largest = SCAP_NO_SPILL;
	size_t most = 0;

	if (!paging->disk.works || paging->disk.fill == 1000 ||
	    !is_past(lane, lane->packets.arena.used, WRITE_FROM))
		return SCAP_NO_SPILL;
	for (int index = 0; index < SCAP_SPILLS; index++) {
		const struct scap_spill *spill = &paging->spills[index];

		if (index == SCAP_DEFERRED_SPILL &&
		    (uint64_t)spill->blocks * lane->config.options->threads * 1000 >=
			    (uint64_t)paging->disk.slots * DEFERRED_ON_DISK)
			continue;
		/* A packet takes up to an eighth more in memory than on disk. */
		if (spill->outgoing_bytes >= scap_spool_block_size(lane->config.spool) / 8 * 9)
			return index;
		if (spill->outgoing_bytes > most) {
			most = spill->outgoing_bytes;
			largest = index;
		}
	}
	/* Many spills with a little each must not fill the memory between them. */
	return is_past(lane, lane->packets.arena.used, WRITE_PARTS_FROM) &&
			       most >= scap_spool_block_size(lane->config.spool) / 4 ?
		       largest :
		       SCAP_NO_SPILL;
}

void scap_paging_prompt(struct scap_lane *lane)
{
	struct scap_paging *paging = &lane->paging;

	if (paging->writer_sleeps && scap_paging_next_write(lane) != SCAP_NO_SPILL) {
		paging->writer_sleeps = false;
		sem_post(&paging->write_wanted);
	}
	if (paging->reader_sleeps && scap_paging_next_read(lane) != SCAP_NO_SPILL) {
		paging->reader_sleeps = false;
		sem_post(&paging->read_wanted);
	}
}
