/* SPDX-License-Identifier: GPL-2.0-only */
#include "core/decode.h"

typedef const struct {
	const uint8_t *bytes;
	uint32_t len;
} scap_wire_t;

SCAP_INLINE bool scap_wire_read(scap_wire_t *wire, uint32_t at, void *to, uint32_t len)
{
	if ((uint64_t)at + len > wire->len)
		return false;
	__builtin_memcpy(to, wire->bytes + at, len);
	return true;
}

#include "core/layers.h"

SCAP_INLINE void walk(scap_wire_t *wire, struct scap_cursor *cursor, bool track_vlans,
		      struct scap_packet *packet)
{
	for (int i = 0; i < SCAP_MAX_LAYERS && scap_layers_step(wire, cursor); i++)
		continue;
	scap_layers_end(cursor, track_vlans);
	*packet = cursor->packet;
}

/*
 * Ethernet, IPv4 and TCP with nothing else: most packets. The general walk writes the key a
 * field at a time, which stalls the CPU when it is read back as words.
 */
SCAP_INLINE bool decode_usual(const uint8_t *frame, uint32_t captured_len, uint32_t wire_len,
			      struct scap_packet *packet)
{
#if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
	const uint8_t *ip = frame + 14, *tcp = ip + 20;
	uint32_t source, destination, end_at, payload_at;
	uint64_t ports[2];
	bool side;

	if (captured_len < 54 || scap_get16(frame + 12) != SCAP_ETH_IPV4 || ip[0] != 0x45 ||
	    scap_get16(ip + 6) & 0x3fff || ip[9] != SCAP_PROTO_TCP)
		return false;
	end_at = 14U + scap_get16(ip + 2);
	payload_at = 34U + (tcp[12] >> 4) * 4U;
	__builtin_memcpy(&source, ip + 12, 4);
	__builtin_memcpy(&destination, ip + 16, 4);
	if (payload_at < 54 || payload_at > end_at || end_at > wire_len || source == destination)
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
		.tcp_flags = tcp[13],
		.side = side,
		.flags = SCAP_PACKET_HOSTS | SCAP_PACKET_FLOW,
	};
	return true;
#else
	return false;
#endif
}

void scap_decode(const struct scap_decoder *decoder, const uint8_t *frame, uint32_t captured_len,
		 uint32_t wire_len, struct scap_packet *packet)
{
	scap_wire_t wire = { frame, captured_len };
	struct scap_cursor cursor;

	if (decoder->link == SCAP_LINK_ETHERNET &&
	    decode_usual(frame, captured_len, wire_len, packet))
		return;
	scap_layers_begin(&wire, &cursor, decoder->link, SCAP_MAX(wire_len, captured_len));
	cursor.enters_fragments = decoder->enters_fragments;
	walk(&wire, &cursor, decoder->track_vlans, packet);
}

void scap_decode_within(const uint8_t *frame, uint32_t len, uint32_t ip_at,
			const union scap_flow_key *outer, struct scap_packet *packet)
{
	scap_wire_t wire = { frame, len };
	struct scap_cursor cursor;

	scap_layers_begin(&wire, &cursor, SCAP_LINK_RAW, len);
	cursor.at = ip_at;
	cursor.packet.key = *outer;
	cursor.packet.key.port[0] = cursor.packet.key.port[1] = 0;
	walk(&wire, &cursor, true, packet);
}
