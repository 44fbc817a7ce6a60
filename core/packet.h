/* SPDX-License-Identifier: GPL-2.0-only */
/* What the decoder learns about a frame. */
#ifndef SCAP_CORE_PACKET_H
#define SCAP_CORE_PACKET_H

#include "core/dialect.h"

enum scap_link {
	SCAP_LINK_UNKNOWN,
	SCAP_LINK_ETHERNET,
	SCAP_LINK_SLL,
	SCAP_LINK_SLL2,
	SCAP_LINK_RAW,
	SCAP_LINK_LOOPBACK,
	SCAP_LINK_PPP,
	SCAP_LINK_CISCO_HDLC,
	SCAP_LINKS,
};

enum {
	SCAP_PROTO_TCP = 6,
	SCAP_PROTO_UDP = 17,
	SCAP_PROTO_SCTP = 132,
};

enum {
	SCAP_TCP_FIN = 0x01,
	SCAP_TCP_SYN = 0x02,
	SCAP_TCP_RST = 0x04,
	SCAP_TCP_PSH = 0x08,
	SCAP_TCP_ACK = 0x10,
	SCAP_TCP_CONTROL = SCAP_TCP_FIN | SCAP_TCP_SYN | SCAP_TCP_RST,
};

/* Without options. */
#define SCAP_IPV4_HEADER_LEN 20
#define SCAP_IPV6_HEADER_LEN 40
#define SCAP_TCP_HEADER_LEN 20

#define SCAP_KEY_VLANS 3
#define SCAP_KEY_WORDS 6

/*
 * Names a flow in both directions: side 0 is the endpoint that sorts lower.
 * It has no padding, so it is compared and hashed as words.
 */
union scap_flow_key {
	struct {
		uint64_t address[2][2]; /* wire bytes; IPv4 uses the first four */
		uint16_t port[2];
		uint32_t tunnel_id;
		uint16_t vlan[SCAP_KEY_VLANS]; /* innermost first */
		uint8_t protocol;
		uint8_t ip_version : 4;
		uint8_t tunnel_depth : 4; /* of those that the dialect counts */
	};
	uint64_t word[SCAP_KEY_WORDS];
};

_Static_assert(sizeof(union scap_flow_key) == SCAP_KEY_WORDS * sizeof(uint64_t), "key is padded");

enum {
	SCAP_PACKET_HOSTS = 1 << 0,	 /* the key's addresses are known */
	SCAP_PACKET_FLOW = 1 << 1,	 /* the whole key and the payload's place are known */
	SCAP_PACKET_FRAGMENT = 1 << 2,	 /* only a datagram's first fragment has a flow */
	SCAP_PACKET_IP_OPTIONS = 1 << 3, /* IPv4 options or IPv6 extension headers */
	SCAP_PACKET_ROUTED = 1 << 4,	 /* an IPv6 routing header hides the final address */
	SCAP_PACKET_ENCLOSED = 1 << 5,	 /* a header around the IP packet depends on its length */
	SCAP_PACKET_TUNNELLED = 1 << 6,	 /* and then it is enclosed too */
	SCAP_PACKET_NESTED =
		1 << 7, /* it is a datagram's first fragment, and has another's in it */
};

/* Offsets are from the start of the frame, and describe the innermost packet. */
struct scap_packet {
	union scap_flow_key key;
	uint32_t ip_at;
	uint32_t transport_at;
	uint32_t payload_at;
	uint32_t end_at;	  /* as the IP header claims; a truncated capture ends sooner */
	uint32_t fragment_at;	  /* of the IPv6 fragment header */
	uint32_t datagram;	  /* the same for the fragments of one datagram */
	uint32_t nested_datagram; /* the same for the fragment inside; only if it is nested */
	uint32_t seq;
	uint32_t ack;
	uint16_t window; /* as in the header, before scaling */
	uint8_t tcp_flags;
	uint8_t side; /* the sender's index in the key */
	uint8_t flags;
};

SCAP_INLINE uint32_t scap_packet_payload_len(const struct scap_packet *packet)
{
	return packet->end_at - packet->payload_at;
}

SCAP_INLINE bool scap_key_equal(const union scap_flow_key *a, const union scap_flow_key *b)
{
	uint64_t difference = 0;

	for (int i = 0; i < SCAP_KEY_WORDS; i++)
		difference |= a->word[i] ^ b->word[i];
	return difference == 0;
}

#endif
