/* SPDX-License-Identifier: GPL-2.0-only */
/* Makes a queued packet fit its flow's cut. */
#include "core/rewrite.h"
#include "lib/feed/lane.h"

void scap_cut_reshape(struct scap_lane *lane, struct scap_held_packet *packet,
		      const struct scap_segment *wanted, enum scap_fate fate)
{
	struct scap_frame *frame = &packet->view.frame;
	struct scap_packet layout;

	if (lane->config.options->verbatim)
		fate = SCAP_FATE_PASS;
	layout = scap_held_layout(lane, packet);
	if (fate != SCAP_FATE_PASS && layout.payload_at <= frame->captured_len) {
		scap_rewrite_numbers(
			packet->data, &layout,
			layout.seq - (uint32_t)(packet->segment.offset - wanted->offset),
			layout.ack - (uint32_t)(packet->segment.acked - wanted->acked));
		if (fate == SCAP_FATE_STRIP) {
			frame->captured_len =
				scap_rewrite_strip(packet->data, frame->captured_len, &layout);
			if (!(layout.flags & SCAP_PACKET_ENCLOSED))
				frame->wire_len = frame->captured_len;
		}
	}
	packet->segment = *wanted;
	if (fate == SCAP_FATE_STRIP)
		packet->form = SCAP_REASON_STRIPPED;
	else if (wanted->resumes)
		packet->form = SCAP_REASON_RESUMED;
	else if (fate == SCAP_FATE_RENUMBER && packet->form != SCAP_REASON_STRIPPED)
		packet->form = SCAP_REASON_RENUMBERED;
	packet->plain = SCAP_NOT_PLAIN;
}
