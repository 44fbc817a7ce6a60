/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/feed/shard/refill.h"

#include "lib/feed/policy/screen_scan.h"
#include "lib/feed/watchdog/deferral.h"

#define RETURNS_PER_REFILL 256

/* A cut that has been made meanwhile is for new arrivals, and leaves a gap before this one. */
static void place_returning(struct scap_shard *shard, struct scap_held_packet *packet)
{
	enum scap_reason purged = scap_held_purge_reason(packet);

	packet->since_ms = shard->store.now_ms;
	if (purged) {
		scap_park_or_shed(&shard->parking, packet, purged);
		return;
	}
	scap_screen_note_returning(&shard->screen, packet);
	scap_place_in_flow(&shard->placement, packet, NULL);
}

void scap_refill_with(struct scap_shard *shard, int spill, struct scap_held_packet *packet)
{
	scap_paging_forget(&shard->paging, spill, packet);
	if (spill == SCAP_DEFERRED_SPILL) {
		scap_deferral_keep_at_hand(&shard->watchdog, packet);
		return;
	}
	if (shard->paging.is_paced)
		shard->paging.owed_bytes = SCAP_MAX(shard->paging.owed_bytes - packet->size,
						    -(int64_t)SCAP_SPOOL_LEAST_BLOCK);
	scap_queue_reorder(&shard->queue);
	place_returning(shard, packet);
}

void scap_refill(struct scap_shard *shard)
{
	int left = RETURNS_PER_REFILL;

	if (!shard->paging.packets && !shard->paging.spills[SCAP_DEFERRED_SPILL].packets)
		return;
	for (int index = SCAP_SPILLS - 1; index >= 0; index--) {
		const struct scap_spill *spill = &shard->paging.spills[index];

		for (;
		     left && !spill->blocks && !spill->writing.first && spill->outgoing.first &&
		     scap_paging_is_due(&shard->paging, index, spill->outgoing.first->view.number);
		     left--)
			scap_refill_with(shard, index, scap_paging_pop(&shard->paging, index));
	}
	scap_paging_prompt(&shard->paging);
}
