/* SPDX-License-Identifier: GPL-2.0-only */
/* Gives up packets that wait in a spill, in memory or on disk, and books each of them. */
#include "lib/feed/shard/shard.h"

static void drop(struct scap_lane *lane, int spill, struct scap_held_packet *packet,
		 enum scap_reason reason)
{
	scap_paging_forget(lane, spill, packet);
	if (spill == SCAP_DEFERRED_SPILL)
		scap_deferral_leave(lane, packet->flow, 1);
	scap_park_or_shed(lane, packet, reason);
}

/* Returns true if the packet can go, and then cuts its flow for what is still to come. */
static bool cut_at(struct scap_lane *lane, const struct scap_held_packet *packet)
{
	struct scap_feed_flow *flow = scap_held_flow(packet);
	const struct scap_segment *segment = &packet->segment;

	if (!packet->flow || !packet->tail || segment->anchor || segment->fragment)
		return false;
	if (!segment->len)
		return flow && segment->tcp &&
		       segment->acked > flow->disposition.cut.at[!segment->side];
	if (!flow)
		return true;
	scap_disposition_cut_if_past(lane, flow, segment, (int64_t)lane->config.options->head,
				     SCAP_REASON_MEMORY);
	/* The last segment stays, to show the engine that something is missing before it. */
	return !segment->tcp || segment->offset + segment->len != flow->arrived.end[segment->side];
}

/* Cuts each flow where its payload is first dropped. What is on disk lies before that. */
bool scap_unpage_tails(struct scap_lane *lane, int level)
{
	int index = scap_spill_of(level, true);
	struct scap_spill *spill = &lane->paging.spills[index];
	size_t enough = scap_arena_capacity(&lane->packets.arena) / 32, freed = 0;
	struct scap_held_packet *kept = NULL, *packet;

	while (spill->has_payload && freed < enough &&
	       (packet = kept ? kept->next : spill->outgoing.first)) {
		if (!cut_at(lane, packet)) {
			kept = packet;
			continue;
		}
		scap_fifo_take_after(&spill->outgoing, kept);
		scap_spill_count_outgoing(spill, packet, -1);
		freed += packet->size;
		drop(lane, index, packet, SCAP_REASON_MEMORY);
	}
	spill->has_payload = freed >= enough;
	return freed;
}

bool scap_unpage_oldest(struct scap_lane *lane, int spill)
{
	struct scap_held_packet *packet = scap_paging_pop(lane, spill);

	if (!packet)
		return false;
	scap_disposition_purge_with(lane, packet, SCAP_REASON_MEMORY);
	drop(lane, spill, packet, SCAP_REASON_MEMORY);
	return true;
}

/* Nothing tells which of the side's packets on the disk were anchors, so any may have been. */
static void note_lost_anchors(struct scap_feed_flow *flow, int side)
{
	if (flow->core.half[side].flags & SCAP_HALF_SYN && flow->away.on_disk[side].packets)
		scap_disposition_note_syn(flow, side, false);
	if (flow->away.on_disk[side].bytes > SCAP_SURE_WINDOW)
		scap_anchor_note_shed(flow, !side, SCAP_STEPS_PER_WINDOW);
}

static void write_off(struct scap_lane *lane, struct scap_feed_flow *flow, enum scap_reason reason)
{
	struct scap_absence *away = &flow->away;
	uint64_t packets = away->on_disk[0].packets + away->on_disk[1].packets;

	if (!packets)
		return;
	if (flow->disposition.state == SCAP_DISPOSITION_BYPASSED)
		reason = SCAP_REASON_BYPASS;
	/* The tuple's earlier connections go into the record of the present one. */
	flow->core.first_ns = SCAP_MIN(flow->core.first_ns, away->on_disk_from_ns);
	for (int side = 0; side < 2; side++) {
		if (away->on_disk[side].packets)
			scap_account_skip(lane, flow, side, reason, &away->on_disk[side]);
		note_lost_anchors(flow, side);
		away->on_disk[side] = (struct scap_skip){ 0 };
	}
	away->packets[SCAP_AWAY_HEADS] -= away->packets_on_disk[SCAP_AWAY_HEADS];
	away->packets[SCAP_AWAY_TAILS] -= away->packets_on_disk[SCAP_AWAY_TAILS];
	scap_deferral_leave(lane, flow, away->packets_on_disk[SCAP_AWAY_DEFERRED]);
	for (int kind = 0; kind < SCAP_AWAY_KINDS; kind++)
		away->packets_on_disk[kind] = 0;
	flow->core.pins -= (uint32_t)packets;
	lane->counters.by_reason[reason] += packets;
	scap_disposition_purge(lane, flow, flow->serial, reason);
}

/* The flows know what they have on disk, so nothing is read. The blocks stay, for an export. */
void scap_unpage_disk(struct scap_lane *lane, enum scap_reason reason)
{
	struct scap_paging *paging = &lane->paging;

	if (!paging->on_disk)
		return;
	for (int index = 0; index < SCAP_SPILLS; index++) {
		struct scap_spill *spill = &paging->spills[index];

		scap_epochs_write_off(&lane->epochs,
				      index == SCAP_DEFERRED_SPILL ? SCAP_WAIT_DEFERRED :
								     SCAP_WAIT_QUEUED,
				      spill->on_disk);
		spill->packets -= spill->on_disk;
		paging->packets -= index == SCAP_DEFERRED_SPILL ? 0 : spill->on_disk;
		spill->on_disk = spill->blocks = 0;
	}
	for (uint32_t number = 1; number <= lane->flows.ever_used; number++)
		write_off(lane, (struct scap_feed_flow *)scap_flow_table_at(&lane->flows, number),
			  reason);
	lane->counters.by_reason[reason] += paging->untracked.packets;
	scap_span_add(&lane->untracked, paging->untracked.packets, paging->untracked.start_ns,
		      paging->untracked.end_ns);
	lane->counters.queued -= paging->on_disk;
	paging->untracked.packets = paging->on_disk = 0;
}

void scap_unpage_all(struct scap_lane *lane)
{
	lane->paging.closed = true;
	scap_unpage_disk(lane, SCAP_REASON_STOPPED);
	for (int index = 0; index < SCAP_SPILLS; index++) {
		struct scap_held_packet *packet;

		while ((packet = scap_fifo_pop(&lane->paging.spills[index].writing)) ||
		       (packet = scap_paging_pop(lane, index)))
			drop(lane, index, packet, SCAP_REASON_STOPPED);
	}
}
