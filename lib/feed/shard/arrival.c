/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/feed/shard/arrival.h"

/* Later fragments show no ports and no inner packet, yet must stay in step with their flow. */
static bool follow_first_fragment(struct scap_arrivals *arrivals, struct scap_packet *packet)
{
	struct scap_first_fragment *first =
		&arrivals->recent[packet->datagram % SCAP_FIRST_FRAGMENTS];

	if (packet->flags & SCAP_PACKET_FLOW) {
		*first =
			(struct scap_first_fragment){ packet->key, packet->datagram, packet->side };
		return false;
	}
	if (first->datagram != packet->datagram || !first->key.ip_version)
		return false;
	packet->key = first->key;
	packet->side = first->side;
	return true;
}

void scap_arrival_decode(struct scap_arrivals *arrivals, const struct scap_feed_packet *view,
			 struct scap_arrival *arrival)
{
	const struct scap_frame *frame = &view->frame;

	arrival->view = *view;
	arrival->copy = NULL;
	arrival->hash = 0;
	scap_decode(&arrivals->decoder, frame->data, frame->captured_len, frame->wire_len,
		    &arrival->packet);
	arrival->follows = arrival->packet.flags & SCAP_PACKET_FRAGMENT &&
			   follow_first_fragment(arrivals, &arrival->packet);
}
