/* SPDX-License-Identifier: GPL-2.0-only */
/* Puts a packet that the engine is to get into its queue, or into the spill behind that. */
#include "lib/feed/shard/shard.h"

void scap_place_in_queue(struct scap_lane *lane, struct scap_held_packet *packet)
{
	scap_lane_move(lane, packet, packet->tail ? SCAP_PLACE_TAILS : SCAP_PLACE_HEADS);
	scap_gather_add(lane, packet);
}

static void take_in(struct scap_lane *lane, struct scap_held_packet *packet,
		    const struct scap_packet *layout)
{
	struct scap_feed_flow *flow = scap_held_flow(packet);
	struct scap_packet decoded;

	if (flow && !layout) {
		decoded = scap_held_layout(lane, packet);
		layout = &decoded;
	}
	if (flow) {
		scap_plain_note(lane, packet, layout);
		scap_progress_advance(&flow->admitted, &packet->segment);
	}
	scap_place_in_queue(lane, packet);
}

void scap_place(struct scap_lane *lane, struct scap_held_packet *packet,
		const struct scap_packet *layout)
{
	struct scap_feed_flow *flow = packet->flow;
	int spill =
		scap_paging_choose(lane, flow, &packet->view.frame, packet->level, packet->tail);

	if (spill == SCAP_NO_SPILL) {
		take_in(lane, packet, layout);
		return;
	}
	if (flow && !scap_flow_is_paged(flow))
		flow->arrived = flow->admitted;
	if (flow)
		scap_progress_advance(&flow->arrived, &packet->segment);
	scap_lane_move(lane, packet, SCAP_PLACE_SPILL);
	scap_paging_append(lane, spill, packet);
}

/* A cut that has been made meanwhile is for new arrivals, and leaves a gap before this one. */
void scap_place_returning(struct scap_lane *lane, struct scap_held_packet *packet)
{
	enum scap_reason purged = scap_held_purge_reason(packet);

	packet->since_ms = lane->now_ms;
	if (purged)
		scap_park_or_shed(lane, packet, purged);
	else
		take_in(lane, packet, NULL);
}
