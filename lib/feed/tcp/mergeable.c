/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/feed/tcp/mergeable.h"

#include "core/checksum.h"
#include "lib/feed/tcp/merge.h"
#include "lib/feed/tcp/syn_options.h"
#include "lib/feed/tcp/tcp_options.h"

struct headers {
	const struct scap_packet *layout;
	const uint8_t *tcp;
	uint32_t options_len;
};

static bool has_right_checksums(struct scap_held_packet *packet, const struct headers *headers)
{
	const struct scap_packet *layout = headers->layout;
	uint32_t header_len = SCAP_TCP_HEADER_LEN + headers->options_len, sum;

	packet->payload_sum = scap_sum(headers->tcp + header_len, packet->segment.len);
	sum = (uint32_t)packet->payload_sum + scap_sum(headers->tcp, header_len) +
	      scap_sum_pseudo_header(layout, header_len + packet->segment.len);
	/* Merging makes both checksums right, which matters only to an engine that tests them. */
	if (packet->view.frame.flags & SCAP_FRAME_ANY_TCP_CHECKSUM)
		return !scap_checksum_is_corrupt(&packet->view.frame, layout);
	return scap_sum_fold(sum) == 0xffff &&
	       scap_checksum_check_ip(packet->data, packet->view.frame.captured_len, layout) <=
		       SCAP_CHECKSUM_UNKNOWN;
}

static bool is_in_sequence(const struct scap_progress *progress, const struct scap_segment *segment)
{
	int side = segment->side;

	return segment->offset == progress->end[side] && !progress->fin[side] &&
	       segment->acked >= progress->acked[side] && segment->acked <= progress->end[!side];
}

/* Returns true if the segment's payload is all new. */
static bool note_payload(struct scap_merging *merging, const struct scap_segment *segment)
{
	int64_t highest = merging->highest, end = SCAP_MIN(segment->offset + segment->len, highest);

	if (!segment->len)
		return true;
	merging->highest = SCAP_MAX(highest, segment->offset + segment->len);
	if (segment->offset >= highest)
		return true;
	/* A span that has left the queue can be forgotten. */
	if (merging->resent_to <= merging->taken || segment->offset < merging->resent_from)
		merging->resent_from = segment->offset;
	merging->resent_to = SCAP_MAX(merging->resent_to, end);
	return false;
}

static bool may_merge(const struct scap_engine *engine, const struct scap_held_packet *packet)
{
	const struct scap_feed_flow *flow = packet->flow;
	const struct scap_options *options = engine->store->options;

	if (options->deliver == SCAP_DELIVER_AUTO &&
	    (!engine->store->backlogged || scap_engine_forbids_merging(engine) ||
	     (packet->segment.len && !packet->tail)))
		return false;
	return flow->tcp[0].mss && flow->tcp[1].mss && !flow->tcp[0].odd && !flow->tcp[1].odd &&
	       !flow->cold->disposition.reason && !scap_cut_any(&flow->cold->disposition.cut);
}

static uint16_t room_for(const struct scap_engine *engine, const struct scap_held_packet *packet)
{
	int64_t offset = packet->segment.offset,
		depth = (int64_t)engine->store->options->stream_depth;
	int64_t edge = packet->flow->cold->merging[packet->segment.side].window_edge;

	/* Suricata discards the whole of a segment that crosses its depth. */
	if (offset < depth)
		edge = SCAP_MIN(edge, depth - 1);
	return (uint16_t)SCAP_MAX(SCAP_MIN(edge - offset, SCAP_MAX_MERGED_PAYLOAD), 0);
}

/*
 * A segment is full if its sender would have put more in it. One that keeps below the MSS, as after
 * path MTU discovery, shows its limit by segments without PSH. Some set PSH on each, and then it
 * takes a size close to the MSS. A multiple of the size is a run that the card has merged already.
 */
static bool note_size(uint16_t *usual_len, const struct scap_segment *segment, uint32_t offered_len)
{
	bool full =
		segment->len % offered_len == 0 || (*usual_len && segment->len % *usual_len == 0);
	bool shows_limit =
		segment->tcp_flags & SCAP_TCP_PSH ?
			segment->len >= offered_len * 7 / 8 && segment->len > *usual_len :
			segment->len >= SCAP_DEFAULT_MSS;

	if (shows_limit && segment->len < offered_len)
		*usual_len = (uint16_t)segment->len;
	return full;
}

static void mark_mergeable(struct scap_engine *engine, struct scap_held_packet *packet,
			   const struct headers *headers)
{
	uint16_t *usual_len = &packet->flow->cold->usual_len[packet->segment.side];
	struct scap_merging *other = &packet->flow->cold->merging[!packet->segment.side];
	const struct scap_tcp_side *tcp = packet->flow->tcp;
	uint32_t full_len = SCAP_MIN(tcp[0].mss, tcp[1].mss) - headers->options_len;
	int shift = tcp[0].agreed_scale && tcp[1].agreed_scale ?
			    tcp[packet->segment.side].agreed_scale - 1 :
			    0;
	int64_t edge = packet->segment.acked + ((int64_t)headers->layout->window << shift);
	bool narrows = edge < other->window_edge || edge == packet->segment.acked;

	/* The engine may go by the wider window before it, which must then not be left out. */
	other->window_edge = edge;
	if (narrows)
		return;
	packet->view.frame.flags |= SCAP_FRAME_VERIFIED;
	packet->ip_at = (uint8_t)headers->layout->ip_at;
	packet->payload_at = (uint8_t)headers->layout->payload_at;
	packet->room = room_for(engine, packet);
	if (packet->segment.len)
		packet->mergeable = note_size(usual_len, &packet->segment, full_len) ?
					    SCAP_MERGEABLE_FULL :
					    SCAP_MERGEABLE_SHORT;
	else if (packet->segment.tcp_flags == SCAP_TCP_ACK)
		packet->mergeable = SCAP_MERGEABLE_ACK;
}

void scap_mergeable_note(struct scap_engine *engine, struct scap_held_packet *packet,
			 const struct scap_packet *layout)
{
	const struct scap_segment *segment = &packet->segment;
	const struct scap_options *options = engine->store->options;
	struct scap_feed_flow *flow = packet->flow;
	struct headers headers = { layout, packet->data + layout->transport_at,
				   layout->payload_at - layout->transport_at -
					   SCAP_TCP_HEADER_LEN };
	bool plain;

	if (!segment->tcp || options->deliver == SCAP_DELIVER_PACKETS ||
	    options->deliver == SCAP_DELIVER_GROUPED || options->dry_run)
		return;
	plain = scap_tcp_options_note(flow, &packet->view.frame, layout, segment);
	if (segment->tcp_flags & SCAP_TCP_SYN)
		return;
	plain &= note_payload(&flow->cold->merging[segment->side], segment);
	if (plain && may_merge(engine, packet) &&
	    (segment->tcp_flags & ~SCAP_TCP_PSH) == SCAP_TCP_ACK &&
	    layout->flags == (SCAP_PACKET_HOSTS | SCAP_PACKET_FLOW) && !(headers.tcp[12] & 0x0f) &&
	    !scap_get16(headers.tcp + 18) && is_in_sequence(&flow->cold->admitted, segment) &&
	    has_right_checksums(packet, &headers))
		mark_mergeable(engine, packet, &headers);
}

/* Which copy of overlapping data counts depends on where the segments began. */
void scap_mergeable_reconsider(struct scap_held_packet *packet)
{
	const struct scap_segment *segment = &packet->segment;
	struct scap_merging *merging;

	if (packet->mergeable < SCAP_MERGEABLE_FULL || !scap_held_flow(packet))
		return;
	merging = &packet->flow->cold->merging[segment->side];
	merging->taken = segment->offset + segment->len;
	if (segment->offset < merging->resent_to && merging->taken > merging->resent_from)
		packet->mergeable = SCAP_NOT_MERGEABLE;
}
