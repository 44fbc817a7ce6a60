/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/feed/shard/arrival.h"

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
			   scap_fragment_follow(&arrivals->firsts, &arrival->packet);
}
