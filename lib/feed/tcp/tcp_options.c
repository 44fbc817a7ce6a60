/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/feed/tcp/tcp_options.h"

#include "core/checksum.h"
#include "lib/feed/tcp/merge.h"
#include "lib/feed/tcp/syn_options.h"

#define TIMESTAMPS_LEN 12
#define TIMESTAMPS_PREFIX 0x0101080a /* NOP, NOP, kind and length */
#define SACK_PREFIX 0x010105

/* With one step more, a timestamp may be half a round from the first. */
#define MOST_TIMESTAMP_STEPS 127

static uint8_t ttl_of(const struct scap_frame *frame, const struct scap_packet *layout)
{
	return frame->data[layout->ip_at + (layout->key.ip_version == 4 ? 8 : 7)];
}

static void note_syn(struct scap_tcp_side *own, const struct scap_frame *frame,
		     const struct scap_packet *layout)
{
	struct scap_syn_options options = scap_syn_options_read(frame->data, layout);

	/* If a side's SYNs differ, there is no telling which the engine believes. */
	if (own->mss) {
		own->odd |= options.mss != own->mss || options.window_scale != own->agreed_scale;
		return;
	}
	if (scap_checksum_is_corrupt(frame, layout))
		return;
	own->mss = options.mss;
	own->timestamp = options.timestamp;
	own->timestamp_steps = 0;
	own->agreed_scale = options.window_scale;
	own->ttl = ttl_of(frame, layout);
	own->has_timestamps = options.has_timestamps;
	own->odd = options.malformed || options.mss < SCAP_DEFAULT_MSS;
}

/* Follows the side's timestamps. Returns false if the options are more than those, or went back. */
static bool has_plain_options(struct scap_tcp_side *own, bool timestamps_agreed,
			      const uint8_t *options, uint32_t len)
{
	uint32_t timestamp;

	if (!len)
		return !timestamps_agreed;
	if (len < TIMESTAMPS_LEN || scap_get32(options) != TIMESTAMPS_PREFIX) {
		/* A timestamp may hide in there, after which ours would be out of date. */
		own->odd |= timestamps_agreed || scap_get32(options) >> 8 != SACK_PREFIX;
		return false;
	}
	timestamp = scap_get32(options + 4);
	if ((int32_t)(timestamp - own->timestamp) < 0)
		return false;
	/* Forged steps must not take it all the way round. */
	own->timestamp_steps += (uint8_t)((timestamp >> 24) - (own->timestamp >> 24));
	own->odd |= own->timestamp_steps > MOST_TIMESTAMP_STEPS;
	own->timestamp = timestamp;
	return timestamps_agreed && timestamp && len == TIMESTAMPS_LEN;
}

bool scap_tcp_options_note(struct scap_feed_flow *flow, const struct scap_frame *frame,
			   const struct scap_packet *layout, const struct scap_segment *segment)
{
	struct scap_tcp_side *own = &flow->tcp[segment->side];
	uint32_t options_at = layout->transport_at + SCAP_TCP_HEADER_LEN;

	/* The lengths in a tunnel's or PPPoE's headers would not fit a merged segment. */
	if (layout->flags & SCAP_PACKET_ENCLOSED || layout->end_at > frame->captured_len ||
	    layout->payload_at > SCAP_MAX_MERGED_HEADERS) {
		own->odd = true;
		return false;
	}
	if (segment->tcp_flags & SCAP_TCP_SYN) {
		note_syn(own, frame, layout);
		return false;
	}
	return has_plain_options(own, flow->tcp[0].has_timestamps && flow->tcp[1].has_timestamps,
				 frame->data + options_at, layout->payload_at - options_at) &&
	       ttl_of(frame, layout) == own->ttl;
}
