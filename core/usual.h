/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A short cut for Ethernet, IPv4 and TCP with nothing else: most packets. The general walk writes
 * the key a field at a time, which stalls the CPU when it is read back as words.
 * It follows core/layers.h.
 */
#ifndef SCAP_CORE_USUAL_H
#define SCAP_CORE_USUAL_H

#include "core/packet.h"

/* No more of a frame is read. */
#define SCAP_USUAL_LEN 54

SCAP_INLINE bool scap_decode_usual(const uint8_t *frame, uint32_t captured_len, uint32_t wire_len,
				   struct scap_packet *packet)
{
#if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
	const uint8_t *ip = frame + 14, *tcp = ip + 20;
	uint32_t source, destination, end_at, payload_at;
	uint64_t ports[2];
	bool side;

	if (captured_len < SCAP_USUAL_LEN || scap_get16(frame + 12) != SCAP_ETH_IPV4 ||
	    ip[0] != 0x45 || scap_get16(ip + 6) & 0x3fff || ip[9] != SCAP_PROTO_TCP)
		return false;
	end_at = 14U + scap_get16(ip + 2);
	payload_at = 34U + (tcp[12] >> 4) * 4U;
	__builtin_memcpy(&source, ip + 12, 4);
	__builtin_memcpy(&destination, ip + 16, 4);
	if (payload_at < SCAP_USUAL_LEN || payload_at > end_at || end_at > wire_len ||
	    source == destination)
		return false;
	side = source > destination;
	ports[0] = scap_get16(tcp);
	ports[1] = scap_get16(tcp + 2);
	*packet = (struct scap_packet){
		.key.word = { SCAP_MIN(source, destination), 0, SCAP_MAX(source, destination), 0,
			      side ? ports[1] | ports[0] << 16 : ports[0] | ports[1] << 16,
			      (uint64_t)SCAP_PROTO_TCP << 48 | 4ULL << 56 },
		.ip_at = 14,
		.transport_at = 34,
		.payload_at = payload_at,
		.end_at = end_at,
		.seq = scap_get32(tcp + 4),
		.ack = scap_get32(tcp + 8),
		.window = scap_get16(tcp + 14),
		.tcp_flags = tcp[13],
		.side = side,
		.flags = SCAP_PACKET_HOSTS | SCAP_PACKET_FLOW,
	};
	return true;
#else
	return false;
#endif
}

#endif
