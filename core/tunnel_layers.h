/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The tunnels. What turns out not to be one stays a flow between the outer addresses. If the bytes
 * that would tell were not captured, the packet has no flow. A part of core/layers.h.
 */
#ifndef SCAP_CORE_TUNNEL_LAYERS_H
#define SCAP_CORE_TUNNEL_LAYERS_H

#include "core/link_layers.h"

/* A frame in more than these has no flow. Suricata's default limit of layers allows seven. */
#define SCAP_MAX_TUNNELS 8

#define SCAP_TEREDO_PREFIX 0x20010000

SCAP_INLINE bool scap_layer_may_enter(const struct scap_cursor *c)
{
	return c->enters_fragments || !(c->packet.flags & SCAP_PACKET_FRAGMENT);
}

/* The rest of a datagram may yet show a tunnel that its first fragment is too short to show. */
SCAP_INLINE bool scap_layer_is_partial(const struct scap_cursor *c)
{
	return c->packet.flags & SCAP_PACKET_FRAGMENT;
}

/* An overlay is VXLAN or GENEVE. */
SCAP_INLINE enum scap_layer scap_layer_enter(struct scap_cursor *c, uint32_t len, uint16_t type,
					     uint32_t id, bool is_overlay)
{
	union scap_flow_key *key = &c->packet.key;
	bool is_overlooked = c->omits & SCAP_OMIT_FIRST_TUNNEL && !c->tunnels && !is_overlay;

	if (c->tunnels >= SCAP_MAX_TUNNELS)
		return SCAP_LAYER_DONE;
	c->tunnels++;
	c->packet.flags |= SCAP_PACKET_TUNNELLED | SCAP_PACKET_ENCLOSED;
	if (!is_overlooked && !(c->omits & SCAP_OMIT_TUNNEL_DEPTH))
		key->tunnel_depth++;
	if (!(c->omits & SCAP_OMIT_TUNNEL_IDS))
		key->tunnel_id = key->tunnel_id * 0x01000193U + id;
	if (c->omits & SCAP_OMIT_CARRIER_VLANS)
		__builtin_memset(key->vlan, 0, sizeof(key->vlan));
	return scap_layer_skip(c, len, type);
}

SCAP_INLINE enum scap_layer scap_layer_tunnel(struct scap_cursor *c, uint32_t len, uint16_t type,
					      uint32_t id)
{
	return scap_layer_enter(c, len, type, id, false);
}

SCAP_INLINE bool scap_layer_tunnel_carries(uint16_t type)
{
	return type == SCAP_ETH_IPV4 || type == SCAP_ETH_IPV6 || type == SCAP_ETH_BRIDGED ||
	       type == SCAP_ETH_MPLS || type == SCAP_ETH_VLAN;
}

/* Whether a type III header at this place has the optional 8 bytes. */
SCAP_INLINE bool scap_layer_is_long_erspan(scap_wire_t *wire, const struct scap_cursor *c,
					   uint32_t at, const uint8_t *h)
{
	uint8_t type[2];

	if (h[11] & 1)
		return true;
	return c->quirks & SCAP_QUIRK_LONG_ERSPAN &&
	       scap_wire_read(wire, at + 20 + 12, type, sizeof(type)) &&
	       scap_layer_tunnel_carries(scap_get16(type));
}

/* len is that of the GRE header. */
SCAP_INLINE enum scap_layer scap_layer_erspan(scap_wire_t *wire, struct scap_cursor *c,
					      uint32_t len, uint16_t type, bool sequenced,
					      uint32_t id)
{
	enum scap_layer next;
	uint8_t h[12];

	if (!scap_wire_read(wire, c->at + len, h, sizeof(h)))
		return SCAP_LAYER_DONE;
	/* Type I has neither a sequence number nor a header of its own. */
	if (type == SCAP_ETH_ERSPAN && !sequenced &&
	    !(c->quirks & SCAP_QUIRK_UNSEQUENCED_ERSPAN && h[0] >> 4 == 1))
		return scap_layer_tunnel(c, len, SCAP_ETH_BRIDGED, id);
	if (type == SCAP_ETH_ERSPAN)
		len += 8;
	else
		len += scap_layer_is_long_erspan(wire, c, c->at + len, h) ? 20 : 12;
	next = scap_layer_tunnel(c, len, SCAP_ETH_BRIDGED, scap_get16(h + 2) & 0x03ffU);
	if (type == SCAP_ETH_ERSPAN && c->quirks & SCAP_QUIRK_ERSPAN_VLAN)
		scap_layer_push_vlan(c, scap_get16(h));
	return next;
}

/* PPP's control messages, and all that PPTP has encrypted, stay in the flow of the tunnel. */
SCAP_INLINE enum scap_layer scap_layer_gre_ppp(scap_wire_t *wire, struct scap_cursor *c,
					       uint32_t len, uint32_t id)
{
	uint8_t h[4], protocol;

	if (c->at + len + sizeof(h) > c->packet.end_at)
		return scap_layer_is_partial(c) ? SCAP_LAYER_DONE : scap_layer_payload(c, 0);
	if (!scap_wire_read(wire, c->at + len, h, sizeof(h)))
		return SCAP_LAYER_DONE;
	return scap_layer_ppp_len(h, &protocol) ? scap_layer_tunnel(c, len, SCAP_ETH_PPP, id) :
						  scap_layer_payload(c, 0);
}

SCAP_INLINE enum scap_layer scap_layer_gre(scap_wire_t *wire, struct scap_cursor *c)
{
	enum { CHECKSUM = 0x80, ROUTING = 0x40, KEY = 0x20, SEQUENCE = 0x10, RECURSION = 0x07 };
	enum { ACKNOWLEDGMENT = 0x80, VERSION_AND_RESERVED = 0x7f, PPTP = 1 };
	uint8_t gre[4], key[4], version;
	uint32_t len = 4, id = 0;
	uint16_t type;

	if (!scap_wire_read(wire, c->at, gre, sizeof(gre)))
		return SCAP_LAYER_DONE;
	version = gre[1] & VERSION_AND_RESERVED;
	type = scap_get16(gre + 2);
	if (gre[0] & RECURSION || (version && (version != PPTP || type != SCAP_ETH_PPP)))
		return scap_layer_payload(c, 0);
	len += gre[0] & (CHECKSUM | ROUTING) ? 4 : 0;
	/* PPTP's key is a length and a number that each direction has of its own. */
	if (gre[0] & KEY && !version) {
		if (!scap_wire_read(wire, c->at + len, key, sizeof(key)))
			return SCAP_LAYER_DONE;
		/* The low byte of a bridged tunnel's key is NVGRE's per-flow entropy. */
		id = scap_get32(key) >> (type == SCAP_ETH_BRIDGED ? 8 : 0);
	}
	len += (gre[0] & KEY ? 4 : 0) + (gre[0] & SEQUENCE ? 4 : 0);
	len += version && gre[1] & ACKNOWLEDGMENT ? 4 : 0;
	if (gre[0] & ROUTING && (scap_layer_tunnel_carries(type) || type == SCAP_ETH_PPP))
		return scap_layer_tunnel(c, len, type, id) ? SCAP_LAYER_GRE_ROUTE : SCAP_LAYER_DONE;
	if (type == SCAP_ETH_PPP)
		return scap_layer_gre_ppp(wire, c, len, id);
	if (type == SCAP_ETH_ERSPAN || type == SCAP_ETH_ERSPAN3)
		return gre[0] & ROUTING ?
			       SCAP_LAYER_DONE :
			       scap_layer_erspan(wire, c, len, type, gre[0] & SEQUENCE, id);
	return scap_layer_tunnel_carries(type) ? scap_layer_tunnel(c, len, type, id) :
						 scap_layer_payload(c, 0);
}

/* One entry of a GRE header's source route, which ends with an empty one. */
SCAP_INLINE enum scap_layer scap_layer_gre_route(scap_wire_t *wire, struct scap_cursor *c)
{
	uint8_t h[4];

	if (!scap_wire_read(wire, c->at, h, sizeof(h)))
		return SCAP_LAYER_DONE;
	if (!scap_get16(h) && !h[3])
		return scap_layer_skip(c, 4, c->type);
	c->at += 4U + h[3];
	return SCAP_LAYER_GRE_ROUTE;
}

/*
 * As Snort does, it takes the last 12 bytes for the authenticator. Only in tunnel mode does Snort
 * follow the connections inside.
 */
SCAP_INLINE enum scap_layer scap_layer_null_esp(scap_wire_t *wire, struct scap_cursor *c)
{
	enum { HEADER_LEN = 8, TRAILER_LEN = 14, LEAST_IP_LEN = 20 };
	struct scap_packet *p = &c->packet;
	uint8_t trailer[2], h[4];

	/* A fragment has no trailer to say what it carries. */
	if (scap_layer_is_partial(c))
		return SCAP_LAYER_DONE;
	if (c->at + HEADER_LEN + LEAST_IP_LEN + TRAILER_LEN > p->end_at)
		return scap_layer_payload(c, 0);
	if (!scap_wire_read(wire, p->end_at - TRAILER_LEN, trailer, sizeof(trailer)) ||
	    !scap_wire_read(wire, c->at + HEADER_LEN, h, sizeof(h)))
		return SCAP_LAYER_DONE;
	if ((trailer[1] == SCAP_PROTO_IPV4 && h[0] >> 4 == 4) ||
	    (trailer[1] == SCAP_PROTO_IPV6 && h[0] >> 4 == 6))
		return scap_layer_tunnel(c, HEADER_LEN, SCAP_ETH_IPV4, 0);
	if (trailer[1] != SCAP_PROTO_GRE || !scap_layer_tunnel_carries(scap_get16(h + 2)))
		return scap_layer_payload(c, 0);
	p->key.protocol = SCAP_PROTO_GRE;
	c->at += HEADER_LEN;
	return SCAP_LAYER_TRANSPORT;
}

/* The cursor is on the byte before an extension header, which says whether one follows. */
SCAP_INLINE enum scap_layer scap_layer_gtp_extension(scap_wire_t *wire, struct scap_cursor *c)
{
	uint8_t h[2];

	if (!scap_wire_read(wire, c->at, h, sizeof(h)) || (h[0] && !h[1]))
		return SCAP_LAYER_DONE;
	c->at += h[0] ? h[1] * 4U : 1;
	return h[0] ? SCAP_LAYER_GTP_EXTENSION : SCAP_LAYER_IP;
}

/* Whether the first 8 bytes of a datagram of this length begin a GTP message with a packet. */
SCAP_INLINE bool scap_layer_is_gtp(const uint8_t *h, uint32_t len)
{
	enum { VERSION_0 = 0x1, VERSION_1 = 0x3, USER_DATA = 255 };
	uint32_t rest = scap_get16(h + 2);

	return h[1] == USER_DATA && ((h[0] >> 4 == VERSION_0 && len == 8 + 20 + rest) ||
				     (h[0] >> 4 == VERSION_1 && len == 8 + 8 + rest));
}

/* Each direction has a tunnel id of its own, so that is never a part of the key. */
SCAP_INLINE enum scap_layer scap_layer_gtp(struct scap_cursor *c, const uint8_t *h)
{
	enum { VERSION_1 = 0x20, OPTIONAL_FIELDS = 0x07 };

	if (!(h[0] & VERSION_1))
		return scap_layer_tunnel(c, 8 + 20, SCAP_ETH_IPV4, 0);
	if (!(h[0] & OPTIONAL_FIELDS))
		return scap_layer_tunnel(c, 8 + 8, SCAP_ETH_IPV4, 0);
	return scap_layer_tunnel(c, 8 + 11, SCAP_ETH_IPV4, 0) ? SCAP_LAYER_GTP_EXTENSION :
								SCAP_LAYER_DONE;
}

/*
 * Sets *ip_at to where IPv6 begins in a datagram of this length, or to 0 if it is not Teredo.
 * Returns false if the bytes that would tell were not captured.
 */
SCAP_INLINE bool scap_layer_find_teredo(scap_wire_t *wire, const struct scap_cursor *c,
					const uint8_t *first, uint32_t len, uint32_t *ip_at)
{
	enum { ORIGIN, AUTHENTICATION };
	uint32_t at = 8, end;
	uint8_t h[28];

	*ip_at = 0;
	if (first[0] && first[0] >> 4 != 6)
		return true;
	if (scap_get16(first) == AUTHENTICATION)
		at += 13U + first[2] + first[3];
	if (at + 40 > len)
		return true;
	if (!scap_wire_read(wire, c->at + at, h, 2))
		return false;
	at += scap_get16(h) == ORIGIN ? 8 : 0;
	if (!scap_wire_read(wire, c->at + at, h, sizeof(h)))
		return false;
	/* Teredo has no header to tell it by. Suricata goes by the length, Snort by an address. */
	end = at + 40 + scap_get16(h + 4);
	if (h[0] >> 4 == 6 &&
	    (end == len || (end < len && (scap_get32(h + 8) == SCAP_TEREDO_PREFIX ||
					  scap_get32(h + 24) == SCAP_TEREDO_PREFIX))))
		*ip_at = at;
	return true;
}

/* The SCAP_UDP_ tunnels that a datagram's ports allow. Only VXLAN needs to be the destination. */
SCAP_INLINE uint32_t scap_layer_tunnels_at(const struct scap_dialect *dialect, uint32_t source,
					   uint32_t destination)
{
	uint32_t tunnels = 0;

	SCAP_UNROLLED
	for (int i = 0; i < SCAP_MAX_TUNNEL_PORTS; i++) {
		const struct scap_tunnel_ports *ports = &dialect->ports[i];

		if (!ports->tunnel)
			break;
		if (destination >= ports->first && destination <= ports->last)
			tunnels |= ports->tunnel;
		if (source >= ports->first && source <= ports->last)
			tunnels |= ports->tunnel & ~SCAP_UDP_VXLAN;
	}
	return tunnels;
}

/* The tunnels are tried in Suricata's order, for ports that are given to more than one. */
SCAP_INLINE enum scap_layer scap_layer_udp(scap_wire_t *wire, struct scap_cursor *c,
					   const struct scap_dialect *dialect)
{
	enum { VXLAN_HAS_VNI = 0x08, GENEVE_RESERVED = 0x3f };
	uint32_t tunnels, len, teredo_len = 0;
	uint8_t udp[8], h[8];

	if (!scap_wire_read(wire, c->at, udp, sizeof(udp)))
		return SCAP_LAYER_DONE;
	tunnels = scap_layer_tunnels_at(dialect, scap_get16(udp), scap_get16(udp + 2));
	if (!tunnels || !scap_layer_may_enter(c))
		return scap_layer_ports(c, udp, 8);
	if (c->at + 16 > c->packet.end_at)
		return scap_layer_is_partial(c) ? SCAP_LAYER_DONE : scap_layer_ports(c, udp, 8);
	len = scap_get16(udp + 4);
	if (!scap_wire_read(wire, c->at + 8, h, sizeof(h)) ||
	    (tunnels & SCAP_UDP_TEREDO && !scap_layer_find_teredo(wire, c, h, len, &teredo_len)))
		return SCAP_LAYER_DONE;
	if (teredo_len)
		return scap_layer_tunnel(c, teredo_len, SCAP_ETH_IPV6, 0);
	if (tunnels & SCAP_UDP_GENEVE && h[0] >> 6 == 0 && !(h[1] & GENEVE_RESERVED) && !h[7] &&
	    scap_layer_tunnel_carries(scap_get16(h + 2)))
		return scap_layer_enter(c, 16 + (h[0] & 0x3fU) * 4, scap_get16(h + 2),
					scap_get32(h + 4) >> 8, true);
	if (tunnels & SCAP_UDP_VXLAN && h[0] & VXLAN_HAS_VNI && !h[7])
		return scap_layer_enter(c, 16, SCAP_ETH_BRIDGED, scap_get32(h + 4) >> 8, true);
	if (tunnels & SCAP_UDP_GTP && scap_layer_is_gtp(h, len))
		return scap_layer_gtp(c, h);
	return scap_layer_ports(c, udp, 8);
}

#endif
