/* SPDX-License-Identifier: GPL-2.0-only */
#include "core/checksum.h"
#include "core/rewrite.h"
#include "tests/unit/craft.h"
#include "tests/unit/unit.h"

static void assert_carriers_hold(const struct frame *frame, const struct encapsulation *kind,
				 const struct scap_packet *packet)
{
	if (kind->tunnel_depth && frame->bytes[14] == 0x45 && frame->bytes[23] == SCAP_PROTO_UDP)
		assert_true(checksums_hold(frame->bytes + 14));
	if (packet->teredo_udp_at)
		assert_true(checksums_hold(frame->bytes + packet->teredo_ip_at));
}

TEST(edits_keep_good_checksums_good_and_bad_ones_bad)
{
	uint64_t seed = 3;

	for (int round = 0; round < 4000; round++) {
		bool corrupt = round & 2;
		struct frame frame =
			craft_ip((struct craft){ .ipv6 = round & 1,
						 .seq = random_below(&seed, ~0U),
						 .flags = SCAP_TCP_ACK,
						 .len = 3 + random_below(&seed, 1400) });
		uint32_t seq = random_below(&seed, ~0U), ack = random_below(&seed, ~0U);
		struct encapsulation kind;
		struct scap_packet packet;

		frame.bytes[frame.len - 1] ^= corrupt;
		encapsulate(round / 4 % ENCAPSULATIONS, &frame, &kind);
		packet = decode_as(kind.link, &frame);
		assert_int_equal(scap_checksum_check(frame.bytes, frame.len, &packet) ==
					 SCAP_CHECKSUM_RIGHT,
				 !corrupt);
		scap_rewrite_numbers(frame.bytes, &packet, seq, ack);
		assert_int_equal(checksums_hold(frame.bytes + packet.ip_at), !corrupt);

		frame.len = scap_rewrite_strip(frame.bytes, frame.len, &packet);
		packet = decode_as(kind.link, &frame);
		assert_true(packet.flags & SCAP_PACKET_FLOW);
		assert_int_equal(scap_packet_payload_len(&packet), 0);
		assert_int_equal(packet.seq, seq);
		assert_int_equal(packet.ack, ack);
		assert_int_equal(checksums_hold(frame.bytes + packet.ip_at), !corrupt);
		assert_carriers_hold(&frame, &kind, &packet);
	}
}

TEST(a_shorter_packet_takes_the_place_of_one_in_any_encapsulation)
{
	for (uint32_t round = 0; round < 8 * ENCAPSULATIONS; round++) {
		struct craft craft = { .ipv6 = round & 1, .from_server = true, .seq = round };
		struct frame shorter = craft_ip(craft), frame;
		struct scap_packet before, after;
		struct encapsulation kind;

		craft = (struct craft){ .ipv6 = craft.ipv6,
					.len = SCAP_REWRITE_PADDING + round / 2 % 4 * 333 };
		frame = craft_ip(craft);
		encapsulate((int)round / 8, &frame, &kind);
		before = decode_as(kind.link, &frame);
		scap_rewrite_enclosed(frame.bytes, frame.len, &before, shorter.bytes, shorter.len);
		after = decode_as(kind.link, &frame);
		assert_true(scap_key_equal(&after.key, &before.key) && after.side != before.side);
		assert_int_equal(after.end_at - after.ip_at, shorter.len);
		assert_memory_equal(frame.bytes + after.ip_at, shorter.bytes, shorter.len);
		assert_carriers_hold(&frame, &kind, &after);
	}
}

TEST(bytes_put_before_the_payload_keep_the_checksums_as_good_or_bad)
{
	uint64_t seed = 5;

	for (int round = 0; round < 2000; round++) {
		struct craft craft = { .ipv6 = round & 1,
				       .seq = random_below(&seed, ~0U),
				       .flags = SCAP_TCP_ACK,
				       .len = 2 + random_below(&seed, 3000) };
		uint32_t more = 1 + random_below(&seed, craft.len - 1);
		struct frame whole = craft_ethernet(craft), rest, joined = { .len = whole.len };
		struct scap_packet packet;
		bool corrupt = round & 2;

		craft.seq += more;
		craft.len -= more;
		rest = craft_ethernet(craft);
		rest.bytes[rest.len - 1] ^= corrupt;
		packet = decode(&rest);
		scap_rewrite_prepend(joined.bytes, rest.bytes, &packet,
				     whole.bytes + packet.payload_at, more);
		assert_int_equal(checksums_hold(joined.bytes + packet.ip_at), !corrupt);
		assert_int_equal(decode(&joined).seq, decode(&whole).seq);
		assert_int_equal(decode(&joined).end_at, whole.len);
		assert_memory_equal(joined.bytes + packet.payload_at,
				    whole.bytes + packet.payload_at,
				    whole.len - packet.payload_at - 1);
	}
}

TEST(an_offloaded_checksum_is_finished)
{
	for (int variant = 0; variant < 4; variant++) {
		struct frame frame = craft_ethernet(
			(struct craft){ .ipv6 = variant & 1, .udp = variant & 2, .len = 101 });
		struct scap_packet packet = decode(&frame);
		uint32_t pseudo = scap_sum((uint8_t *)packet.key.address, 32) +
				  packet.key.protocol + packet.end_at - packet.transport_at;

		scap_put16(frame.bytes + packet.transport_at + (variant & 2 ? 6 : 16),
			   scap_sum_fold(pseudo));
		assert_false(checksums_hold(frame.bytes + 14));
		for (int again = 0; again < 2; again++) {
			scap_checksum_finish(frame.bytes, frame.len, &packet);
			assert_true(checksums_hold(frame.bytes + 14));
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(edits_keep_good_checksums_good_and_bad_ones_bad),
		cmocka_unit_test(a_shorter_packet_takes_the_place_of_one_in_any_encapsulation),
		cmocka_unit_test(bytes_put_before_the_payload_keep_the_checksums_as_good_or_bad),
		cmocka_unit_test(an_offloaded_checksum_is_finished),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
