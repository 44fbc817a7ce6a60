/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/feed/shed/unpage.h"

#include "lib/feed/store/account.h"
#include "lib/feed/store/idle.h"
#include "lib/feed/watchdog/deferral.h"

static void drop(struct scap_shedder *shedder, int spill, struct scap_held_packet *packet,
		 enum scap_reason reason)
{
	scap_paging_forget(shedder->paging, spill, packet);
	if (spill == SCAP_DEFERRED_SPILL)
		scap_deferral_leave(shedder->watchdog, packet->flow, 1);
	scap_park_or_shed(shedder->parking, packet, reason);
}

bool scap_unpage_oldest(struct scap_shedder *shedder, int spill)
{
	struct scap_held_packet *packet = scap_paging_pop(shedder->paging, spill);

	if (!packet)
		return false;
	scap_policy_purge_with(shedder->policy, packet, SCAP_REASON_MEMORY);
	drop(shedder, spill, packet, SCAP_REASON_MEMORY);
	return true;
}

/* Nothing tells which of the side's packets on the disk were anchors, so any may have been. */
static void write_off_side(struct scap_store *store, struct scap_feed_flow *flow, int side,
			   enum scap_reason reason, const struct scap_skip *skip)
{
	if (!skip->packets)
		return;
	scap_account_skip(store, flow, side, reason, skip);
	if (flow->core.half[side].flags & SCAP_HALF_SYN)
		scap_flow_note_syn(flow, side, false);
	if (skip->bytes > SCAP_SURE_WINDOW && flow->cold)
		scap_anchor_note_shed(flow, !side, SCAP_STEPS_PER_WINDOW);
	else
		flow->lost_anchors |= skip->bytes > SCAP_SURE_WINDOW;
	flow->core.pins -= (uint32_t)skip->packets;
	store->counters.by_reason[reason] += skip->packets;
}

/* Their offsets and times are not kept, so the ledger gets those of the whole connection. */
static void write_off_untracked(struct scap_shedder *shedder, struct scap_feed_flow *flow,
				enum scap_reason reason)
{
	struct scap_untracked_on_disk *on_disk = scap_store_on_disk(shedder->store, flow);

	if (!on_disk->packets[0] && !on_disk->packets[1])
		return;
	if (flow->reused)
		flow->core.first_ns =
			SCAP_MIN(flow->core.first_ns, shedder->paging->untracked.start_ns);
	for (int side = 0; side < 2; side++) {
		int64_t bytes = (int64_t)on_disk->bytes[side];
		const struct scap_skip skip = {
			.to = bytes ? SCAP_MAX(flow->core.half[side].next, bytes) : 0,
			.packets = on_disk->packets[side],
			.bytes = on_disk->bytes[side]
		};

		write_off_side(shedder->store, flow, side, reason, &skip);
	}
	*on_disk = (struct scap_untracked_on_disk){ 0 };
	scap_idle_note(shedder->store, flow);
}

static void write_off_tracked(struct scap_shedder *shedder, struct scap_feed_flow *flow,
			      enum scap_reason reason)
{
	struct scap_spilled *spilled = flow->cold ? &flow->cold->spilled : NULL;
	uint64_t packets = spilled ? spilled->on_disk[0].packets + spilled->on_disk[1].packets : 0;

	if (!packets)
		return;
	if (flow->cold->disposition.state == SCAP_DISPOSITION_BYPASSED)
		reason = SCAP_REASON_BYPASS;
	/* The tuple's earlier connections go into the record of the present one. */
	flow->core.first_ns = SCAP_MIN(flow->core.first_ns, spilled->on_disk_from_ns);
	for (int side = 0; side < 2; side++) {
		write_off_side(shedder->store, flow, side, reason, &spilled->on_disk[side]);
		spilled->on_disk[side] = (struct scap_skip){ 0 };
	}
	spilled->packets[SCAP_SPILLED_HEADS] -= spilled->packets_on_disk[SCAP_SPILLED_HEADS];
	spilled->packets[SCAP_SPILLED_TAILS] -= spilled->packets_on_disk[SCAP_SPILLED_TAILS];
	scap_deferral_leave(shedder->watchdog, flow,
			    spilled->packets_on_disk[SCAP_SPILLED_DEFERRED]);
	for (int kind = 0; kind < SCAP_SPILLED_KINDS; kind++)
		spilled->packets_on_disk[kind] = 0;
	scap_policy_purge(shedder->policy, flow, flow->serial, reason);
	scap_idle_note(shedder->store, flow);
}

/* The flows know what they have on disk, so nothing is read. The blocks stay, for an export. */
void scap_unpage_disk(struct scap_shedder *shedder, enum scap_reason reason)
{
	struct scap_paging *paging = shedder->paging;

	if (!paging->on_disk)
		return;
	for (int index = 0; index < SCAP_SPILLS; index++) {
		struct scap_spill *spill = &paging->spills[index];

		scap_epochs_write_off(&shedder->store->epochs,
				      index == SCAP_DEFERRED_SPILL ? SCAP_WAIT_DEFERRED :
								     SCAP_WAIT_QUEUED,
				      spill->on_disk);
		spill->packets -= spill->on_disk;
		paging->packets -= index == SCAP_DEFERRED_SPILL ? 0 : spill->on_disk;
		spill->on_disk = spill->blocks = 0;
	}
	for (uint32_t number = 1; number <= shedder->store->flows.ever_used; number++) {
		struct scap_feed_flow *flow =
			(struct scap_feed_flow *)scap_flow_table_at(&shedder->store->flows, number);

		write_off_untracked(shedder, flow, reason);
		write_off_tracked(shedder, flow, reason);
	}
	shedder->store->counters.by_reason[reason] += paging->flowless;
	scap_span_add(&shedder->store->untracked, paging->flowless, paging->untracked.start_ns,
		      paging->untracked.end_ns);
	shedder->store->counters.queued -= paging->on_disk;
	paging->untracked.packets = paging->flowless = paging->on_disk = 0;
}

void scap_unpage_all(struct scap_shedder *shedder)
{
	shedder->paging->closed = true;
	scap_unpage_disk(shedder, SCAP_REASON_STOPPED);
	for (int index = 0; index < SCAP_SPILLS; index++) {
		struct scap_held_packet *packet;

		while ((packet = scap_fifo_pop(&shedder->paging->spills[index].writing)) ||
		       (packet = scap_paging_pop(shedder->paging, index)))
			drop(shedder, index, packet, SCAP_REASON_STOPPED);
	}
}
