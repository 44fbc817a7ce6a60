/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The headers between a link's start and IP: all that either engine opens. One that an engine does
 * not know hides the frame from it, so opening that too divides no flow. A part of core/layers.h.
 */
#ifndef SCAP_CORE_LINK_LAYERS_H
#define SCAP_CORE_LINK_LAYERS_H

#include "core/cursor.h"

enum { SCAP_PPP_IPV4 = 0x21, SCAP_PPP_VAN_JACOBSON = 0x2f, SCAP_PPP_IPV6 = 0x57 };

SCAP_INLINE void scap_layer_push_vlan(struct scap_cursor *c, uint16_t tci)
{
	uint16_t *vlan = c->packet.key.vlan, id = tci & 0x0fff;

	if (c->omits & SCAP_OMIT_VLANS || (c->omits & SCAP_OMIT_VLAN_ZERO && !id))
		return;
	if (!(c->omits & SCAP_OMIT_OUTER_VLANS)) {
		vlan[2] = vlan[1];
		vlan[1] = vlan[0];
	}
	vlan[0] = id;
}

SCAP_INLINE enum scap_layer scap_layer_link(scap_wire_t *wire, struct scap_cursor *c, uint32_t len,
					    uint32_t type_at)
{
	uint8_t type[2];

	if (!scap_wire_read(wire, c->at + type_at, type, sizeof(type)))
		return SCAP_LAYER_DONE;
	return scap_layer_skip(c, len, scap_get16(type));
}

SCAP_INLINE enum scap_layer scap_layer_ethernet(scap_wire_t *wire, struct scap_cursor *c)
{
	return scap_layer_link(wire, c, 14, 12);
}

/* The length of the PPP header in these four bytes, or 0 unless IP follows it. */
SCAP_INLINE uint32_t scap_layer_ppp_len(const uint8_t *h, uint8_t *protocol)
{
	uint32_t header = scap_get32(h), len = 1;

	/* The address and control bytes are optional, and so is the protocol's zero byte. */
	if (header >> 24 == 0xff) {
		header <<= 16;
		len += 2;
	}
	if (header >> 24 == 0) {
		header <<= 8;
		len++;
	}
	*protocol = (uint8_t)(header >> 24);
	if (*protocol != SCAP_PPP_IPV4 && *protocol != SCAP_PPP_IPV6 &&
	    *protocol != SCAP_PPP_VAN_JACOBSON)
		return 0;
	return len;
}

SCAP_INLINE enum scap_layer scap_layer_ppp(struct scap_cursor *c, const uint8_t *h)
{
	uint8_t protocol;
	uint32_t len = scap_layer_ppp_len(h, &protocol);

	c->at += len;
	c->is_van_jacobson = protocol == SCAP_PPP_VAN_JACOBSON;
	return len ? SCAP_LAYER_IP : SCAP_LAYER_DONE;
}

SCAP_INLINE enum scap_layer scap_layer_mpls(struct scap_cursor *c, const uint8_t *h)
{
	c->at += 4;
	if (!(h[2] & 1))
		return SCAP_LAYER_ETHERTYPE;
	/* MPLS does not name its payload. A zero nibble is a pseudowire's control word. */
	return h[4] >> 4 ? SCAP_LAYER_IP : scap_layer_skip(c, 4, SCAP_ETH_BRIDGED);
}

SCAP_INLINE enum scap_layer scap_layer_nsh(struct scap_cursor *c, const uint8_t *h)
{
	enum { IPV4 = 1, IPV6, ETHERNET, MPLS = 5 };
	uint32_t len = (h[1] & 0x3fU) * 4;

	if (h[0] >> 6)
		return SCAP_LAYER_DONE;
	if (h[3] == IPV4 || h[3] == IPV6)
		return scap_layer_skip(c, len, SCAP_ETH_IPV4);
	if (h[3] == ETHERNET)
		return scap_layer_skip(c, len, SCAP_ETH_BRIDGED);
	return h[3] == MPLS ? scap_layer_skip(c, len, SCAP_ETH_MPLS) : SCAP_LAYER_DONE;
}

SCAP_INLINE enum scap_layer scap_layer_snap(struct scap_cursor *c, const uint8_t *h)
{
	/* Under any other organization's code, the last field is not an EtherType. */
	if (scap_get32(h) != 0xaaaa0300 || scap_get16(h + 4))
		return SCAP_LAYER_DONE;
	c->packet.flags |= SCAP_PACKET_ENCLOSED;
	return scap_layer_skip(c, 8, scap_get16(h + 6));
}

SCAP_INLINE enum scap_layer scap_layer_ethertype(scap_wire_t *wire, struct scap_cursor *c)
{
	uint8_t h[8];

	if (c->type == SCAP_ETH_IPV4 || c->type == SCAP_ETH_IPV6)
		return SCAP_LAYER_IP;
	/* Whatever is shorter has no room for IP. */
	if (!scap_wire_read(wire, c->at, h, sizeof(h)))
		return SCAP_LAYER_DONE;
	switch (c->type) {
	case SCAP_ETH_VLAN:
	case SCAP_ETH_QINQ:
	case SCAP_ETH_QINQ_9100:
	case SCAP_ETH_QINQ_9200:
		scap_layer_push_vlan(c, scap_get16(h));
		return scap_layer_skip(c, 4, scap_get16(h + 2));
	case SCAP_ETH_VNTAG:
		return scap_layer_skip(c, 6, scap_get16(h + 4));
	case SCAP_ETH_ETAG:
		return scap_layer_skip(c, 8, scap_get16(h + 6));
	case SCAP_ETH_CISCO_METADATA:
		return h[1] ? scap_layer_link(wire, c, h[1] * 8U, h[1] * 8U - 2) : SCAP_LAYER_DONE;
	case SCAP_ETH_FABRICPATH:
		return scap_layer_skip(c, 2, SCAP_ETH_BRIDGED);
	case SCAP_ETH_BACKBONE:
		return scap_layer_skip(c, 4, SCAP_ETH_BRIDGED);
	case SCAP_ETH_NSH:
		return scap_layer_nsh(c, h);
	case SCAP_ETH_MPLS:
	case SCAP_ETH_MPLS_MULTICAST:
		return scap_layer_mpls(c, h);
	case SCAP_ETH_PPPOE:
		c->packet.flags |= SCAP_PACKET_ENCLOSED;
		return scap_layer_skip(c, 6, SCAP_ETH_PPP);
	case SCAP_ETH_PPP:
		return scap_layer_ppp(c, h);
	default:
		return c->type <= SCAP_ETH_MOST_LENGTH ? scap_layer_snap(c, h) : SCAP_LAYER_DONE;
	}
}

SCAP_INLINE enum scap_layer scap_layer_first(scap_wire_t *wire, struct scap_cursor *c,
					     enum scap_link link)
{
	switch (link) {
	case SCAP_LINK_ETHERNET:
		return scap_layer_link(wire, c, 14, 12);
	case SCAP_LINK_SLL:
		return scap_layer_link(wire, c, 16, 14);
	case SCAP_LINK_SLL2:
		return scap_layer_link(wire, c, 20, 0);
	case SCAP_LINK_CISCO_HDLC:
		return scap_layer_link(wire, c, 4, 2);
	case SCAP_LINK_PPP:
		return scap_layer_skip(c, 0, SCAP_ETH_PPP);
	case SCAP_LINK_LOOPBACK:
		return scap_layer_skip(c, 4, SCAP_ETH_IPV4);
	case SCAP_LINK_RAW:
		return SCAP_LAYER_IP;
	default:
		return SCAP_LAYER_DONE;
	}
}

#endif
