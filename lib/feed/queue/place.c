/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/feed/queue/place.h"

#include "lib/feed/tcp/mergeable.h"

void scap_place_in_queue(struct scap_placement *placement, struct scap_held_packet *packet)
{
	scap_store_move(placement->store, packet,
			packet->tail ? SCAP_PLACE_TAILS : SCAP_PLACE_HEADS);
	scap_gather_add(placement->gathering, packet);
}

void scap_place_in_flow(struct scap_placement *placement, struct scap_held_packet *packet,
			const struct scap_packet *layout)
{
	struct scap_feed_flow *flow = scap_held_flow(packet);
	struct scap_packet decoded;

	if (flow && !layout) {
		decoded = scap_held_layout(placement->store, packet);
		layout = &decoded;
	}
	if (flow) {
		scap_mergeable_note(placement->engine, packet, layout);
		scap_progress_advance(&flow->cold->admitted, &packet->segment);
	}
	scap_place_in_queue(placement, packet);
}

void scap_place(struct scap_placement *placement, struct scap_held_packet *packet,
		const struct scap_packet *layout)
{
	struct scap_feed_flow *flow = packet->flow;
	int spill = scap_paging_choose(placement->paging, flow, &packet->view.frame, packet->level,
				       packet->tail);

	if (spill == SCAP_NO_SPILL) {
		scap_place_in_flow(placement, packet, layout);
		return;
	}
	if (flow && !scap_flow_is_paged(flow))
		flow->cold->arrived = flow->cold->admitted;
	if (flow)
		scap_progress_advance(&flow->cold->arrived, &packet->segment);
	scap_store_move(placement->store, packet, SCAP_PLACE_SPILL);
	scap_paging_append(placement->paging, spill, packet);
}
