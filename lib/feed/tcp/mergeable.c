/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Decides which TCP packets are so ordinary that the engine loses nothing by getting them
 * merged. Whatever an engine might reject or alert on must reach it as it is; otherwise
 * merging would hide it, or even turn it into valid data.
 */
#include "core/checksum.h"
#include "lib/feed/shard/shard.h"
#include "lib/feed/tcp/merge.h"
#include "lib/feed/tcp/syn_options.h"

#define TIMESTAMPS_LEN 12
#define TIMESTAMPS_PREFIX 0x0101080a /* NOP, NOP, kind and length */
#define SACK_PREFIX 0x010105

struct headers {
	const struct scap_packet *layout;
	const uint8_t *ip, *tcp, *options;
	uint32_t options_len;
	uint8_t ttl;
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

static void note_syn(struct scap_held_packet *packet, const struct headers *headers)
{
	struct scap_syn_options options = scap_syn_options_read(packet->data, headers->layout);
	struct scap_habits *habits = &packet->flow->habits[packet->segment.side];
	struct scap_habits now = { .timestamp = options.timestamp,
				   .mss = options.mss,
				   .window_scale = options.window_scale,
				   .ttl = headers->ttl,
				   .has_timestamps = options.has_timestamps,
				   .odd = options.malformed || options.mss < SCAP_DEFAULT_MSS };

	/* If a side's SYNs differ, there is no telling which the engine believes. */
	if (habits->mss)
		habits->odd |= now.mss != habits->mss || now.window_scale != habits->window_scale;
	else if (has_right_checksums(packet, headers))
		*habits = now;
}

/* Follows the side's timestamps. False if the options are more than those, or they went back. */
static bool has_plain_options(struct scap_habits *habits, bool timestamps_agreed,
			      const struct headers *headers)
{
	uint32_t timestamp;

	if (!headers->options_len)
		return !timestamps_agreed;
	if (headers->options_len < TIMESTAMPS_LEN ||
	    scap_get32(headers->options) != TIMESTAMPS_PREFIX) {
		/* A timestamp may hide in there, after which ours would be out of date. */
		habits->odd |=
			timestamps_agreed || scap_get32(headers->options) >> 8 != SACK_PREFIX;
		return false;
	}
	timestamp = scap_get32(headers->options + 4);
	if ((int32_t)(timestamp - habits->timestamp) < 0)
		return false;
	/* Forged steps must not take it all the way round. */
	habits->timestamp_advance += timestamp - habits->timestamp;
	habits->odd |= habits->timestamp_advance > INT32_MAX;
	habits->timestamp = timestamp;
	return timestamps_agreed && timestamp && headers->options_len == TIMESTAMPS_LEN;
}

static bool is_in_sequence(const struct scap_progress *progress, const struct scap_segment *segment)
{
	int side = segment->side;

	return segment->offset == progress->end[side] && !progress->fin[side] &&
	       segment->acked >= progress->acked[side] && segment->acked <= progress->end[!side];
}

/* Returns whether the segment's payload is all new. */
static bool note_payload(struct scap_habits *habits, const struct scap_segment *segment)
{
	int64_t highest = habits->highest, end = SCAP_MIN(segment->offset + segment->len, highest);

	if (!segment->len)
		return true;
	habits->highest = SCAP_MAX(highest, segment->offset + segment->len);
	if (segment->offset >= highest)
		return true;
	/* A span that has left the queue can be forgotten. */
	if (habits->resent_to <= habits->taken || segment->offset < habits->resent_from)
		habits->resent_from = segment->offset;
	habits->resent_to = SCAP_MAX(habits->resent_to, end);
	return false;
}

static bool may_merge(const struct scap_lane *lane, const struct scap_held_packet *packet)
{
	const struct scap_feed_flow *flow = packet->flow;
	const struct scap_options *options = lane->config.options;

	if (options->deliver == SCAP_DELIVER_AUTO &&
	    (!lane->backlogged || scap_lane_forbids_merging(lane) ||
	     (packet->segment.len && !packet->tail)))
		return false;
	return flow->habits[0].mss && flow->habits[1].mss && !flow->habits[0].odd &&
	       !flow->habits[1].odd && !flow->disposition.reason &&
	       !scap_cut_any(&flow->disposition.cut);
}

static uint16_t room_for(const struct scap_lane *lane, const struct scap_held_packet *packet)
{
	int64_t offset = packet->segment.offset,
		depth = (int64_t)lane->config.options->stream_depth;
	int64_t edge = packet->flow->habits[packet->segment.side].window_edge;

	/* Suricata discards the whole of a segment that crosses its depth. */
	if (offset < depth)
		edge = SCAP_MIN(edge, depth - 1);
	return (uint16_t)SCAP_MAX(SCAP_MIN(edge - offset, SCAP_MAX_MERGED_PAYLOAD), 0);
}

/*
 * A segment is full if its sender would have put more in it. One that keeps below the MSS, as after
 * path MTU discovery, shows its limit by segments without PSH. A multiple of the size is a run that
 * the network card has merged already.
 */
static bool note_size(struct scap_habits *habits, const struct scap_segment *segment,
		      uint32_t offered_len)
{
	bool full = segment->len % offered_len == 0 ||
		    (habits->usual_len && segment->len % habits->usual_len == 0);

	if (!(segment->tcp_flags & SCAP_TCP_PSH) && segment->len >= SCAP_DEFAULT_MSS &&
	    segment->len < offered_len)
		habits->usual_len = (uint16_t)segment->len;
	return full;
}

static void mark_plain(struct scap_lane *lane, struct scap_held_packet *packet,
		       const struct headers *headers)
{
	struct scap_habits *habits = &packet->flow->habits[packet->segment.side],
			   *other = &packet->flow->habits[!packet->segment.side];
	uint32_t full_len = SCAP_MIN(habits->mss, other->mss) - headers->options_len;
	int shift = habits->window_scale && other->window_scale ? habits->window_scale - 1 : 0;
	int64_t edge = packet->segment.acked + ((int64_t)headers->layout->window << shift);
	bool narrows = edge < other->window_edge || edge == packet->segment.acked;

	/* The engine may go by the wider window before it, which must then not be left out. */
	other->window_edge = edge;
	if (narrows)
		return;
	packet->view.frame.flags |= SCAP_FRAME_VERIFIED;
	packet->ip_at = (uint8_t)headers->layout->ip_at;
	packet->payload_at = (uint8_t)headers->layout->payload_at;
	packet->room = room_for(lane, packet);
	if (packet->segment.len)
		packet->plain = note_size(habits, &packet->segment, full_len) ? SCAP_PLAIN_FULL :
										SCAP_PLAIN_SHORT;
	else if (packet->segment.tcp_flags == SCAP_TCP_ACK)
		packet->plain = SCAP_PLAIN_ACK;
}

void scap_plain_note(struct scap_lane *lane, struct scap_held_packet *packet,
		     const struct scap_packet *layout)
{
	const struct scap_segment *segment = &packet->segment;
	struct scap_feed_flow *flow = packet->flow;
	struct scap_habits *habits = &flow->habits[segment->side];
	struct headers headers = { .layout = layout,
				   .ip = packet->data + layout->ip_at,
				   .tcp = packet->data + layout->transport_at };
	bool plain;

	if (!segment->tcp || lane->config.options->deliver == SCAP_DELIVER_PACKETS ||
	    lane->config.options->deliver == SCAP_DELIVER_GROUPED || lane->config.options->dry_run)
		return;
	/* The lengths in a tunnel's or PPPoE's headers would not fit a merged segment. */
	if (layout->flags & SCAP_PACKET_ENCLOSED ||
	    layout->end_at > packet->view.frame.captured_len ||
	    layout->payload_at > SCAP_MAX_MERGED_HEADERS) {
		habits->odd = true;
		return;
	}
	headers.options = headers.tcp + SCAP_TCP_HEADER_LEN;
	headers.options_len = layout->payload_at - layout->transport_at - SCAP_TCP_HEADER_LEN;
	headers.ttl = headers.ip[layout->key.ip_version == 4 ? 8 : 7];
	if (segment->tcp_flags & SCAP_TCP_SYN) {
		note_syn(packet, &headers);
		return;
	}
	plain = note_payload(habits, segment);
	plain &= has_plain_options(
		habits, flow->habits[0].has_timestamps && flow->habits[1].has_timestamps, &headers);
	if (plain && may_merge(lane, packet) &&
	    (segment->tcp_flags & ~SCAP_TCP_PSH) == SCAP_TCP_ACK &&
	    layout->flags == (SCAP_PACKET_HOSTS | SCAP_PACKET_FLOW) && headers.ttl == habits->ttl &&
	    !(headers.tcp[12] & 0x0f) && !scap_get16(headers.tcp + 18) &&
	    is_in_sequence(&flow->admitted, segment) && has_right_checksums(packet, &headers))
		mark_plain(lane, packet, &headers);
}

/* Which copy of overlapping data counts depends on where the segments began. */
void scap_plain_reconsider(struct scap_held_packet *packet)
{
	const struct scap_segment *segment = &packet->segment;
	struct scap_habits *habits;

	if (packet->plain < SCAP_PLAIN_FULL || !scap_held_flow(packet))
		return;
	habits = &packet->flow->habits[segment->side];
	habits->taken = segment->offset + segment->len;
	if (segment->offset < habits->resent_to && habits->taken > habits->resent_from)
		packet->plain = SCAP_NOT_PLAIN;
}
