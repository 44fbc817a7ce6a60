/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The decoder, one header at a time. It is shared with the eBPF filter, which must
 * arrive at the very same flow key. The includer first defines scap_wire_t and
 *
 *	bool scap_wire_read(scap_wire_t *wire, uint32_t at, void *to, uint32_t len);
 *
 * which fails beyond the captured bytes. No other code here, or in the parts that this
 * includes, touches the frame.
 */
#ifndef SCAP_CORE_LAYERS_H
#define SCAP_CORE_LAYERS_H

#include "core/tunnel_layers.h"

/* Headers of any kind in one frame. A deeper frame has no flow. */
#define SCAP_MAX_LAYERS 24

/* Accepts a header of header_len bytes that starts a packet of total_len. */
SCAP_INLINE bool scap_layer_bound_ip(struct scap_cursor *c, uint32_t header_len, uint32_t total_len)
{
	struct scap_packet *p = &c->packet;

	/* In a tunnel's first fragment, the inner packet goes on in the next. */
	if (p->flags & SCAP_PACKET_FRAGMENT)
		total_len = SCAP_MIN(total_len, p->end_at - c->at);
	if (total_len < header_len || c->at + total_len > p->end_at)
		return false;
	p->ip_at = c->at;
	p->end_at = c->at + total_len;
	p->flags = SCAP_PACKET_HOSTS | (p->flags & (SCAP_PACKET_FRAGMENT | SCAP_PACKET_NESTED |
						    SCAP_PACKET_ENCLOSED | SCAP_PACKET_TUNNELLED));
	c->at += header_len;
	return true;
}

SCAP_INLINE void scap_layer_fragment(struct scap_packet *p, uint32_t id)
{
	const uint64_t *word = p->key.word;
	uint64_t hosts = ((word[0] ^ word[1]) * 31 + (word[2] ^ word[3])) * 0x9e3779b97f4a7c15ULL;
	uint32_t datagram = (uint32_t)(hosts >> 32) + id;

	if (p->flags & SCAP_PACKET_FRAGMENT) {
		p->nested_datagram = datagram;
		p->flags |= SCAP_PACKET_NESTED;
	} else {
		p->datagram = datagram;
		p->flags |= SCAP_PACKET_FRAGMENT;
	}
}

SCAP_INLINE enum scap_layer scap_layer_ipv4(struct scap_cursor *c, const uint8_t *h)
{
	struct scap_packet *p = &c->packet;
	uint32_t header_len = (h[0] & 0x0fU) * 4;
	uint32_t total_len = scap_get16(h + 2);
	uint16_t fragment = scap_get16(h + 6);

	/* Segmentation offload leaves the length at zero. */
	if (total_len == 0)
		total_len = p->end_at - c->at;
	if (header_len < 20 || !scap_layer_bound_ip(c, header_len, total_len))
		return SCAP_LAYER_DONE;
	__builtin_memset(p->key.address, 0, sizeof(p->key.address));
	__builtin_memcpy(p->key.address[0], h + 12, 4);
	__builtin_memcpy(p->key.address[1], h + 16, 4);
	p->key.ip_version = 4;
	p->key.protocol = h[9];
	if (c->is_van_jacobson && !(c->quirks & SCAP_QUIRK_SLOT_IS_PROTOCOL && h[9]))
		p->key.protocol = SCAP_PROTO_TCP;
	c->is_van_jacobson = false;
	if (header_len > 20)
		p->flags |= SCAP_PACKET_IP_OPTIONS;
	if (fragment & 0x3fff)
		scap_layer_fragment(p, scap_get16(h + 4));
	return fragment & 0x1fff ? SCAP_LAYER_DONE : SCAP_LAYER_TRANSPORT;
}

SCAP_INLINE enum scap_layer scap_layer_ip(scap_wire_t *wire, struct scap_cursor *c)
{
	struct scap_packet *p = &c->packet;
	uint8_t h[20] __attribute__((aligned(4)));

	if (c->at > p->end_at || !scap_wire_read(wire, c->at, h, sizeof(h)))
		return SCAP_LAYER_DONE;
	if (h[0] >> 4 == 4)
		return scap_layer_ipv4(c, h);
	if (h[0] >> 4 != 6 ||
	    !scap_wire_read(wire, c->at + 8, p->key.address, sizeof(p->key.address)) ||
	    !scap_layer_bound_ip(c, 40, 40U + scap_get16(h + 4))) {
		p->flags &= SCAP_PACKET_FRAGMENT;
		return SCAP_LAYER_DONE;
	}
	p->key.ip_version = 6;
	p->key.protocol = h[6];
	return SCAP_LAYER_TRANSPORT;
}

SCAP_INLINE enum scap_layer scap_layer_extension(scap_wire_t *wire, struct scap_cursor *c)
{
	struct scap_packet *p = &c->packet;
	uint8_t kind = p->key.protocol;
	uint8_t h[8];

	if (c->at + 8 > p->end_at || !scap_wire_read(wire, c->at, h, sizeof(h)))
		return SCAP_LAYER_DONE;
	/* The engines disagree on where an AH ends that is too short for its own fields. */
	if (kind == SCAP_PROTO_AH && !h[1])
		return SCAP_LAYER_DONE;
	p->key.protocol = h[0];
	if (kind == SCAP_PROTO_FRAGMENT) {
		scap_layer_fragment(p, scap_get32(h + 4));
		p->fragment_at = c->at;
		c->at += 8;
		return scap_get16(h + 2) & 0xfff8 ? SCAP_LAYER_DONE : SCAP_LAYER_TRANSPORT;
	}
	p->flags |= SCAP_PACKET_IP_OPTIONS | (kind == SCAP_PROTO_ROUTING ? SCAP_PACKET_ROUTED : 0);
	c->at += kind == SCAP_PROTO_AH ? (h[1] + 2U) * 4 : (h[1] + 1U) * 8;
	return SCAP_LAYER_TRANSPORT;
}

SCAP_INLINE enum scap_layer scap_layer_transport(scap_wire_t *wire, struct scap_cursor *c,
						 const struct scap_dialect *dialect)
{
	struct scap_packet *p = &c->packet;
	bool enter = scap_layer_may_enter(c);
	uint8_t h[16];

	switch (p->key.protocol) {
	case SCAP_PROTO_TCP:
		if (!scap_wire_read(wire, c->at, h, sizeof(h)) || h[12] >> 4 < 5)
			return SCAP_LAYER_DONE;
		p->seq = scap_get32(h + 4);
		p->ack = scap_get32(h + 8);
		p->tcp_flags = h[13];
		p->window = scap_get16(h + 14);
		return scap_layer_ports(c, h, (h[12] >> 4) * 4U);
	case SCAP_PROTO_UDP:
		return scap_layer_udp(wire, c, dialect);
	case SCAP_PROTO_SCTP:
		return scap_wire_read(wire, c->at, h, 4) ? scap_layer_ports(c, h, 12) :
							   SCAP_LAYER_DONE;
	case SCAP_PROTO_GRE:
		return enter ? scap_layer_gre(wire, c) : scap_layer_payload(c, 0);
	case SCAP_PROTO_IPV4:
	case SCAP_PROTO_IPV6:
		return enter ? scap_layer_tunnel(c, 0, SCAP_ETH_IPV4, 0) : scap_layer_payload(c, 0);
	case SCAP_PROTO_MPLS:
		return enter ? scap_layer_tunnel(c, 0, SCAP_ETH_MPLS, 0) : scap_layer_payload(c, 0);
	case SCAP_PROTO_ESP:
		return c->quirks & SCAP_QUIRK_NULL_ESP ? scap_layer_null_esp(wire, c) :
							 scap_layer_payload(c, 0);
	case SCAP_PROTO_MOBILITY:
	case SCAP_PROTO_HIP:
	case SCAP_PROTO_SHIM6:
	case SCAP_PROTO_HOP_OPTIONS:
	case SCAP_PROTO_ROUTING:
	case SCAP_PROTO_FRAGMENT:
	case SCAP_PROTO_DEST_OPTIONS:
		return p->key.ip_version == 6 ? scap_layer_extension(wire, c) :
						scap_layer_payload(c, 0);
	case SCAP_PROTO_AH:
		return scap_layer_extension(wire, c);
	default:
		return scap_layer_payload(c, 0);
	}
}

SCAP_INLINE void scap_layers_begin(scap_wire_t *wire, struct scap_cursor *c, enum scap_link link,
				   const struct scap_dialect *dialect, uint32_t wire_len)
{
	__builtin_memset(c, 0, sizeof(*c));
	c->packet.end_at = wire_len;
	c->omits = dialect->omits;
	c->quirks = dialect->quirks;
	c->layer = scap_layer_first(wire, c, link);
}

/* The part of a step that stops at a transport or extension header. Returns what comes next. */
SCAP_INLINE enum scap_layer scap_layers_step_below_transport(scap_wire_t *wire,
							     struct scap_cursor *c)
{
	enum scap_layer next = c->layer;

	if (next == SCAP_LAYER_ETHERNET)
		next = scap_layer_ethernet(wire, c);
	else if (next == SCAP_LAYER_ETHERTYPE)
		next = scap_layer_ethertype(wire, c);
	else if (next == SCAP_LAYER_GRE_ROUTE)
		next = scap_layer_gre_route(wire, c);
	else if (next == SCAP_LAYER_GTP_EXTENSION)
		next = scap_layer_gtp_extension(wire, c);
	/* Falling through takes a plain packet in a single step. */
	return next == SCAP_LAYER_IP ? scap_layer_ip(wire, c) : next;
}

/* Decodes one header. Returns false when there is no other. */
SCAP_INLINE bool scap_layers_step(scap_wire_t *wire, struct scap_cursor *c,
				  const struct scap_dialect *dialect)
{
	enum scap_layer next = scap_layers_step_below_transport(wire, c);

	if (next == SCAP_LAYER_TRANSPORT)
		next = scap_layer_transport(wire, c, dialect);
	c->layer = next;
	return next != SCAP_LAYER_DONE;
}

/* Puts the key's endpoints in order, so that both directions share it. */
SCAP_INLINE void scap_layers_end(struct scap_cursor *c)
{
	union scap_flow_key *key = &c->packet.key;
	uint64_t high = key->address[0][0], low = key->address[0][1];
	uint16_t port = key->port[0];

	if (high != key->address[1][0])
		c->packet.side = high > key->address[1][0];
	else if (low != key->address[1][1])
		c->packet.side = low > key->address[1][1];
	else
		c->packet.side = port > key->port[1];
	if (!c->packet.side)
		return;
	key->address[0][0] = key->address[1][0];
	key->address[0][1] = key->address[1][1];
	key->port[0] = key->port[1];
	key->address[1][0] = high;
	key->address[1][1] = low;
	key->port[1] = port;
}

#endif
