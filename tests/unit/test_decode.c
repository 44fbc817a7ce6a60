/* SPDX-License-Identifier: GPL-2.0-only */
#include <stdlib.h>
#include <string.h>

#include "core/hash.h"
#include "tests/unit/craft.h"
#include "tests/unit/unit.h"

TEST(every_encapsulation_gives_the_inner_flow_both_ways)
{
	struct encapsulation expected;
	int index = 0;

	for (bool more = true; more; index++)
		for (int variant = 0; variant < 4 && more; variant++) {
			struct craft craft = { .ipv6 = variant & 1,
					       .from_server = variant & 2,
					       .seq = 5,
					       .ack = 6,
					       .flags = SCAP_TCP_ACK,
					       .len = 33 };
			struct frame frame = craft_ip(craft);
			struct scap_packet plain = decode_as(SCAP_LINK_RAW, &frame), packet;

			more = encapsulate(index, &frame, &expected);
			if (!more)
				break;
			packet = decode_as(expected.link, &frame);
			memcpy(plain.key.vlan, expected.vlan, sizeof(expected.vlan));
			plain.key.tunnel_id = expected.tunnel_id;
			plain.key.tunnel_depth = expected.tunnel_depth;
			if (!(packet.flags & SCAP_PACKET_FLOW) ||
			    !scap_key_equal(&packet.key, &plain.key))
				fail_msg("wrong flow in %s", expected.name);
			assert_int_equal(!(packet.flags & SCAP_PACKET_TUNNELLED),
					 !expected.tunnel_depth);
			assert_int_equal(packet.side, craft.from_server);
			assert_int_equal(packet.key.port[0], 40000);
			assert_int_equal(packet.payload_at, frame.len - expected.trailer_len - 33);
			assert_int_equal(scap_packet_payload_len(&packet), 33);
			assert_int_equal(packet.seq, 5);
			assert_int_equal(packet.ack, 6);
		}
	assert_int_equal(index, ENCAPSULATIONS + 1);
}

TEST(padding_is_not_payload)
{
	struct frame frame = craft_ethernet((struct craft){ .flags = SCAP_TCP_ACK });
	struct scap_packet packet;

	frame.len += 6;
	packet = decode(&frame);
	assert_int_equal(scap_packet_payload_len(&packet), 0);
}

TEST(a_short_snap_length_keeps_the_real_payload_length)
{
	struct frame frame = craft_ethernet((struct craft){ .len = 1000 });
	struct scap_packet packet;

	scap_decode(&(struct scap_decoder){ .link = SCAP_LINK_ETHERNET }, frame.bytes, 60,
		    frame.len, &packet);
	assert_int_equal(scap_packet_payload_len(&packet), 1000);
}

TEST(ipv6_extension_headers_are_skipped)
{
	struct frame frame = craft_ip((struct craft){ .ipv6 = true, .udp = true, .len = 9 });
	struct scap_packet packet;

	memmove(frame.bytes, frame.bytes + 40, frame.len -= 40);
	WRAP(&frame, 17, 1, 0, 0, 0, 0, 0, 1, 0, 0, 0, 1); /* AH */
	WRAP(&frame, 51, 0, 0, 0, 0, 0, 0, 0);		   /* destination options */
	WRAP(&frame, 60, 0, 0, 0, 0, 0, 0, 0);		   /* routing */
	WRAP(&frame, 43, 0, 0, 0, 0, 0, 0, 0);		   /* hop by hop */
	wrap_ipv6(&frame, 0, false);
	packet = decode_as(SCAP_LINK_RAW, &frame);
	assert_int_equal(packet.key.protocol, SCAP_PROTO_UDP);
	assert_int_equal(packet.key.port[1], 80);
	assert_int_equal(scap_packet_payload_len(&packet), 9);
}

TEST(only_a_first_fragment_has_a_flow_but_all_share_their_hosts)
{
	const struct scap_hash_secret secret = { { 1, 2 } };

	for (int variant = 0; variant < 4; variant++) {
		bool ipv6 = variant & 1, later = variant & 2;
		struct frame frame =
			craft_ip((struct craft){ .ipv6 = ipv6, .from_server = true, .len = 12 });
		struct scap_packet whole = decode_as(SCAP_LINK_RAW, &frame), packet;

		if (ipv6) {
			memmove(frame.bytes, frame.bytes + 40, frame.len -= 40);
			WRAP(&frame, 6, 0, 0, later ? 8 : 1, 0, 0, 0, 1);
			wrap_ipv6(&frame, 44, true);
		} else {
			scap_put16(frame.bytes + 6, later ? 1 : 0x2000);
		}
		packet = decode_as(SCAP_LINK_RAW, &frame);
		assert_true(packet.flags & SCAP_PACKET_FRAGMENT);
		assert_int_equal(!(packet.flags & SCAP_PACKET_FLOW), later);
		assert_int_equal(scap_key_equal(&packet.key, &whole.key), !later);
		assert_int_equal(scap_hash_hosts(&secret, &packet.key),
				 scap_hash_hosts(&secret, &whole.key));
	}
}

TEST(vlans_can_be_left_out_of_the_key)
{
	struct frame plain = craft_ethernet((struct craft){ 0 }),
		     tagged = craft_ip((struct craft){ 0 });
	struct scap_packet expected = decode(&plain), packet;

	WRAP(&tagged, 0, 9, 8, 0);
	wrap_ethernet(&tagged, 0x8100);
	scap_decode(&(struct scap_decoder){ .link = SCAP_LINK_ETHERNET,
					    .dialect.omits = SCAP_OMIT_VLANS },
		    tagged.bytes, tagged.len, tagged.len, &packet);
	assert_true(scap_key_equal(&packet.key, &expected.key));
}

static struct scap_packet decode_in(struct scap_dialect dialect, const struct frame *ip)
{
	struct scap_packet packet;

	scap_decode(&(struct scap_decoder){ .link = SCAP_LINK_RAW, .dialect = dialect }, ip->bytes,
		    ip->len, ip->len, &packet);
	return packet;
}

static struct frame in_vxlan(uint16_t port)
{
	struct frame frame = craft_ethernet((struct craft){ 0 });

	WRAP(&frame, 8, 0, 0, 0, 0, 0, 0, 0);
	wrap_udp_ipv4(&frame, port);
	return frame;
}

TEST(a_tunnel_is_opened_only_on_the_ports_of_the_dialect)
{
	struct scap_dialect dialect = { 0 };

	for (int i = 1; i < SCAP_MAX_TUNNEL_PORTS; i++)
		assert_true(scap_dialect_add_ports(&dialect, SCAP_UDP_GENEVE, 99, 99));
	assert_true(scap_dialect_add_ports(&dialect, SCAP_UDP_VXLAN, 100, 102));
	assert_false(scap_dialect_add_ports(&dialect, SCAP_UDP_VXLAN, 103, 103));
	for (uint16_t port = 99; port <= 103; port++) {
		struct frame frame = in_vxlan(port);
		struct scap_packet packet = decode_in(dialect, &frame);

		assert_true(packet.flags & SCAP_PACKET_FLOW);
		assert_int_equal(packet.key.protocol == SCAP_PROTO_TCP, port >= 100 && port <= 102);
	}
}

TEST(the_dialect_says_which_tunnels_count_in_the_key)
{
	struct frame once = craft_ip((struct craft){ 0 }), twice, overlay = in_vxlan(4789);
	struct scap_dialect dialect = SCAP_USUAL_DIALECT;

	wrap_ipv4(&once, 4, false);
	twice = once;
	wrap_ipv4(&twice, 4, false);
	dialect.omits = SCAP_OMIT_FIRST_TUNNEL;
	assert_int_equal(decode_in(dialect, &once).key.tunnel_depth, 0);
	assert_int_equal(decode_in(dialect, &twice).key.tunnel_depth, 1);
	assert_int_equal(decode_in(dialect, &overlay).key.tunnel_depth, 1);
	dialect.omits = SCAP_OMIT_TUNNEL_DEPTH;
	assert_int_equal(decode_in(dialect, &twice).key.tunnel_depth, 0);
	assert_int_equal(decode_in(dialect, &overlay).key.tunnel_depth, 0);
	assert_true(decode_in(dialect, &overlay).flags & SCAP_PACKET_TUNNELLED);
}

static void assert_outer_flow(const struct frame *ip, uint8_t protocol)
{
	struct scap_packet packet = decode_as(SCAP_LINK_RAW, ip);

	assert_int_equal(packet.flags, SCAP_PACKET_HOSTS | SCAP_PACKET_FLOW);
	assert_int_equal(packet.key.protocol, protocol);
}

TEST(what_carries_no_packet_stays_in_the_flow_of_its_tunnel)
{
	static const uint8_t like_ipv6[60] = { 0x60 }, gtp_echo[12] = { 0x32, 1, 0, 4 };
	struct frame frame = craft_ip((struct craft){
		.udp = true, .server_port = 3544, .len = 60, .payload = like_ipv6 });

	assert_outer_flow(&frame, SCAP_PROTO_UDP);
	frame = craft_ip(
		(struct craft){ .udp = true, .server_port = 2152, .len = 12, .payload = gtp_echo });
	assert_outer_flow(&frame, SCAP_PROTO_UDP);

	frame.len = 60;
	WRAP(&frame, 0x30, 1, 0x88, 0x0b, 0, 62, 0, 7, 0, 0, 0, 1, 0, 0xfd); /* encrypted PPTP */
	wrap_ipv4(&frame, 47, false);
	assert_outer_flow(&frame, 47);
	wrap_ipv4(&frame, 50, false);
	assert_outer_flow(&frame, 50);
}

/* The module relies on this when it decodes a frame's first bytes alone. */
TEST(a_frame_that_is_captured_in_part_has_the_right_flow_or_none)
{
	for (int index = 0; index < ENCAPSULATIONS; index++) {
		struct frame frame = craft_ip((struct craft){ .ipv6 = true, .len = 8 });
		struct scap_packet whole, packet;
		struct scap_decoder decoder;
		struct encapsulation kind;

		encapsulate(index, &frame, &kind);
		decoder = decoder_for(kind.link);
		whole = decode_as(kind.link, &frame);
		for (uint32_t len = 0; len < frame.len; len++) {
			scap_decode(&decoder, frame.bytes, len, frame.len, &packet);
			if (packet.flags & SCAP_PACKET_FLOW &&
			    !scap_key_equal(&packet.key, &whole.key))
				fail_msg("another flow in %u bytes of %s", len, kind.name);
		}
	}
}

TEST(van_jacobson_headers_are_tcp_whatever_their_slot)
{
	struct frame frame = craft_ip((struct craft){ 0 });
	struct scap_packet plain = decode_as(SCAP_LINK_RAW, &frame), packet;

	frame.bytes[9] = 3;
	WRAP(&frame, 0x2f);
	packet = decode_as(SCAP_LINK_PPP, &frame);
	assert_true(scap_key_equal(&packet.key, &plain.key));
}

TEST(a_reader_may_take_van_jacobsons_slot_for_the_protocol)
{
	struct scap_decoder decoder = { .link = SCAP_LINK_PPP,
					.dialect.quirks = SCAP_QUIRK_SLOT_IS_PROTOCOL };
	struct frame frame = craft_ip((struct craft){ .udp = true });
	struct scap_packet packet;

	wrap_ipv4(&frame, 4, false);
	WRAP(&frame, 0x2f);
	scap_decode(&decoder, frame.bytes, frame.len, frame.len, &packet);
	assert_true(packet.flags & SCAP_PACKET_FLOW);
	assert_int_equal(packet.key.protocol, SCAP_PROTO_UDP);
	frame.bytes[1 + 9] = 0;
	scap_decode(&decoder, frame.bytes, frame.len, frame.len, &packet);
	assert_int_equal(packet.key.protocol, SCAP_PROTO_TCP);
}

TEST(an_authentication_header_of_no_length_gives_no_flow)
{
	struct frame frame = craft_ip((struct craft){ .ipv6 = true, .len = 20 });

	frame.len -= 40;
	memmove(frame.bytes, frame.bytes + 40, frame.len);
	WRAP(&frame, SCAP_PROTO_TCP, 0, 0, 0, 0, 0, 0, 1);
	wrap_ipv6(&frame, 51, false);
	assert_int_equal(decode_as(SCAP_LINK_RAW, &frame).flags, SCAP_PACKET_HOSTS);
}

/* Or the sender could choose, packet by packet, which of two flows its connection is in. */
TEST(a_tunnels_first_fragment_has_the_inner_flow_or_none)
{
	struct scap_decoder decoder = decoder_for(SCAP_LINK_ETHERNET);

	decoder.enters_fragments = true;
	for (int index = 0; index < ENCAPSULATIONS; index++) {
		struct frame frame = craft_ip((struct craft){ .ipv6 = true, .len = 40 });
		struct scap_packet whole, packet;
		struct encapsulation kind;

		encapsulate(index, &frame, &kind);
		if (!kind.tunnel_depth || scap_get16(frame.bytes + 12) != 0x0800)
			continue;
		whole = decode(&frame);
		frame.bytes[14 + 6] = 0x20;
		for (uint32_t len = 14 + 20; len < frame.len; len += 8) {
			scap_put16(frame.bytes + 14 + 2, (uint16_t)(len - 14));
			scap_decode(&decoder, frame.bytes, len, len, &packet);
			if (packet.flags & SCAP_PACKET_FLOW &&
			    !scap_key_equal(&packet.key, &whole.key))
				fail_msg("another flow in %u bytes of %s", len, kind.name);
		}
	}
}

TEST(tunnels_have_a_depth_limit)
{
	struct frame frame = craft_ip((struct craft){ 0 });

	for (int depth = 1; depth <= 12; depth++) {
		wrap_ipv4(&frame, 4, false);
		assert_int_equal(!!(decode_as(SCAP_LINK_RAW, &frame).flags & SCAP_PACKET_FLOW),
				 depth <= 8);
	}
}

TEST(lying_lengths_give_no_flow)
{
	static const struct {
		int at;
		uint8_t value;
	} lies[] = { { 14, 0x44 }, { 14, 0x55 }, { 16, 0x10 },
		     { 17, 30 },   { 46, 0x40 }, { 46, 0xf0 } };

	for (size_t i = 0; i < SCAP_COUNT_OF(lies); i++) {
		struct frame frame = craft_ethernet((struct craft){ .len = 4 });

		frame.bytes[lies[i].at] = lies[i].value;
		assert_false(decode(&frame).flags & SCAP_PACKET_FLOW);
	}
}

/* Each frame is decoded from a heap block of its exact size, where ASan sees any overrun. */
TEST(damaged_frames_stay_in_bounds)
{
	uint64_t seed = 1;
	int flows = 0;

	for (int round = 0; round < 50000; round++) {
		struct frame frame =
			craft_ip((struct craft){ .ipv6 = round & 1, .udp = round & 2, .len = 8 });
		struct encapsulation kind;
		struct scap_decoder decoder;
		struct scap_packet packet;
		uint32_t len;
		uint8_t *exact;

		encapsulate((int)random_below(&seed, ENCAPSULATIONS), &frame, &kind);
		for (uint32_t flips = random_below(&seed, 4); flips; flips--)
			frame.bytes[random_below(&seed, frame.len)] =
				(uint8_t)random_below(&seed, 256);
		len = round & 4 ? frame.len : 1 + random_below(&seed, frame.len);
		exact = memcpy(malloc(len), frame.bytes, len);
		decoder = decoder_for(kind.link);
		scap_decode(&decoder, exact, len, frame.len, &packet);
		free(exact);
		if (!(packet.flags & SCAP_PACKET_FLOW))
			continue;
		flows++;
		assert_true(packet.ip_at < packet.transport_at &&
			    packet.transport_at <= packet.payload_at);
		assert_true(packet.payload_at <= packet.end_at && packet.end_at <= frame.len);
	}
	assert_in_range(flows, 10000, 40000);
}

/* Python hashes bytes with SipHash-1-3: PYTHONHASHSEED=0 python3 -c 'print(hash(bytes(range(16))))'
 */
TEST(the_hash_is_siphash_1_3)
{
	struct scap_sip sip = scap_sip_begin(&(struct scap_hash_secret){ { 0, 0 } });

	scap_sip_add(&sip, 0x0706050403020100ULL);
	scap_sip_add(&sip, 0x0f0e0d0c0b0a0908ULL);
	assert_int_equal(scap_sip_end(&sip, 2), 0x8972188433a5c5b7ULL);
}

/* Without its Ethernet header, a frame takes the general walk. */
TEST(the_short_cuts_agree_with_the_general_walk)
{
	const struct scap_decoder ethernet = { SCAP_LINK_ETHERNET, SCAP_USUAL_DIALECT, true };
	const struct scap_decoder raw = { SCAP_LINK_RAW, SCAP_USUAL_DIALECT, true };
	uint64_t seed = 1;

	for (int i = 0; i < 100000; i++) {
		struct frame frame =
			craft_ethernet((struct craft){ .udp = i % 2,
						       .from_server = i / 2 % 2,
						       .server_port = i % 7 ? 80 : SCAP_PORT_VXLAN,
						       .flags = SCAP_TCP_ACK,
						       .len = random_below(&seed, 40) });
		struct scap_packet quick, slow;

		frame.bytes[14 + random_below(&seed, 40)] = (uint8_t)random_below(&seed, 256);
		memset(&quick, 0xff, sizeof(quick));
		scap_decode(&ethernet, frame.bytes, frame.len, frame.len, &quick);
		scap_decode(&raw, frame.bytes + 14, frame.len - 14, frame.len - 14, &slow);
		assert_int_equal(quick.flags, slow.flags);
		if (!(slow.flags & SCAP_PACKET_FLOW) || slow.fragment_at)
			continue;
		slow.ip_at += 14;
		slow.transport_at += 14;
		slow.payload_at += 14;
		slow.end_at += 14;
		assert_memory_equal(&quick, &slow, offsetof(struct scap_packet, flags));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_encapsulation_gives_the_inner_flow_both_ways),
		cmocka_unit_test(padding_is_not_payload),
		cmocka_unit_test(a_short_snap_length_keeps_the_real_payload_length),
		cmocka_unit_test(ipv6_extension_headers_are_skipped),
		cmocka_unit_test(only_a_first_fragment_has_a_flow_but_all_share_their_hosts),
		cmocka_unit_test(vlans_can_be_left_out_of_the_key),
		cmocka_unit_test(a_tunnel_is_opened_only_on_the_ports_of_the_dialect),
		cmocka_unit_test(the_dialect_says_which_tunnels_count_in_the_key),
		cmocka_unit_test(what_carries_no_packet_stays_in_the_flow_of_its_tunnel),
		cmocka_unit_test(a_frame_that_is_captured_in_part_has_the_right_flow_or_none),
		cmocka_unit_test(van_jacobson_headers_are_tcp_whatever_their_slot),
		cmocka_unit_test(a_reader_may_take_van_jacobsons_slot_for_the_protocol),
		cmocka_unit_test(an_authentication_header_of_no_length_gives_no_flow),
		cmocka_unit_test(a_tunnels_first_fragment_has_the_inner_flow_or_none),
		cmocka_unit_test(tunnels_have_a_depth_limit),
		cmocka_unit_test(lying_lengths_give_no_flow),
		cmocka_unit_test(damaged_frames_stay_in_bounds),
		cmocka_unit_test(the_hash_is_siphash_1_3),
		cmocka_unit_test(the_short_cuts_agree_with_the_general_walk),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
