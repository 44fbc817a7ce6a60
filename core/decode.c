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
#include "core/usual.h"

SCAP_INLINE void walk(scap_wire_t *wire, struct scap_cursor *cursor,
		      const struct scap_dialect *dialect, struct scap_packet *packet)
{
	for (int i = 0; i < SCAP_MAX_LAYERS && scap_layers_step(wire, cursor, dialect); i++)
		continue;
	scap_layers_end(cursor);
	*packet = cursor->packet;
}

/* It stays out of line, so that the short cuts need not pay for its stack frame. */
static __attribute__((__noinline__)) void decode_layers(const struct scap_decoder *decoder,
							const uint8_t *frame, uint32_t captured_len,
							uint32_t wire_len,
							struct scap_packet *packet)
{
	scap_wire_t wire = { frame, captured_len };
	struct scap_cursor cursor;

	scap_layers_begin(&wire, &cursor, decoder->link, &decoder->dialect,
			  SCAP_MAX(wire_len, captured_len));
	cursor.enters_fragments = decoder->enters_fragments;
	walk(&wire, &cursor, &decoder->dialect, packet);
}

void scap_decode(const struct scap_decoder *decoder, const uint8_t *frame, uint32_t captured_len,
		 uint32_t wire_len, struct scap_packet *packet)
{
	if (decoder->link != SCAP_LINK_ETHERNET ||
	    !(scap_decode_usual(frame, captured_len, wire_len, packet) ||
	      scap_decode_usual_udp(frame, captured_len, wire_len, &decoder->dialect, packet)))
		decode_layers(decoder, frame, captured_len, wire_len, packet);
}

void scap_decode_transports(const struct scap_decoder *decoder, const uint8_t *frame,
			    uint32_t captured_len, uint32_t wire_len, scap_transport_fn *visit,
			    void *context)
{
	scap_wire_t wire = { frame, captured_len };
	struct scap_cursor cursor;

	scap_layers_begin(&wire, &cursor, decoder->link, &decoder->dialect,
			  SCAP_MAX(wire_len, captured_len));
	cursor.enters_fragments = decoder->enters_fragments;
	for (int i = 0; i < SCAP_MAX_LAYERS && cursor.layer != SCAP_LAYER_DONE; i++) {
		cursor.layer = scap_layers_step_below_transport(&wire, &cursor);
		if (cursor.layer != SCAP_LAYER_TRANSPORT)
			continue;
		visit(context, cursor.packet.key.protocol, cursor.at);
		cursor.layer = scap_layer_transport(&wire, &cursor, &decoder->dialect);
	}
}

void scap_decode_within(const struct scap_decoder *decoder, const uint8_t *frame, uint32_t len,
			uint32_t ip_at, const union scap_flow_key *outer,
			struct scap_packet *packet)
{
	scap_wire_t wire = { frame, len };
	struct scap_cursor cursor;

	scap_layers_begin(&wire, &cursor, SCAP_LINK_RAW, &decoder->dialect, len);
	cursor.at = ip_at;
	cursor.tunnels = outer->tunnel_depth;
	if (cursor.tunnels)
		cursor.packet.flags = SCAP_PACKET_TUNNELLED | SCAP_PACKET_ENCLOSED;
	cursor.packet.key = *outer;
	cursor.packet.key.port[0] = cursor.packet.key.port[1] = 0;
	walk(&wire, &cursor, &decoder->dialect, packet);
}
