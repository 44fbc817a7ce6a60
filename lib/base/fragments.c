/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/base/fragments.h"

static void lead(struct scap_first_fragments *firsts, uint32_t datagram,
		 const struct scap_packet *packet)
{
	firsts->recent[datagram % SCAP_FIRST_FRAGMENTS] =
		(struct scap_first_fragment){ packet->key, datagram, packet->side };
}

static bool follow(const struct scap_first_fragments *firsts, uint32_t datagram,
		   struct scap_packet *packet)
{
	const struct scap_first_fragment *first = &firsts->recent[datagram % SCAP_FIRST_FRAGMENTS];

	if (first->datagram != datagram || !first->key.ip_version)
		return false;
	packet->key = first->key;
	packet->side = first->side;
	return true;
}

bool scap_fragment_follow(struct scap_first_fragments *firsts, struct scap_packet *packet)
{
	bool is_nested = packet->flags & SCAP_PACKET_NESTED;

	if (packet->flags & SCAP_PACKET_FLOW) {
		if (is_nested)
			lead(firsts, packet->nested_datagram, packet);
		lead(firsts, packet->datagram, packet);
		return false;
	}
	if (!follow(firsts, is_nested ? packet->nested_datagram : packet->datagram, packet))
		return false;
	if (is_nested)
		lead(firsts, packet->datagram, packet);
	return true;
}
