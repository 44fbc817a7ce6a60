/* SPDX-License-Identifier: GPL-2.0-only */
#include "core/track.h"
#include "tests/unit/unit.h"

enum { CLIENT = 1, SERVER = 0, FIN = 1, SYN = 2, RST = 4, ACK = 16, CORRUPT = 256 };

struct connection {
	struct scap_flow flow;
	struct scap_segment last;
	int restarts;
};

static void see(struct connection *c, int side, int flags, uint32_t seq, uint32_t ack, uint32_t len)
{
	struct scap_packet packet = {
		.key.protocol = SCAP_PROTO_TCP,
		.end_at = len,
		.seq = seq,
		.ack = ack,
		.tcp_flags = (uint8_t)flags,
		.side = (uint8_t)side,
	};

	if (scap_track_reopens(&c->flow, &packet, !(flags & CORRUPT))) {
		scap_track_restart(&c->flow, 0);
		c->restarts++;
	}
	scap_track(&c->flow, &packet, !(flags & CORRUPT), &c->last);
}

static struct connection established(uint32_t isn)
{
	struct connection c = { .flow.state = SCAP_FLOW_OPENING };

	see(&c, CLIENT, SYN, isn, 0, 0);
	see(&c, SERVER, SYN | ACK, 5000, isn + 1, 0);
	assert_int_equal(c.flow.state, SCAP_FLOW_OPENING);
	see(&c, CLIENT, ACK, isn + 1, 5001, 0);
	assert_int_equal(c.flow.state, SCAP_FLOW_ESTABLISHED);
	return c;
}

TEST(offsets_follow_sequence_numbers)
{
	struct connection c = established(100);

	assert_int_equal(c.flow.client, CLIENT);
	see(&c, CLIENT, ACK, 201, 5001, 50);
	assert_int_equal(c.last.offset, 100);
	see(&c, CLIENT, ACK, 101, 5001, 100);
	assert_int_equal(c.last.offset, 0);
	see(&c, SERVER, ACK, 5001, 251, 0);
	assert_int_equal(c.last.acked, 150);
	assert_int_equal(c.flow.half[CLIENT].next, 150);
}

TEST(offsets_survive_four_gibibytes)
{
	struct connection c = established(0xfffffff0);

	for (int64_t offset = 0; offset < 10LL << 30; offset += 1 << 20) {
		see(&c, CLIENT, ACK, 0xfffffff1 + (uint32_t)offset, 5001, 60000);
		assert_int_equal(c.last.offset, offset);
	}
}

TEST(forged_jumps_do_not_wrap_the_flow)
{
	struct connection c = established(100);

	for (uint32_t i = 1; i < 9; i++)
		see(&c, CLIENT, ACK, 101 + i * 0x60000000U, 5001, 1);
	see(&c, CLIENT, ACK, 101, 5001, 10);
	assert_int_equal(c.last.offset, 0);
}

TEST(two_fins_or_a_reset_close)
{
	struct connection c = established(100);

	see(&c, CLIENT, FIN | ACK, 101, 5001, 0);
	assert_int_equal(c.flow.state, SCAP_FLOW_ESTABLISHED);
	see(&c, SERVER, RST | CORRUPT, 5001, 0, 0);
	see(&c, SERVER, RST, 0x70000000, 0, 0);
	assert_int_equal(c.flow.state, SCAP_FLOW_ESTABLISHED);
	see(&c, SERVER, FIN | ACK, 5001, 102, 0);
	assert_int_equal(c.flow.state, SCAP_FLOW_CLOSED);
	c = established(100);
	see(&c, SERVER, RST, 5001, 0, 0);
	assert_int_equal(c.flow.state, SCAP_FLOW_CLOSED);
}

TEST(a_closed_tuple_is_reused_at_once_even_with_the_same_numbers)
{
	struct connection c = established(100);

	see(&c, CLIENT, ACK, 101, 5001, 900);
	see(&c, CLIENT, RST, 1001, 0, 0);
	see(&c, CLIENT, SYN, 100, 0, 0);
	assert_int_equal(c.restarts, 1);
	assert_int_equal(c.flow.half[CLIENT].next, 0);
}

TEST(an_open_tuple_is_reused_only_once_the_new_syn_is_answered)
{
	struct connection c = established(100);

	see(&c, CLIENT, SYN, 100, 0, 0);
	see(&c, CLIENT, SYN, 900000, 0, 0);
	see(&c, CLIENT, ACK, 111, 5001, 10);
	see(&c, CLIENT, ACK, 900001, 5001, 0);
	see(&c, CLIENT, ACK, 111, 5001, 10);
	assert_int_equal(c.restarts, 0);
	assert_int_equal(c.last.offset, 10);
	see(&c, SERVER, SYN | ACK, 70, 900001, 0);
	assert_int_equal(c.restarts, 1);
	see(&c, CLIENT, ACK, 900001, 71, 10);
	assert_int_equal(c.last.offset, 0);
	assert_int_equal(c.last.acked, 0);
	assert_int_equal(c.flow.client, CLIENT);
	assert_int_equal(c.restarts, 1);
}

TEST(pickup_works_in_mid_stream_and_at_a_syn_ack)
{
	struct connection c = { .flow.state = SCAP_FLOW_OPENING };

	see(&c, CLIENT, ACK, 7000, 9000, 100);
	assert_int_equal(c.last.offset, 0);
	see(&c, SERVER, ACK, 9050, 7100, 10);
	assert_int_equal(c.last.offset, 50);
	assert_int_equal(c.flow.state, SCAP_FLOW_ESTABLISHED);

	c = (struct connection){ .flow.state = SCAP_FLOW_OPENING };
	see(&c, SERVER, SYN | ACK, 9000, 7001, 0);
	see(&c, CLIENT, SYN, 7000, 0, 0);
	assert_int_equal(c.flow.client, CLIENT);
	assert_int_equal(c.restarts, 0);
}

TEST(a_syn_that_its_whole_answer_has_overtaken_opens_nothing_new)
{
	struct connection c = { .flow.state = SCAP_FLOW_OPENING };

	see(&c, SERVER, SYN | ACK, 9000, 7001, 0);
	see(&c, SERVER, FIN | ACK, 9001, 7011, 100);
	see(&c, CLIENT, SYN, 7000, 0, 0);
	see(&c, CLIENT, ACK, 7001, 9001, 10);
	assert_int_equal(c.restarts, 0);
	assert_int_equal(c.flow.half[CLIENT].next, 10);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(offsets_follow_sequence_numbers),
		cmocka_unit_test(offsets_survive_four_gibibytes),
		cmocka_unit_test(forged_jumps_do_not_wrap_the_flow),
		cmocka_unit_test(two_fins_or_a_reset_close),
		cmocka_unit_test(a_closed_tuple_is_reused_at_once_even_with_the_same_numbers),
		cmocka_unit_test(an_open_tuple_is_reused_only_once_the_new_syn_is_answered),
		cmocka_unit_test(pickup_works_in_mid_stream_and_at_a_syn_ack),
		cmocka_unit_test(a_syn_that_its_whole_answer_has_overtaken_opens_nothing_new),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
