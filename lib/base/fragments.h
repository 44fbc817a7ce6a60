/* SPDX-License-Identifier: GPL-2.0-only */
/* Later fragments show no ports and no inner packet, so they take the flow of their first. */
#ifndef SCAP_BASE_FRAGMENTS_H
#define SCAP_BASE_FRAGMENTS_H

#include "core/packet.h"

#define SCAP_FIRST_FRAGMENTS 512

/* All zeros at first. */
struct scap_first_fragments {
	struct scap_first_fragment {
		union scap_flow_key key;
		uint32_t datagram;
		uint8_t side;
	} recent[SCAP_FIRST_FRAGMENTS];
};

/* Is for each fragment. Returns true if it has been given the key and side of its first. */
bool scap_fragment_follow(struct scap_first_fragments *firsts, struct scap_packet *packet);

#endif
