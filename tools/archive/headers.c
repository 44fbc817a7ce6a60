/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/archive/headers.h"

#include <linux/if_ether.h>
#include <netinet/in.h>
#include <pcap/dlt.h>
#include <string.h>

#include "core/checksum.h"
#include "core/cursor.h"
#include "lib/source/source.h"

#define ICMP_CHECKSUM_AT 2
#define SCTP_CHECKSUM_AT 8
#define GRE_CHECKSUM_AT 4
#define GRE_HAS_CHECKSUM 0x80

uint32_t headers_ip_end(const struct scap_frame *frame, const struct scap_packet *packet)
{
	uint8_t first = frame->data[packet->ip_at];

	if (first >> 4 == 4)
		return packet->ip_at + (first & 0x0fU) * 4;
	if (packet->fragment_at > packet->ip_at)
		return packet->fragment_at + FRAGMENT_HEADER_LEN;
	return packet->ip_at + SCAP_IPV6_HEADER_LEN;
}

static bool is_icmp(uint8_t protocol)
{
	return protocol == IPPROTO_ICMP || protocol == IPPROTO_ICMPV6;
}

struct kept {
	uint8_t *data;
	uint32_t len;
};

/* Returns 0 if the header has none. */
static uint32_t checksum_at(uint8_t protocol, const uint8_t *header)
{
	switch (protocol) {
	case SCAP_PROTO_TCP:
		return SCAP_TCP_CHECKSUM_AT;
	case SCAP_PROTO_UDP:
		return SCAP_UDP_CHECKSUM_AT;
	case SCAP_PROTO_SCTP:
		return SCTP_CHECKSUM_AT;
	case SCAP_PROTO_GRE:
		return *header & GRE_HAS_CHECKSUM ? GRE_CHECKSUM_AT : 0;
	default:
		return is_icmp(protocol) ? ICMP_CHECKSUM_AT : 0;
	}
}

/* A checksum gives a payload of one or two bytes away, and tests guesses about a longer one. */
static void hide_payload(void *context, uint8_t protocol, uint32_t at)
{
	struct kept *kept = context;
	uint32_t offset;

	/* These have the form of extension headers, but carry whole messages. */
	if (protocol == SCAP_PROTO_MOBILITY || protocol == SCAP_PROTO_HIP ||
	    protocol == SCAP_PROTO_SHIM6)
		kept->len = SCAP_MIN(kept->len, at);
	offset = at < kept->len ? checksum_at(protocol, kept->data + at) : 0;
	if (offset && at + offset < kept->len)
		memset(kept->data + at + offset, 0,
		       SCAP_MIN(protocol == SCAP_PROTO_SCTP ? 4U : 2U, kept->len - at - offset));
}

void headers_keep(struct scap_frame *frame, const struct scap_archive_origin *origin,
		  const struct scap_packet *packet, uint8_t copy[HEADERS_MOST])
{
	struct scap_decoder decoder = scap_source_decoder(origin->datalink, &origin->dialect);
	struct kept kept = { copy, origin->datalink == DLT_EN10MB ? ETH_HLEN : 0 };

	if (packet->flags & SCAP_PACKET_FLOW)
		kept.len =
			packet->payload_at + (is_icmp(packet->key.protocol) ? ICMP_HEADER_LEN : 0);
	else if (packet->flags & SCAP_PACKET_HOSTS)
		kept.len = headers_ip_end(frame, packet);
	kept.len = SCAP_MIN(SCAP_MIN(kept.len, frame->captured_len), HEADERS_MOST);
	memcpy(copy, frame->data, kept.len);
	decoder.enters_fragments = true;
	scap_decode_transports(&decoder, frame->data, frame->captured_len, frame->wire_len,
			       hide_payload, &kept);
	frame->data = copy;
	frame->captured_len = kept.len;
}
