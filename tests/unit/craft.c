/* SPDX-License-Identifier: GPL-2.0-only */
#include "tests/unit/craft.h"

#include <string.h>

static uint32_t add_words(uint32_t sum, const uint8_t *bytes, uint32_t len)
{
	for (uint32_t i = 0; i < len; i++)
		sum += i % 2 ? bytes[i] : (uint32_t)bytes[i] << 8;
	while (sum >> 16)
		sum = (sum & 0xffff) + (sum >> 16);
	return sum;
}

static uint32_t transport_sum(const uint8_t *ip)
{
	if (ip[0] >> 4 == 6) {
		uint32_t len = scap_get16(ip + 4);

		return add_words(add_words(ip[6] + len, ip + 8, 32), ip + 40, len);
	}
	return add_words(add_words(ip[9] + scap_get16(ip + 2) - 20U, ip + 12, 8), ip + 20,
			 scap_get16(ip + 2) - 20U);
}

bool checksums_hold(const uint8_t *ip)
{
	return (ip[0] >> 4 == 6 || add_words(0, ip, 20) == 0xffff) && transport_sum(ip) == 0xffff;
}

void wrap(struct frame *frame, const void *header, uint32_t len)
{
	memmove(frame->bytes + len, frame->bytes, frame->len);
	memcpy(frame->bytes, header, len);
	frame->len += len;
}

void wrap_ethernet(struct frame *frame, uint16_t type)
{
	WRAP(frame, 2, 0, 0, 0, 0, 2, 2, 0, 0, 0, 0, 1, type >> 8, type & 0xff);
}

void wrap_ipv4(struct frame *frame, uint8_t protocol, bool from_server)
{
	WRAP(frame, 0x45, 0, 0, 0, 0, 0, 0x40, 0, 64, protocol, 0, 0, 198, 18, 0, 1 + from_server,
	     198, 18, 0, 2 - from_server);
	scap_put16(frame->bytes + 2, (uint16_t)frame->len);
	scap_put16(frame->bytes + 10, (uint16_t)~add_words(0, frame->bytes, 20));
}

void wrap_ipv6(struct frame *frame, uint8_t protocol, bool from_server)
{
	uint8_t header[40] = { 0x60, 0, 0, 0, 0, 0, protocol, 64 };

	scap_put16(header + 4, (uint16_t)frame->len);
	scap_put32(header + 8, 0x20010db8);
	scap_put32(header + 24, 0x20010db8);
	header[23] = 1 + from_server;
	header[39] = 2 - from_server;
	wrap(frame, header, sizeof(header));
}

void wrap_udp_ipv4(struct frame *frame, uint16_t port)
{
	WRAP(frame, 0xc0, 0x00, port >> 8, port & 0xff, 0, 0, 0, 0);
	scap_put16(frame->bytes + 4, (uint16_t)frame->len);
	wrap_ipv4(frame, SCAP_PROTO_UDP, false);
	scap_put16(frame->bytes + 26, (uint16_t)~transport_sum(frame->bytes));
}

struct frame craft_ip(struct craft craft)
{
	uint32_t header_len = craft.udp ? 8 : 20, ip_len = craft.ipv6 ? 40 : 20;
	uint8_t protocol = craft.udp ? SCAP_PROTO_UDP : SCAP_PROTO_TCP;
	struct frame frame = { .len = header_len + craft.len };
	uint8_t *header = frame.bytes;

	scap_put16(header + (craft.from_server ? 2 : 0),
		   craft.client_port ? craft.client_port : 40000);
	scap_put16(header + (craft.from_server ? 0 : 2),
		   craft.server_port ? craft.server_port : 80);
	if (craft.udp) {
		scap_put16(header + 4, (uint16_t)frame.len);
	} else {
		scap_put32(header + 4, craft.seq);
		scap_put32(header + 8, craft.ack);
		header[12] = 5 << 4;
		header[13] = craft.flags;
		scap_put16(header + 14, 0xffff - craft.window_short_by);
	}
	for (uint32_t i = 0; i < craft.len; i++)
		header[header_len + i] =
			craft.payload ? craft.payload[i] : (uint8_t)((craft.seq + i) * 7);
	(craft.ipv6 ? wrap_ipv6 : wrap_ipv4)(&frame, protocol, craft.from_server);
	if (craft.client_host) {
		frame.bytes[craft.from_server ? 18 : 14] = (uint8_t)craft.client_host;
		scap_put16(frame.bytes + 10, 0);
		scap_put16(frame.bytes + 10, (uint16_t)~add_words(0, frame.bytes, 20));
	}
	scap_put16(frame.bytes + ip_len + (craft.udp ? 6 : 16),
		   (uint16_t)~transport_sum(frame.bytes));
	return frame;
}

static uint16_t type_of(const struct frame *ip)
{
	return ip->bytes[0] >> 4 == 6 ? 0x86dd : 0x0800;
}

static uint8_t ppp_protocol_of(const struct frame *ip)
{
	return type_of(ip) == 0x0800 ? 0x21 : 0x57;
}

struct frame craft_ethernet(struct craft craft)
{
	struct frame frame = craft_ip(craft);

	wrap_ethernet(&frame, type_of(&frame));
	return frame;
}

/* The link types that are not Ethernet. */
static bool wrap_other_link(int index, struct frame *frame, struct encapsulation *expected)
{
	uint16_t type = type_of(frame);
	uint8_t high = type >> 8, low = type & 0xff;

	switch (index) {
	case 0:
		*expected = (struct encapsulation){ "raw", .link = SCAP_LINK_RAW };
		return true;
	case 1:
		*expected = (struct encapsulation){ "loopback", .link = SCAP_LINK_LOOPBACK };
		WRAP(frame, 2, 0, 0, 0);
		return true;
	case 2:
		*expected = (struct encapsulation){ "SLL", .link = SCAP_LINK_SLL };
		WRAP(frame, 0, 0, 0, 1, 0, 6, 1, 2, 3, 4, 5, 6, 0, 0, high, low);
		return true;
	case 3:
		*expected = (struct encapsulation){ "SLL2", .link = SCAP_LINK_SLL2 };
		WRAP(frame, high, low, 0, 0, 0, 0, 0, 2, 0, 1, 0, 6, 1, 2, 3, 4, 5, 6, 0, 0);
		return true;
	case 10:
		*expected = (struct encapsulation){ "PPP", .link = SCAP_LINK_PPP };
		WRAP(frame, 0xff, 3, 0, ppp_protocol_of(frame));
		return true;
	case 11:
		*expected = (struct encapsulation){ "compressed PPP", .link = SCAP_LINK_PPP };
		WRAP(frame, ppp_protocol_of(frame));
		return true;
	case 12:
		*expected = (struct encapsulation){ "Cisco HDLC", .link = SCAP_LINK_CISCO_HDLC };
		WRAP(frame, 0x0f, 0, high, low);
		return true;
	default:
		return false;
	}
}

static bool wrap_link(int index, struct frame *frame, struct encapsulation *expected)
{
	uint16_t type = type_of(frame);
	uint8_t high = type >> 8, low = type & 0xff;

	switch (index) {
	case 4:
		expected->name = "Ethernet";
		break;
	case 5:
		expected->name = "VLAN";
		expected->vlan[0] = 7;
		WRAP(frame, 0xe0, 7, high, low);
		type = 0x8100;
		break;
	case 6:
		expected->name = "three VLANs";
		memcpy(expected->vlan, (uint16_t[]){ 3, 0, 1 }, sizeof(expected->vlan));
		WRAP(frame, 0, 1, 0x91, 0x00, 0, 0, 0x81, 0x00, 0, 3, high, low);
		type = 0x88a8;
		break;
	case 7:
		expected->name = "MPLS";
		WRAP(frame, 0, 1, 0, 64, 0, 2, 1, 64);
		type = 0x8847;
		break;
	case 8:
		expected->name = "MPLS pseudowire";
		wrap_ethernet(frame, type);
		WRAP(frame, 0, 2, 1, 64, 0, 0, 0, 0);
		type = 0x8847;
		break;
	case 9:
		expected->name = "PPPoE";
		WRAP(frame, 0x11, 0, 0, 1, 0, 0, 0, ppp_protocol_of(frame));
		type = 0x8864;
		break;
	case 13:
		expected->name = "VN-Tag in an E-Tag";
		WRAP(frame, 0, 1, 0, 2, 0, 0, 0x89, 0x26, 0x80, 1, 0, 2, high, low);
		type = 0x893f;
		break;
	case 14:
		expected->name = "Cisco metadata in a tag of type 0x9200";
		expected->vlan[0] = 4;
		WRAP(frame, 0, 4, 0x89, 0x09, 1, 1, 0, 1, 0, 7, high, low);
		type = 0x9200;
		break;
	case 15:
		expected->name = "FabricPath";
		wrap_ethernet(frame, type);
		WRAP(frame, 0, 0x60);
		type = 0x8903;
		break;
	case 16:
		expected->name = "802.1ah";
		wrap_ethernet(frame, type);
		WRAP(frame, 0, 0, 0, 100);
		type = 0x88e7;
		break;
	case 17:
		expected->name = "NSH around IP";
		WRAP(frame, 0x0f, 0xc2, 2, type == 0x0800 ? 1 : 2, 0, 0, 1, 255);
		type = 0x894f;
		break;
	case 18:
		expected->name = "NSH around MPLS";
		WRAP(frame, 0x0f, 0xc2, 2, 5, 0, 0, 1, 255, 0, 2, 1, 64);
		type = 0x894f;
		break;
	case 19:
		expected->name = "SNAP";
		WRAP(frame, 0xaa, 0xaa, 3, 0, 0, 0, high, low);
		type = (uint16_t)SCAP_MIN(frame->len, 1500);
		break;
	default:
		return wrap_other_link(index, frame, expected);
	}
	wrap_ethernet(frame, type);
	return true;
}

static bool wrap_tunnel(int index, struct frame *frame, struct encapsulation *expected)
{
	static const struct {
		const char *name;
		bool bridged;
		uint8_t protocol; /* or 0 for UDP to the port */
		uint16_t port;
		uint32_t id, len;
		uint8_t header[32];
		uint32_t type_at; /* where the inner EtherType goes, if anywhere */
	} tunnels[] = {
		{ "GRE", false, 47, 0, 0, 4, { 0 }, 2 },
		{ "GRE with every field", false, 47, 0, 9, 16, { 0xb0, [11] = 9 }, 2 },
		{ "NVGRE", true, 47, 0, 5, 8, { 0x20, 0, 0x65, 0x58, 0, 0, 5, 77 }, 0 },
		{ "ERSPAN I", true, 47, 0, 0, 4, { 0, 0, 0x88, 0xbe }, 0 },
		{ "ERSPAN II",
		  true,
		  47,
		  0,
		  6,
		  16,
		  { 0x10, 0, 0x88, 0xbe, [8] = 0x10, [11] = 6 },
		  0 },
		{ "ERSPAN III",
		  true,
		  47,
		  0,
		  4,
		  28,
		  { 0x10, 0, 0x22, 0xeb, [11] = 4, [19] = 1 },
		  0 },
		{ "VXLAN", true, 0, 4789, 258, 8, { 8, 0, 0, 0, 0, 1, 2 }, 0 },
		{ "GENEVE with options", true, 0, 6081, 3, 16, { 2, 0, 0x65, 0x58, 0, 0, 3 }, 0 },
		{ "IP in IP", false, 4, 0, 0, 0, { 0 }, 0 },
		{ "VXLAN on Linux's port", true, 0, 8472, 1, 8, { 8, [6] = 1 }, 0 },
		{ "GRE with a route", false, 47, 0, 0, 20, { 0x40, [8] = 8, [11] = 4 }, 2 },
		{ "MPLS in IP", false, 137, 0, 0, 4, { 0, 2, 1, 64 }, 0 },
	};
	uint16_t type = type_of(frame);

	if (index >= (int)SCAP_COUNT_OF(tunnels))
		return false;
	expected->name = tunnels[index].name;
	expected->tunnel_id = tunnels[index].id;
	expected->tunnel_depth = 1;
	if (tunnels[index].bridged)
		wrap_ethernet(frame, type);
	wrap(frame, tunnels[index].header, tunnels[index].len);
	if (tunnels[index].type_at)
		scap_put16(frame->bytes + tunnels[index].type_at, type);
	if (tunnels[index].port)
		wrap_udp_ipv4(frame, tunnels[index].port);
	else if (tunnels[index].protocol == 4)
		wrap_ipv6(frame, type == 0x0800 ? 4 : 41, false);
	else
		wrap_ipv4(frame, tunnels[index].protocol, false);
	wrap_ethernet(frame, type_of(frame));
	return true;
}

/* Teredo carries only IPv6, so IPv4 takes one more tunnel. */
static void wrap_teredo(struct frame *frame, struct encapsulation *expected, bool indicators)
{
	if (type_of(frame) == 0x0800) {
		wrap_ipv6(frame, 4, false);
		expected->tunnel_depth++;
	}
	if (indicators) {
		WRAP(frame, 0, 0, 1, 2, 3, 4, 5, 6);
		WRAP(frame, 0, 1, 2, 0, 'i', 'd', 1, 2, 3, 4, 5, 6, 7, 8, 0);
	}
	wrap_udp_ipv4(frame, 3544);
}

static void wrap_gtp(struct frame *frame, uint8_t flags, uint32_t uncounted, uint16_t port)
{
	WRAP(frame, flags, 255, 0, 0, 0, 0, 0, 9);
	scap_put16(frame->bytes + 2, (uint16_t)(frame->len - uncounted));
	wrap_udp_ipv4(frame, port);
}

/* Those whose headers depend on what is in them. */
static bool wrap_fitted_tunnel(int index, struct frame *frame, struct encapsulation *expected)
{
	uint8_t next_header = type_of(frame) == 0x0800 ? 4 : 41;

	expected->tunnel_depth = 1;
	switch (index) {
	case 0:
	case 1:
		expected->name = index ? "Teredo with indicators" : "Teredo";
		wrap_teredo(frame, expected, index);
		break;
	case 2:
		expected->name = "Teredo in VXLAN";
		expected->tunnel_depth = 2;
		wrap_teredo(frame, expected, true);
		wrap_ethernet(frame, 0x0800);
		WRAP(frame, 8, 0, 0, 0, 0, 0, 0, 0);
		wrap_udp_ipv4(frame, 4789);
		break;
	case 3:
		expected->name = "GTP";
		wrap_gtp(frame, 0x30, 8, 2152);
		break;
	case 4:
		expected->name = "GTP with extensions";
		WRAP(frame, 0, 0, 0, 0x85, 1, 0x10, 9, 0x40, 1, 8, 0x68, 0);
		wrap_gtp(frame, 0x34, 8, 2152);
		break;
	case 5:
		expected->name = "GTP version 0";
		wrap(frame, (const uint8_t[12]){ 0 }, 12);
		wrap_gtp(frame, 0x1e, 20, 3386);
		break;
	case 6:
		expected->name = "PPTP";
		WRAP(frame, 0x30, 0x81, 0x88, 0x0b, 0, 0, 0, 7, 0, 0, 0, 1, 0, 0, 0, 1,
		     ppp_protocol_of(frame));
		wrap_ipv4(frame, 47, false);
		break;
	case 7:
		expected->name = "ESP without encryption";
		memcpy(frame->bytes + frame->len, (const uint8_t[16]){ 1, 2, 2, next_header }, 16);
		frame->len += expected->trailer_len = 16;
		WRAP(frame, 0, 0, 0, 9, 0, 0, 0, 1);
		wrap_ipv4(frame, 50, false);
		break;
	default:
		return false;
	}
	wrap_ethernet(frame, 0x0800);
	return true;
}

bool encapsulate(int index, struct frame *frame, struct encapsulation *expected)
{
	const int links = 20, tunnels = 12;

	*expected = (struct encapsulation){ .link = SCAP_LINK_ETHERNET };
	if (index < links)
		return wrap_link(index, frame, expected);
	return wrap_tunnel(index - links, frame, expected) ||
	       wrap_fitted_tunnel(index - links - tunnels, frame, expected);
}

struct scap_decoder decoder_for(enum scap_link link)
{
	struct scap_decoder decoder = { .link = link, .dialect = SCAP_USUAL_DIALECT };

	decoder.dialect.quirks = SCAP_QUIRK_NULL_ESP;
	return decoder;
}

struct scap_packet decode_as(enum scap_link link, const struct frame *frame)
{
	struct scap_decoder decoder = decoder_for(link);
	struct scap_packet packet;

	scap_decode(&decoder, frame->bytes, frame->len, frame->len, &packet);
	return packet;
}

struct scap_packet decode(const struct frame *frame)
{
	return decode_as(SCAP_LINK_ETHERNET, frame);
}
