/* SPDX-License-Identifier: GPL-2.0-only */
/* The core's BPF interpreter, against libpcap's. */
#include <pcap/pcap.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/expression.h"
#include "tests/unit/craft.h"
#include "tests/unit/unit.h"

/* Together they use every instruction that libpcap emits. */
static const char *const expressions[] = {
	"tcp port 80",
	"udp or src portrange 39990-40010",
	"src net 198.18.0.0/31 or dst host 2001:db8::2",
	"vlan and tcp",
	"ip6 protochain 6",
	"tcp[tcpflags] & (tcp-syn|tcp-fin) != 0",
	"len > 200 and len <= 900",
	"ip[2:2] - ((ip[0] & 0xf) << 2) - ((tcp[12] & 0xf0) >> 2) > 300",
	"tcp[4:4] % 3 == 1 or tcp[4:4] / tcp[13] > 70000000",
	"(tcp[4] ^ tcp[5]) | 1 >= tcp[6] * 2 + 1",
	"tcp[4:4] << tcp[13] > tcp[8:4] >> tcp[13]",
	"-tcp[7] & 3 == 1",
	"ether[700] > 100",
	"tcp[tcp[7]:2] & tcp[6] != 0",
};

static struct scap_filter compiled(const char *text)
{
	struct scap_filter filter = { 0 };
	struct scap_error error;

	if (!scap_expression_compile(&filter, "filter", text, DLT_EN10MB, &error))
		fail_msg("%s", error.text);
	return filter;
}

static struct scap_frame view(const struct frame *frame, uint32_t flags)
{
	return (struct scap_frame){ frame->bytes, 0, frame->len, frame->len, flags };
}

static struct craft random_craft(uint64_t *seed)
{
	struct craft craft = { .ipv6 = random_below(seed, 4) == 0 };

	craft.udp = random_below(seed, 4) == 0;
	craft.from_server = random_below(seed, 2);
	craft.server_port = (uint16_t)(79 + random_below(seed, 3));
	craft.seq = random_below(seed, ~0U);
	craft.ack = random_below(seed, ~0U);
	craft.flags = (uint8_t)random_below(seed, 64);
	craft.len = random_below(seed, 1200);
	return craft;
}

static struct frame tagged(struct frame frame)
{
	memmove(frame.bytes + 16, frame.bytes + 12, frame.len - 12);
	scap_put32(frame.bytes + 12, 0x81000007);
	frame.len += 4;
	return frame;
}

TEST(verdicts_are_those_of_libpcap)
{
	uint64_t seed = 1;

	for (size_t i = 0; i < SCAP_COUNT_OF(expressions); i++) {
		struct scap_filter filter = compiled(expressions[i]);
		int accepted = 0;

		for (int round = 0; round < 2000; round++) {
			struct frame frame = craft_ethernet(random_craft(&seed));
			struct scap_frame seen;
			bool expected;

			if (round % 5 == 0)
				frame = tagged(frame);
			seen = view(&frame, 0);
			if (round % 7 == 0)
				seen.captured_len = random_below(&seed, SCAP_MIN(frame.len, 80));
			expected = bpf_filter((const struct bpf_insn *)filter.code, frame.bytes,
					      seen.wire_len, seen.captured_len);
			if (scap_filter_matches(&filter, &seen) != expected)
				fail_msg("%s, round %d", expressions[i], round);
			accepted += expected;
		}
		assert_in_range(accepted, 1, 1999);
		scap_expression_free(&filter);
	}
}

TEST(a_restored_tag_is_hidden_unless_the_expression_mentions_it)
{
	uint64_t seed = 2;

	for (size_t i = 0; i < SCAP_COUNT_OF(expressions); i++) {
		struct scap_filter filter = compiled(expressions[i]);

		for (int round = 0; round < 200; round++) {
			struct frame plain = craft_ethernet(random_craft(&seed)),
				     with = tagged(plain);
			struct scap_frame restored = view(&with, SCAP_FRAME_TAG_RESTORED);
			struct scap_frame meant = view(filter.mentions_vlan ? &with : &plain, 0);

			assert_int_equal(scap_filter_matches(&filter, &restored),
					 scap_filter_matches(&filter, &meant));
		}
		scap_expression_free(&filter);
	}
}

TEST(a_flow_matches_in_either_direction)
{
	struct scap_filter filter =
		compiled("dst port 80 and (dst host 198.18.0.2 or dst host 2001:db8::2)");
	uint64_t seed = 3;

	for (int round = 0; round < 200; round++) {
		struct craft craft = random_craft(&seed);
		struct frame frame =
			round % 2 ? tagged(craft_ethernet(craft)) : craft_ethernet(craft);
		struct scap_frame seen = view(&frame, round % 2 ? SCAP_FRAME_TAG_RESTORED : 0);
		struct scap_packet packet = decode(&frame);

		assert_int_equal(scap_filter_matches_flow(&filter, &seen, &packet),
				 craft.server_port == 80);
	}
	scap_expression_free(&filter);
}

/* The module runs whatever a process gives it. The sanitizers watch the bounds. */
TEST(random_code_ends_and_stays_in_bounds)
{
	struct scap_instruction *code = calloc(16, sizeof(*code));
	struct scap_frame frame = { calloc(1, 40), 0, 40, 40, SCAP_FRAME_TAG_RESTORED };
	struct scap_filter filter = { code, 16, 0 };
	int verdicts[3] = { 0 };
	uint64_t seed = 4;

	for (int round = 0; round < 50000; round++) {
		for (int i = 0; i < 16; i++) {
			code[i].opcode = (uint16_t)random_below(&seed, round % 2 ? 256 : 65536);
			code[i].if_true = (uint8_t)random_below(&seed, 4);
			code[i].operand = random_below(&seed, 64) - 16;
		}
		verdicts[scap_filter_run(&filter, &frame, NULL)]++;
	}
	assert_true(verdicts[0] && verdicts[1] && verdicts[2]);
	code[0] = (struct scap_instruction){ BPF_JMP | BPF_JA, 0, 0, ~0U };
	assert_int_equal(scap_filter_run(&filter, &frame, NULL), SCAP_VERDICT_REJECT);
	free((void *)frame.data);
	free(code);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(verdicts_are_those_of_libpcap),
		cmocka_unit_test(a_restored_tag_is_hidden_unless_the_expression_mentions_it),
		cmocka_unit_test(a_flow_matches_in_either_direction),
		cmocka_unit_test(random_code_ends_and_stays_in_bounds),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
