/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/archive/headers.h"

#include <linux/if_ether.h>
#include <netinet/in.h>
#include <pcap/dlt.h>
#include <string.h>

#include "core/checksum.h"
#include "lib/source/source.h"

#define ICMP_CHECKSUM_AT 2
#define SCTP_CHECKSUM_AT 8

uint32_t headers_ip_end(const struct scap_frame *frame, const struct scap_packet *packet)
{
	uint8_t first = frame->data[packet->ip_at];

	if (first >> 4 == 4)
		return packet->ip_at + (first & 0x0fU) * 4;
	if (packet->fragment_at > packet->ip_at)
		return packet->fragment_at + FRAGMENT_HEADER_LEN;
	return packet->ip_at + SCAP_IPV6_HEADER_LEN;
}

static bool is_icmp(const struct scap_packet *packet)
{
	return packet->key.protocol == IPPROTO_ICMP || packet->key.protocol == IPPROTO_ICMPV6;
}

/* A checksum gives a payload of one or two bytes away, and tests guesses about a longer one. */
static void clear_checksum(uint8_t *copy, uint32_t len, const struct scap_packet *packet)
{
	uint8_t protocol = packet->key.protocol;
	uint32_t at = protocol == SCAP_PROTO_TCP  ? SCAP_TCP_CHECKSUM_AT :
		      protocol == SCAP_PROTO_UDP  ? SCAP_UDP_CHECKSUM_AT :
		      protocol == SCAP_PROTO_SCTP ? SCTP_CHECKSUM_AT :
		      is_icmp(packet)		  ? ICMP_CHECKSUM_AT :
						    0;

	if (!at || !(packet->flags & SCAP_PACKET_FLOW) || packet->transport_at + at >= len)
		return;
	at += packet->transport_at;
	memset(copy + at, 0, SCAP_MIN(protocol == SCAP_PROTO_SCTP ? 4U : 2U, len - at));
}

void headers_keep(struct scap_frame *frame, int datalink, const struct scap_packet *packet,
		  uint8_t copy[HEADERS_MOST])
{
	uint32_t len = datalink == DLT_EN10MB ? ETH_HLEN : 0;

	if (packet->flags & SCAP_PACKET_FLOW)
		len = packet->payload_at + (is_icmp(packet) ? ICMP_HEADER_LEN : 0);
	else if (packet->flags & SCAP_PACKET_HOSTS)
		len = headers_ip_end(frame, packet);
	len = SCAP_MIN(SCAP_MIN(len, frame->captured_len), HEADERS_MOST);
	memcpy(copy, frame->data, len);
	clear_checksum(copy, len, packet);
	if (packet->flags & SCAP_PACKET_TUNNELLED) {
		/* A decoder that knows no tunnel's port stops at the carrier's UDP header. */
		struct scap_decoder decoder =
			scap_source_decoder(datalink, &(struct scap_dialect){ 0 });
		struct scap_packet carrier;

		scap_decode(&decoder, frame->data, frame->captured_len, frame->wire_len, &carrier);
		clear_checksum(copy, len, &carrier);
	}
	frame->data = copy;
	frame->captured_len = len;
}
