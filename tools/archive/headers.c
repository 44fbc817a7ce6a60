/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/archive/headers.h"

#include <linux/if_ether.h>
#include <netinet/in.h>

#define ICMP_HEADER_LEN 8
#define FRAGMENT_HEADER_LEN 8

uint32_t headers_ip_end(const struct scap_frame *frame, const struct scap_packet *packet)
{
	uint8_t first = frame->data[packet->ip_at];

	if (first >> 4 == 4)
		return packet->ip_at + (first & 0x0fU) * 4;
	if (packet->fragment_at > packet->ip_at)
		return packet->fragment_at + FRAGMENT_HEADER_LEN;
	return packet->ip_at + SCAP_IPV6_HEADER_LEN;
}

uint32_t headers_len(const struct scap_frame *frame, const struct scap_packet *packet)
{
	bool is_icmp =
		packet->key.protocol == IPPROTO_ICMP || packet->key.protocol == IPPROTO_ICMPV6;
	uint32_t len = ETH_HLEN;

	if (packet->flags & SCAP_PACKET_FLOW)
		len = packet->payload_at + (is_icmp ? ICMP_HEADER_LEN : 0);
	else if (packet->flags & SCAP_PACKET_HOSTS)
		len = headers_ip_end(frame, packet);
	return SCAP_MIN(len, frame->captured_len);
}
