/* SPDX-License-Identifier: GPL-2.0-only */
/* Follows a handshake, to tell whether a client has shown its address to be its own. */
#ifndef SCAP_FEED_TCP_HANDSHAKE_H
#define SCAP_FEED_TCP_HANDSHAKE_H

#include "lib/feed/store/flow.h"

/* It is stricter than the tracker, which takes whatever it is given: each step must follow the
 * last. */
static inline void scap_handshake_note(struct scap_handshake *handshake,
				       const struct scap_packet *packet)
{
	uint8_t flags = packet->tcp_flags & (SCAP_TCP_SYN | SCAP_TCP_RST | SCAP_TCP_ACK);
	bool from_opener = packet->side == handshake->opener;

	if (flags == SCAP_TCP_SYN)
		handshake->opener_is_reopening = from_opener;
	if (handshake->step == SCAP_SAW_NOTHING && flags == SCAP_TCP_SYN) {
		handshake->proven_earlier &= from_opener;
		handshake->opener = packet->side;
		handshake->step = SCAP_SAW_SYN;
	} else if (handshake->step == SCAP_SAW_SYN && !from_opener &&
		   flags == (SCAP_TCP_SYN | SCAP_TCP_ACK)) {
		handshake->answer_seq = packet->seq;
		handshake->step = SCAP_SAW_ANSWER;
		handshake->opener_is_reopening = false;
	} else if (handshake->step == SCAP_SAW_ANSWER && from_opener && flags == SCAP_TCP_ACK &&
		   packet->ack == handshake->answer_seq + 1) {
		handshake->step = SCAP_SAW_HANDSHAKE;
	}
}

/* Returns what the tuple's next connection begins with. */
static inline struct scap_handshake scap_handshake_inherit(const struct scap_feed_flow *flow)
{
	const struct scap_handshake *old = &flow->handshake;

	return (struct scap_handshake){
		.step = old->opener_is_reopening ? SCAP_SAW_SYN : SCAP_SAW_NOTHING,
		.opener = old->opener,
		.proven_earlier =
			flow->core.pins && (old->proven_earlier || old->step == SCAP_SAW_HANDSHAKE),
	};
}

#endif
