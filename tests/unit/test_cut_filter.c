/* SPDX-License-Identifier: GPL-2.0-only */
/* Runs the real eBPF program. A Unix socket pair gives it frames without any network. */
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/source/cut_filter.h"
#include "lib/source/cut_program.h"
#include "tests/unit/craft.h"
#include "tests/unit/unit.h"

enum { FIN = 1, SYN = 2, RST = 4, ACK = 16 };

static const struct scap_hash_secret secret = { { 11, 12 } };

struct rig {
	int fds[2];
	struct scap_cut_program program;
	struct scap_cut_filter *filter;
};

static struct rig attach(enum scap_link link)
{
	struct scap_decoder decoder = decoder_for(link);
	struct scap_error error;
	struct rig rig;

	assert_int_equal(socketpair(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0, rig.fds), 0);
	if (!scap_cut_program_attach_socket(&rig.program, rig.fds[1], &error)) {
		if (strstr(error.text, "CAP_BPF"))
			skip();
		fail_msg("%s", error.text);
	}
	rig.filter = scap_cut_filter_adopt(rig.program.table, &secret, &decoder, &error);
	assert_non_null(rig.filter);
	return rig;
}

static void detach(struct rig *rig)
{
	scap_cut_filter_close(rig->filter);
	scap_cut_program_close(&rig->program);
	close(rig->fds[0]);
	close(rig->fds[1]);
}

static bool frame_passes(const struct rig *rig, const struct frame *frame)
{
	uint8_t received[sizeof(frame->bytes)];

	assert_int_equal(send(rig->fds[0], frame->bytes, frame->len, 0), frame->len);
	return recv(rig->fds[1], received, sizeof(received), 0) == (ssize_t)frame->len;
}

static bool passes(const struct rig *rig, bool from_server, uint8_t flags, uint32_t seq,
		   uint32_t ack, uint32_t len)
{
	struct frame frame = craft_ethernet((struct craft){
		.from_server = from_server, .flags = flags, .seq = seq, .ack = ack, .len = len });

	return frame_passes(rig, &frame);
}

static int add(const struct rig *rig, struct scap_cut_entry *entry,
	       const struct scap_packet *packet)
{
	entry->key = packet->key;
	return scap_cut_filter_add(rig->filter, entry, 0);
}

/* Also for damaged frames: the kernel must drop a frame just if user space finds that flow. */
TEST(the_kernel_finds_the_same_flow_as_user_space)
{
	struct rig rig = attach(SCAP_LINK_ETHERNET);
	uint64_t seed = 5;

	for (int index = 0; index < ENCAPSULATIONS; index++) {
		struct frame frame =
			craft_ip((struct craft){ .ipv6 = index & 1, .udp = true, .len = 20 });
		struct scap_cut_entry entry = { .cut = { 1, 1 } };
		struct encapsulation kind;
		struct scap_packet packet;
		struct scap_cut_counts counts;
		int slot;

		encapsulate(index, &frame, &kind);
		packet = decode_as(kind.link, &frame);
		rig.program.table->link = kind.link;
		assert_true(frame_passes(&rig, &frame));
		slot = add(&rig, &entry, &packet);
		assert_false(frame_passes(&rig, &frame));
		for (int round = 0; round < 1000; round++) {
			struct frame damaged = frame;

			damaged.bytes[random_below(&seed, frame.len)] ^= 1U
									 << random_below(&seed, 8);
			packet = decode_as(kind.link, &damaged);
			assert_int_equal(!frame_passes(&rig, &damaged),
					 packet.flags & SCAP_PACKET_FLOW &&
						 !(packet.flags & SCAP_PACKET_FRAGMENT) &&
						 scap_key_equal(&packet.key, &entry.key));
		}
		scap_cut_filter_remove(rig.filter, slot, &counts);
	}
	detach(&rig);
}

TEST(a_cut_side_loses_only_what_the_engine_can_spare)
{
	struct rig rig = attach(SCAP_LINK_ETHERNET);
	struct frame frame = craft_ethernet((struct craft){ 0 });
	struct scap_packet packet = decode(&frame);
	struct scap_cut_entry entry = {
		.cut = { 0, 1 },
		.last_sender = 1,
		.turns = 1,
		.passed_ack = { 4000, 100 },
		.side = { { .next_seq = 100 },
			  { .cut_seq = 5000, .keep = 4000, .next_seq = 5000 } },
	};
	int slot = add(&rig, &entry, &packet);
	struct scap_cut_counts counts;

	assert_false(passes(&rig, true, ACK, 5000, 100, 1000)); /* tail */
	assert_false(passes(&rig, false, ACK, 100, 6000, 0));	/* its ACK */
	assert_true(passes(&rig, true, ACK, 4000, 100, 1000));	/* the head, again */
	assert_true(passes(&rig, false, ACK, 100, 6000, 0));	/* its ACK */
	assert_true(passes(&rig, false, ACK, 100, 6000, 50));	/* the side that is not cut */
	assert_true(passes(&rig, true, ACK, 6000, 100, 1000));	/* a change of direction */
	assert_true(passes(&rig, true, ACK, 7000, 150, 1000));	/* the ACK that is owed */
	assert_false(passes(&rig, true, ACK, 8000, 150, 1000));
	assert_true(passes(&rig, true, ACK, 0x40000000, 150, 10)); /* another connection */
	assert_true(passes(&rig, true, FIN | ACK, 9000, 150, 0));
	assert_true(passes(&rig, true, RST, 9001, 0, 0));

	scap_cut_filter_collect(rig.filter, slot, &counts);
	assert_int_equal(counts.packets[0], 1);
	assert_int_equal(counts.packets[1], 2);
	assert_int_equal(counts.bytes[1], 2000);
	assert_int_equal(counts.next_seq[1], 9000);

	/* After a SYN the tuple may have a new owner, so nothing more is dropped. */
	assert_true(passes(&rig, false, SYN, 7, 0, 0));
	assert_true(passes(&rig, true, ACK, 9000, 150, 1000));
	scap_cut_filter_remove(rig.filter, slot, &counts);
	assert_int_equal(counts.packets[0] + counts.packets[1], 0);
	detach(&rig);
}

TEST(a_full_bucket_refuses_and_a_removed_entry_stops_dropping)
{
	struct rig rig = attach(SCAP_LINK_ETHERNET);
	struct frame frame = craft_ethernet((struct craft){ .udp = true, .len = 5 });
	struct scap_packet packet = decode(&frame);
	struct scap_cut_entry entry = { .cut = { 1, 1 } };
	struct scap_cut_counts counts;
	int slots[SCAP_CUT_WAYS];

	for (int way = 0; way < SCAP_CUT_WAYS; way++)
		slots[way] = add(&rig, &entry, &packet);
	assert_int_equal(add(&rig, &entry, &packet), SCAP_CUT_NO_SLOT);
	for (int way = 0; way < SCAP_CUT_WAYS; way++) {
		assert_false(frame_passes(&rig, &frame));
		scap_cut_filter_remove(rig.filter, slots[way], &counts);
		assert_int_equal(counts.packets[0], 1);
	}
	assert_true(frame_passes(&rig, &frame));
	detach(&rig);
}

TEST(a_followed_connection_keeps_its_window_and_shows_its_gap)
{
	struct rig rig = attach(SCAP_LINK_ETHERNET);
	struct frame frame = craft_ethernet((struct craft){ 0 });
	struct scap_packet packet = decode(&frame);
	struct scap_cut_entry entry = {
		.cut = { 0, 1 },
		.last_sender = 1,
		.followed = 1,
		.passed_edge = { 5000 + 4 * 65535, 100 + 65535 },
		.window_shift = { 2, 0 },
		.gap = { SCAP_GAP_SHOWN, SCAP_GAP_UNOPENED },
		.side = { { .next_seq = 100 }, { .cut_seq = 5000, .next_seq = 5000 } },
	};
	int slot = add(&rig, &entry, &packet);
	uint32_t edge = entry.passed_edge[0], seq = 5000;

	for (; seq < 1000000; seq += 1000) {
		bool is_due = seq + 1000 + 3 * 65535 >= edge;

		assert_int_equal(passes(&rig, true, ACK, seq, 100, 1000), seq == 6000);
		assert_int_equal(passes(&rig, false, ACK, 100, seq + 1000, 0), is_due);
		edge = is_due ? seq + 1000 + 4 * 65535 : edge;
	}
	scap_cut_filter_entry(rig.filter, slot)->heartbeat = 1;
	assert_true(passes(&rig, false, ACK, 100, seq, 0));
	assert_false(passes(&rig, false, ACK, 100, seq, 0));
	/* A sender at the edge of the window goes past it as soon as that moves. */
	assert_false(passes(&rig, true, ACK, edge - 1000, 100, 1000));
	assert_true(passes(&rig, false, ACK, 100, seq + 1000, 0));
	detach(&rig);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_kernel_finds_the_same_flow_as_user_space),
		cmocka_unit_test(a_cut_side_loses_only_what_the_engine_can_spare),
		cmocka_unit_test(a_full_bucket_refuses_and_a_removed_entry_stops_dropping),
		cmocka_unit_test(a_followed_connection_keeps_its_window_and_shows_its_gap),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
