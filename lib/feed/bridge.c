/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Closes up a connection's gaps. An engine rejects data that lies a window past what it has, and
 * some of its parsers give up at any gap. So a resumed side is renumbered to follow straight on.
 * This is done as packets are served, since only then is it known what the engine has been given.
 */
#include "core/rewrite.h"
#include "lib/feed/lane.h"

/* Returns what to add to a number. One that lies in a gap moves to the gap's end. */
static uint32_t carry(const struct scap_bridge *bridge, int side, int64_t *offset)
{
	int64_t short_by = bridge->start[side] > 0 ? SCAP_MAX(bridge->start[side] - *offset, 0) : 0;

	*offset += short_by;
	return (uint32_t)short_by - bridge->shift[side];
}

void scap_bridge_cross(const struct scap_lane *lane, struct scap_held_packet *packet)
{
	struct scap_presence *presence = &packet->flow->presence;
	struct scap_segment *segment = &packet->segment;
	const struct scap_frame *frame = &packet->view.frame;
	struct scap_bridge *bridge = &presence->bridge;
	int side = segment->side;
	struct scap_packet layout;
	uint32_t to_seq, to_ack = 0;

	if (!segment->tcp || lane->config.options->verbatim)
		return;
	if (segment->resumes) {
		bridge->shift[side] += (uint32_t)(segment->offset - presence->taken.end[side]);
		bridge->start[side] = presence->taken.end[side] = segment->offset;
		bridge->in_use = true;
	}
	if (!bridge->in_use || segment->tcp_flags & SCAP_TCP_SYN)
		return;
	to_seq = segment->fragment ? -bridge->shift[side] : carry(bridge, side, &segment->offset);
	if (segment->tcp_flags & SCAP_TCP_ACK)
		to_ack = carry(bridge, !side, &segment->acked);
	layout = scap_held_layout(lane, packet);
	if ((!to_seq && !to_ack) || layout.payload_at > frame->captured_len)
		return;
	scap_rewrite_numbers(packet->data, &layout, layout.seq + to_seq, layout.ack + to_ack);
	if (packet->form == SCAP_REASON_ORIGINAL)
		packet->form = SCAP_REASON_RENUMBERED;
}
