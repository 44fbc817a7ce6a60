/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/fleet/anonymiser.h"

#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>
#include <netinet/tcp.h>
#include <string.h>

#include "core/checksum.h"
#include "lib/source/source.h"
#include "tools/archive/headers.h"

#define BLOCK 16
#define UDP_HEADER_LEN 8
#define SCTP_PORTS_AND_TAG_LEN 8

static bool encrypt_blocks(EVP_CIPHER_CTX *cipher, uint8_t *blocks, size_t count)
{
	int len;

	return EVP_EncryptUpdate(cipher, blocks, &len, blocks, (int)(count * BLOCK));
}

bool anonymiser_open(struct anonymiser *anonymiser, const uint8_t key[ANONYMISER_KEY_BYTES])
{
	anonymiser->cipher = EVP_CIPHER_CTX_new();
	memcpy(anonymiser->pad, key + BLOCK, BLOCK);
	return anonymiser->cipher &&
	       EVP_EncryptInit_ex(anonymiser->cipher, EVP_aes_128_ecb(), NULL, key, NULL) &&
	       encrypt_blocks(anonymiser->cipher, anonymiser->pad, 1);
}

void anonymiser_close(struct anonymiser *anonymiser)
{
	EVP_CIPHER_CTX_free(anonymiser->cipher);
}

/* Each bit is flipped or not by the cipher of those before it, which the pad fills up to a block.
 */
static bool map_address(const struct anonymiser *anonymiser, uint8_t *address, size_t len)
{
	uint8_t blocks[8 * BLOCK][BLOCK];

	memcpy(blocks[0], anonymiser->pad, BLOCK);
	for (size_t bit = 0; bit + 1 < 8 * len; bit++) {
		uint8_t mask = 0x80 >> bit % 8, *byte = &blocks[bit + 1][bit / 8];

		memcpy(blocks[bit + 1], blocks[bit], BLOCK);
		*byte = (*byte & ~mask) | (address[bit / 8] & mask);
	}
	if (!encrypt_blocks(anonymiser->cipher, blocks[0], 8 * len))
		return false;
	for (size_t bit = 0; bit < 8 * len; bit++)
		address[bit / 8] ^= (blocks[bit][0] & 0x80) >> bit % 8;
	return true;
}

/* Others can hold addresses, as Multipath TCP's do, or a cookie or a digest of them. */
static bool is_harmless_option(uint8_t kind, size_t len)
{
	return (kind == TCPOPT_MAXSEG && len == TCPOLEN_MAXSEG) ||
	       (kind == TCPOPT_WINDOW && len == TCPOLEN_WINDOW) ||
	       (kind == TCPOPT_SACK_PERMITTED && len == TCPOLEN_SACK_PERMITTED) ||
	       (kind == TCPOPT_TIMESTAMP && len == TCPOLEN_TIMESTAMP) ||
	       (kind == TCPOPT_SACK && len % 8 == 2);
}

static void put_tcp(uint8_t *out, const uint8_t *header, size_t len)
{
	memcpy(out, header, SCAP_TCP_HEADER_LEN);
	scap_put16(out + SCAP_TCP_CHECKSUM_AT, 0);
	memset(out + SCAP_TCP_HEADER_LEN, TCPOPT_NOP, len - SCAP_TCP_HEADER_LEN);
	for (size_t at = SCAP_TCP_HEADER_LEN, size; at + 1 < len && header[at] != TCPOPT_EOL;
	     at += size) {
		size = header[at] == TCPOPT_NOP ? 1 : SCAP_MAX(header[at + 1], 2);
		if (at + size <= len && is_harmless_option(header[at], size))
			memcpy(out + at, header + at, size);
	}
}

/* A checksum is left at zero, since it would tell of the addresses and the payload. */
static size_t put_transport(uint8_t *out, const struct scap_frame *frame,
			    const struct scap_packet *packet)
{
	uint32_t at = SCAP_MIN(packet->transport_at, frame->captured_len);
	size_t left = frame->captured_len - at, tcp_len = packet->payload_at - packet->transport_at;
	uint8_t protocol = packet->key.protocol;
	const uint8_t *header = frame->data + at;

	if (protocol == SCAP_PROTO_TCP && left >= tcp_len) {
		put_tcp(out, header, tcp_len);
		return tcp_len;
	}
	if (left < UDP_HEADER_LEN)
		return 0;
	memset(out, 0, UDP_HEADER_LEN);
	if (protocol == SCAP_PROTO_UDP || protocol == SCAP_PROTO_SCTP) {
		memcpy(out, header,
		       protocol == SCAP_PROTO_UDP ? SCAP_UDP_CHECKSUM_AT : SCTP_PORTS_AND_TAG_LEN);
		return UDP_HEADER_LEN;
	}
	if (protocol != IPPROTO_ICMP && protocol != IPPROTO_ICMPV6)
		return 0;
	memcpy(out, header, 2);
	/* In another message, such as a redirect, the second word can be an address. */
	if (protocol == IPPROTO_ICMP ? *header == ICMP_ECHO || *header == ICMP_ECHOREPLY :
				       *header == ICMP6_ECHO_REQUEST || *header == ICMP6_ECHO_REPLY)
		memcpy(out + 4, header + 4, 4);
	return ICMP_HEADER_LEN;
}

/* Both leave the options out. rest is the length of what follows them. */
static size_t put_ipv4(const struct anonymiser *anonymiser, uint8_t *out, const uint8_t *header,
		       uint8_t protocol, uint32_t rest)
{
	uint32_t total = SCAP_IPV4_HEADER_LEN + rest;

	memcpy(out, header, SCAP_IPV4_HEADER_LEN);
	out[0] = 0x45;
	scap_put16(out + 2, total > UINT16_MAX ? 0 : (uint16_t)total);
	out[9] = protocol;
	scap_put16(out + 10, 0);
	if (!map_address(anonymiser, out + 12, 4) || !map_address(anonymiser, out + 16, 4))
		return 0;
	scap_put16(out + 10, (uint16_t)~scap_sum(out, SCAP_IPV4_HEADER_LEN));
	return SCAP_IPV4_HEADER_LEN;
}

static size_t put_ipv6(const struct anonymiser *anonymiser, uint8_t *out, const uint8_t *header,
		       const uint8_t *fragment, uint8_t protocol, uint32_t rest)
{
	size_t more = fragment ? FRAGMENT_HEADER_LEN : 0;

	memcpy(out, header, SCAP_IPV6_HEADER_LEN);
	/* The flow label is often a hash of the addresses. */
	scap_put32(out, scap_get32(header) & 0xfff00000);
	scap_put16(out + 4, (uint16_t)(more + rest));
	out[6] = fragment ? IPPROTO_FRAGMENT : protocol;
	if (fragment) {
		memcpy(out + SCAP_IPV6_HEADER_LEN, fragment, FRAGMENT_HEADER_LEN);
		out[SCAP_IPV6_HEADER_LEN] = protocol;
	}
	return map_address(anonymiser, out + 8, BLOCK) && map_address(anonymiser, out + 24, BLOCK) ?
		       SCAP_IPV6_HEADER_LEN + more :
		       0;
}

/* Without its payload, a datagram on a tunnel's port cannot be told from a tunnel that is cut off.
 */
static void find_udp(const struct scap_frame *frame, struct scap_packet *packet)
{
	const uint8_t others = SCAP_PACKET_FLOW | SCAP_PACKET_FRAGMENT | SCAP_PACKET_IP_OPTIONS;

	if (packet->key.protocol != SCAP_PROTO_UDP || packet->flags & others)
		return;
	packet->transport_at = headers_ip_end(frame, packet);
	packet->flags |= SCAP_PACKET_FLOW;
}

bool anonymiser_rebuild(const struct anonymiser *anonymiser, int datalink, struct scap_frame *frame,
			uint8_t out[ANONYMISER_MOST_PACKET])
{
	struct scap_decoder decoder = scap_source_decoder(datalink, &SCAP_USUAL_DIALECT);
	const uint8_t *header;
	struct scap_packet packet;
	uint32_t rest;
	size_t len;

	decoder.enters_fragments = true;
	scap_decode(&decoder, frame->data, frame->captured_len, frame->wire_len, &packet);
	if (!(packet.flags & SCAP_PACKET_HOSTS))
		return false;
	find_udp(frame, &packet);
	header = frame->data + packet.ip_at;
	rest = packet.end_at - (packet.flags & SCAP_PACKET_FLOW ? packet.transport_at :
								  headers_ip_end(frame, &packet));
	if (*header >> 4 == 4)
		len = put_ipv4(anonymiser, out, header, packet.key.protocol, rest);
	else
		len = put_ipv6(
			anonymiser, out, header,
			packet.fragment_at > packet.ip_at ? frame->data + packet.fragment_at : NULL,
			packet.key.protocol, rest);
	if (!len)
		return false;
	frame->wire_len = (uint32_t)len + rest;
	if (packet.flags & SCAP_PACKET_FLOW)
		len += put_transport(out + len, frame, &packet);
	frame->captured_len = SCAP_MIN((uint32_t)len, frame->wire_len);
	frame->data = out;
	return true;
}
