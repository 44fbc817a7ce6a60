/* SPDX-License-Identifier: GPL-2.0-only */
/* Changes what a flow withholds, and makes a queued packet fit its flow's cut. */
#include "core/rewrite.h"
#include "lib/feed/lane.h"

void scap_cut_if_past(struct scap_lane *lane, struct scap_feed_flow *flow,
		      const struct scap_segment *segment, int64_t limit, enum scap_reason reason)
{
	int side = segment->side;

	if (!scap_cutoff_exceeded(segment, limit) || segment->offset >= flow->cut.at[side])
		return;
	/* What the kernel has dropped so far goes under the old reason. */
	scap_offload_remove(lane, flow);
	flow->cut.at[side] = scap_cutoff_point(scap_flow_frontier(flow), segment, limit);
	flow->cut_reason[side] = reason;
	flow->gapped = true;
}

void scap_cut_lift(struct scap_feed_flow *flow, int side)
{
	flow->cut.at[side] = SCAP_NO_CUTOFF;
	flow->cut_reason[side] = SCAP_REASON_ORIGINAL;
}

enum scap_reason scap_cut_reason(const struct scap_feed_flow *flow, int side)
{
	if (flow->withheld)
		return flow->withheld;
	/* A side that is not cut loses only its ACKs of the other side's cut data. */
	return flow->cut_reason[side] ? flow->cut_reason[side] : flow->cut_reason[!side];
}

void scap_cut_withhold(struct scap_lane *lane, struct scap_feed_flow *flow, enum scap_reason reason)
{
	scap_offload_remove(lane, flow);
	flow->withheld = reason;
}

/* Gives up what is queued and what is to come of a connection and those before it on its tuple. */
void scap_cut_doom(struct scap_lane *lane, struct scap_feed_flow *flow, uint32_t serial,
		   enum scap_reason reason)
{
	if (flow->doomed_reason && (int32_t)(serial - flow->doomed_serial) <= 0)
		return;
	flow->doomed_reason = reason;
	flow->doomed_serial = serial;
	if (flow->serial != serial)
		return;
	scap_cut_withhold(lane, flow, reason);
	/* As heads they are dropped at once, instead of holding memory until their turn. */
	scap_shed_promote_tail(lane, flow);
}

void scap_cut_reshape(struct scap_lane *lane, struct scap_held_packet *packet,
		      const struct scap_segment *wanted, enum scap_fate fate)
{
	struct scap_frame *frame = &packet->view.frame;
	struct scap_packet layout;

	if (lane->config.options->verbatim)
		fate = SCAP_FATE_PASS;
	scap_decode(&lane->config.decoder, packet->data, frame->captured_len, frame->wire_len,
		    &layout);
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
