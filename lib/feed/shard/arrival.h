/* SPDX-License-Identifier: GPL-2.0-only */
/* Decodes a shard's packets, in their order of arrival. */
#ifndef SCAP_FEED_SHARD_ARRIVAL_H
#define SCAP_FEED_SHARD_ARRIVAL_H

#include "core/decode.h"
#include "lib/base/fragments.h"
#include "lib/feed/store/packet.h"

struct scap_arrival {
	struct scap_feed_packet view;
	struct scap_packet packet;
	struct scap_held_packet *copy; /* the inbox's, until that is put to use; or NULL */
	uint32_t hash;		       /* of its flow, or 0 until that is needed */
	bool follows; /* it is a later fragment, and has been given the key and side of its first */
};

/* Zero it, and set the decoder. */
struct scap_arrivals {
	struct scap_decoder decoder;
	struct scap_first_fragments firsts;
};

void scap_arrival_decode(struct scap_arrivals *arrivals, const struct scap_feed_packet *view,
			 struct scap_arrival *arrival);

/* With BIG TCP, offloads make packets longer than an IP header can say, and engines read none. */
static inline bool scap_arrival_is_truncated(const struct scap_arrival *arrival)
{
	const struct scap_frame *frame = &arrival->view.frame;
	const struct scap_packet *packet = &arrival->packet;
	uint32_t longest = UINT16_MAX + (packet->key.ip_version == 6 ? SCAP_IPV6_HEADER_LEN : 0);

	return frame->captured_len < frame->wire_len ||
	       (packet->flags & SCAP_PACKET_HOSTS && frame->wire_len > packet->ip_at + longest);
}

#endif
