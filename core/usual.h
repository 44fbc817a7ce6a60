/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A short cut for Ethernet, IPv4 and TCP or UDP with nothing else: most packets. The general walk
 * writes the key a field at a time, which stalls the CPU when it is read back as words.
 * It follows core/layers.h.
 */
#ifndef SCAP_CORE_USUAL_H
#define SCAP_CORE_USUAL_H

#include "core/packet.h"

/* No more of a frame is read. */
#define SCAP_USUAL_LEN 54

SCAP_INLINE bool scap_usual_carries(const uint8_t *frame, uint8_t protocol)
{
	const uint8_t *ip = frame + 14;

	return __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ &&
	       scap_get16(frame + 12) == SCAP_ETH_IPV4 && ip[0] == 0x45 &&
	       !(scap_get16(ip + 6) & 0x3fff) && ip[9] == protocol;
}

/* Sets all but TCP's own fields, one by one: clearing the struct first would take as long again. */
SCAP_INLINE bool scap_usual_fill(const uint8_t *frame, uint32_t wire_len, uint32_t payload_at,
				 struct scap_packet *packet)
{
	const uint8_t *ip = frame + 14;
	uint32_t source, destination, end_at = 14U + scap_get16(ip + 2);
	uint64_t from = scap_get16(ip + 20), to = scap_get16(ip + 22);

	__builtin_memcpy(&source, ip + 12, 4);
	__builtin_memcpy(&destination, ip + 16, 4);
	if (payload_at > end_at || end_at > wire_len || source == destination)
		return false;
	packet->key.word[0] = SCAP_MIN(source, destination);
	packet->key.word[1] = 0;
	packet->key.word[2] = SCAP_MAX(source, destination);
	packet->key.word[3] = 0;
	packet->key.word[4] = source > destination ? to | from << 16 : from | to << 16;
	packet->key.word[5] = (uint64_t)ip[9] << 48 | 4ULL << 56;
	packet->ip_at = 14;
	packet->transport_at = 34;
	packet->payload_at = payload_at;
	packet->end_at = end_at;
	packet->fragment_at = packet->datagram = packet->nested_datagram = 0;
	packet->side = source > destination;
	packet->flags = SCAP_PACKET_HOSTS | SCAP_PACKET_FLOW;
	return true;
}

SCAP_INLINE bool scap_decode_usual(const uint8_t *frame, uint32_t captured_len, uint32_t wire_len,
				   struct scap_packet *packet)
{
	const uint8_t *tcp = frame + 34;

	if (captured_len < SCAP_USUAL_LEN || !scap_usual_carries(frame, SCAP_PROTO_TCP) ||
	    tcp[12] >> 4 < 5 ||
	    !scap_usual_fill(frame, wire_len, 34U + (tcp[12] >> 4) * 4U, packet))
		return false;
	packet->seq = scap_get32(tcp + 4);
	packet->ack = scap_get32(tcp + 8);
	packet->window = scap_get16(tcp + 14);
	packet->tcp_flags = tcp[13];
	return true;
}

SCAP_INLINE bool scap_decode_usual_udp(const uint8_t *frame, uint32_t captured_len,
				       uint32_t wire_len, const struct scap_dialect *dialect,
				       struct scap_packet *packet)
{
	const uint8_t *udp = frame + 34;

	if (captured_len < 42 || !scap_usual_carries(frame, SCAP_PROTO_UDP) ||
	    scap_layer_tunnels_at(dialect, scap_get16(udp), scap_get16(udp + 2)) ||
	    !scap_usual_fill(frame, wire_len, 42, packet))
		return false;
	packet->seq = packet->ack = 0;
	packet->window = 0;
	packet->tcp_flags = 0;
	return true;
}

#endif
