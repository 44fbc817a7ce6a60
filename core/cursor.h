/* SPDX-License-Identifier: GPL-2.0-only */
/* Where the decoder stands in a frame. It is a part of core/layers.h. */
#ifndef SCAP_CORE_CURSOR_H
#define SCAP_CORE_CURSOR_H

#include "core/packet.h"

enum scap_layer {
	SCAP_LAYER_DONE,
	SCAP_LAYER_ETHERNET,
	SCAP_LAYER_ETHERTYPE, /* whatever cursor.type names */
	SCAP_LAYER_GRE_ROUTE,
	SCAP_LAYER_GTP_EXTENSION,
	SCAP_LAYER_IP,
	SCAP_LAYER_TRANSPORT, /* whatever key.protocol names */
};

enum {
	SCAP_ETH_MOST_LENGTH = 1500, /* up to here the field is a length, and LLC follows */
	SCAP_ETH_IPV4 = 0x0800,
	SCAP_ETH_ERSPAN3 = 0x22eb,
	SCAP_ETH_BRIDGED = 0x6558,
	SCAP_ETH_VLAN = 0x8100,
	SCAP_ETH_IPV6 = 0x86dd,
	SCAP_ETH_PPP = 0x880b,
	SCAP_ETH_MPLS = 0x8847,
	SCAP_ETH_MPLS_MULTICAST = 0x8848,
	SCAP_ETH_PPPOE = 0x8864,
	SCAP_ETH_QINQ = 0x88a8,
	SCAP_ETH_ERSPAN = 0x88be,
	SCAP_ETH_BACKBONE = 0x88e7, /* 802.1ah */
	SCAP_ETH_FABRICPATH = 0x8903,
	SCAP_ETH_CISCO_METADATA = 0x8909,
	SCAP_ETH_VNTAG = 0x8926,
	SCAP_ETH_ETAG = 0x893f,
	SCAP_ETH_NSH = 0x894f,
	SCAP_ETH_QINQ_9100 = 0x9100,
	SCAP_ETH_QINQ_9200 = 0x9200,
};

enum {
	SCAP_PROTO_HOP_OPTIONS = 0,
	SCAP_PROTO_IPV4 = 4,
	SCAP_PROTO_IPV6 = 41,
	SCAP_PROTO_ROUTING = 43,
	SCAP_PROTO_FRAGMENT = 44,
	SCAP_PROTO_GRE = 47,
	SCAP_PROTO_ESP = 50,
	SCAP_PROTO_AH = 51,
	SCAP_PROTO_DEST_OPTIONS = 60,
	SCAP_PROTO_MOBILITY = 135,
	SCAP_PROTO_MPLS = 137,
	SCAP_PROTO_HIP = 139,
	SCAP_PROTO_SHIM6 = 140,
};

struct scap_cursor {
	struct scap_packet packet;
	uint32_t at;
	uint16_t type;
	uint8_t layer;
	uint8_t omits, quirks; /* the dialect's */
	uint8_t tunnels;       /* that have been entered, whether the key counts them or not */
	bool enters_fragments;
	bool is_van_jacobson; /* the next IP header has a slot's number in place of TCP's */
};

/* Steps over a header of len bytes that names its successor with an EtherType. */
SCAP_INLINE enum scap_layer scap_layer_skip(struct scap_cursor *c, uint32_t len, uint16_t type)
{
	c->at += len;
	c->type = type;
	return type == SCAP_ETH_BRIDGED ? SCAP_LAYER_ETHERNET : SCAP_LAYER_ETHERTYPE;
}

/* Ends the walk with a flow whose payload follows a header of len bytes. */
SCAP_INLINE enum scap_layer scap_layer_payload(struct scap_cursor *c, uint32_t len)
{
	struct scap_packet *p = &c->packet;

	if (c->at + len <= p->end_at) {
		p->transport_at = c->at;
		p->payload_at = c->at + len;
		p->flags |= SCAP_PACKET_FLOW;
	}
	return SCAP_LAYER_DONE;
}

SCAP_INLINE enum scap_layer scap_layer_ports(struct scap_cursor *c, const uint8_t *h, uint32_t len)
{
	c->packet.key.port[0] = scap_get16(h);
	c->packet.key.port[1] = scap_get16(h + 2);
	return scap_layer_payload(c, len);
}

#endif
