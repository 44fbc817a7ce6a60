/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/feed/shard/arrival.h"

static void lead(struct scap_arrivals *arrivals, uint32_t datagram,
		 const struct scap_packet *packet)
{
	arrivals->recent[datagram % SCAP_FIRST_FRAGMENTS] =
		(struct scap_first_fragment){ packet->key, datagram, packet->side };
}

static bool follow(const struct scap_arrivals *arrivals, uint32_t datagram,
		   struct scap_packet *packet)
{
	const struct scap_first_fragment *first =
		&arrivals->recent[datagram % SCAP_FIRST_FRAGMENTS];

	if (first->datagram != datagram || !first->key.ip_version)
		return false;
	packet->key = first->key;
	packet->side = first->side;
	return true;
}

/* Later fragments show no ports and no inner packet, yet must stay in step with their flow. */
static bool follow_first_fragment(struct scap_arrivals *arrivals, struct scap_packet *packet)
{
	bool is_nested = packet->flags & SCAP_PACKET_NESTED;

	if (packet->flags & SCAP_PACKET_FLOW) {
		if (is_nested)
			lead(arrivals, packet->nested_datagram, packet);
		lead(arrivals, packet->datagram, packet);
		return false;
	}
	if (!follow(arrivals, is_nested ? packet->nested_datagram : packet->datagram, packet))
		return false;
	if (is_nested)
		lead(arrivals, packet->datagram, packet);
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
