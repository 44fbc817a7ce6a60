/* SPDX-License-Identifier: GPL-2.0-only */
/* The engine's windows follow a connection through a cut, and it sees that there was one. */
#include "tests/unit/simulation.h"
#include "tests/unit/unit.h"

#define KIB 1024U
#define MIB (1024 * KIB)

#define WIDEST UINT16_MAX

static const char *const cutters[] = { "triage,", "", "kernel-filter=yes" };

/* Returns a simulation in which flow 0 is open, and only heads are admitted. */
static struct sim *overloaded(const char *options, uint16_t window)
{
	struct sim *sim = sim_create(options, 8 * MIB);

	sim_overload(sim);
	sim->flows[0].window_short_by = WIDEST - window;
	sim_fetch(sim, 0, 0);
	return sim;
}

/* Checks that the engine reassembles what the flow sends next, and ends the simulation. */
static void assert_goes_on(struct sim *sim, int direction)
{
	sim_calm_down(sim);
	assert_true(sim->flows[0].gaps[direction] > 0);
	sim_attack(sim, 0, direction, 7);
	sim_close(sim, 0);
	sim_drain(sim);
	assert_int_equal(sim->flows[0].attacks, 1);
	assert_int_equal(sim->flows[0].fins, 2);
	sim_destroy(sim);
}

TEST(a_window_of_any_size_is_followed_with_four_acks_for_its_length)
{
	static const uint16_t windows[] = { 2 * SIM_MSS, 8 * KIB, 30000, WIDEST };

	for (size_t run = 0; run < SCAP_COUNT_OF(cutters) * SCAP_COUNT_OF(windows); run++) {
		uint16_t window = windows[run / SCAP_COUNT_OF(cutters)];
		struct sim *sim = overloaded(cutters[run % SCAP_COUNT_OF(cutters)], window);
		uint64_t queued = sim_status(sim).counters.queued;

		sim_send(sim, 0, TO_CLIENT, 2 * MIB);
		/* The rest is the head with its ACKs, and the lookback. */
		assert_in_range(sim_status(sim).counters.queued - queued, 2 * MIB / window,
				4 * 2 * MIB / window + 40);
		sim_calm_down(sim);
		assert_int_equal(sim->flows[0].leaps, 0);
		assert_goes_on(sim, TO_CLIENT);
	}
}

TEST(so_is_one_that_closes_and_opens_again)
{
	for (size_t run = 0; run < SCAP_COUNT_OF(cutters); run++) {
		struct sim *sim = overloaded(cutters[run], WIDEST);
		struct sim_flow *flow = &sim->flows[0];

		for (uint32_t stall = 0; stall < 10; stall++) {
			sim_send(sim, 0, TO_SERVER, (20 + stall) * 2 * SIM_MSS);
			while (flow->window_short_by <= WIDEST - 2 * SIM_MSS) {
				flow->window_short_by += 2 * SIM_MSS;
				sim_send(sim, 0, TO_SERVER, 2 * SIM_MSS);
			}
			sim_send(sim, 0, TO_SERVER, WIDEST - flow->window_short_by);
			flow->window_short_by = WIDEST;
			sim_ack(sim, 0, TO_CLIENT);
			flow->window_short_by = 0;
			sim_ack(sim, 0, TO_CLIENT);
		}
		assert_goes_on(sim, TO_SERVER);
	}
}

TEST(an_ack_of_a_whole_window_is_vouched_for_where_the_kernel_has_shed_the_last)
{
	for (size_t run = 0; run < SCAP_COUNT_OF(cutters); run++) {
		struct sim *sim = overloaded(cutters[run], WIDEST);

		for (uint32_t stall = 0; stall < 6; stall++) {
			sim->flows[0].segments_per_ack = 2;
			sim_send(sim, 0, TO_CLIENT, (50 + stall) * 2 * SIM_MSS);
			sim->flows[0].segments_per_ack = WIDEST / SIM_MSS;
			sim_send(sim, 0, TO_CLIENT, WIDEST / SIM_MSS * SIM_MSS);
		}
		sim_calm_down(sim);
		assert_int_equal(sim->flows[0].leaps > 0, sim->kernel_dropped > 0);
		assert_goes_on(sim, TO_CLIENT);
	}
}

TEST(both_directions_are_followed_when_only_payload_carries_the_acks)
{
	for (size_t run = 0; run < SCAP_COUNT_OF(cutters); run++) {
		struct sim *sim = overloaded(cutters[run], WIDEST);

		sim->options.renewed_heads = 0;
		for (int turn = 0; turn < 2000; turn++)
			sim_send(sim, 0, turn % 2, SIM_MSS);
		sim_calm_down(sim);
		assert_true(sim->flows[0].got_in_all < 2000 * SIM_MSS / 5);
		assert_int_equal(sim->flows[0].leaps, 0);
		assert_goes_on(sim, TO_SERVER);
	}
}

TEST(a_sender_cannot_get_through_a_cut_by_moving_its_window)
{
	struct sim *sim = overloaded("", WIDEST);

	for (int segment = 0; segment < 2000; segment++) {
		sim->flows[0].window_short_by = segment % 2 ? 0 : WIDEST / 2;
		sim_send(sim, 0, TO_SERVER, SIM_MSS);
		if (segment % 8 == 0)
			sim_ack(sim, 0, TO_CLIENT);
	}
	sim_calm_down(sim);
	assert_true(sim->flows[0].got_in_all < 2000 * SIM_MSS / 6);
	sim_destroy(sim);
}

TEST(the_engine_gets_all_of_a_reply_or_sees_a_gap_in_it)
{
	for (size_t run = 0; run < SCAP_COUNT_OF(cutters) * 30; run++) {
		struct sim *sim = overloaded(cutters[run % SCAP_COUNT_OF(cutters)], WIDEST);
		const struct sim_flow *flow = &sim->flows[0];

		sim_send(sim, 0, TO_CLIENT, (uint32_t)(14 * KIB + run * 200));
		sim_close(sim, 0);
		sim_drain(sim);
		assert_int_equal(flow->gaps[TO_CLIENT] > 0,
				 flow->got[TO_CLIENT] < flow->sent[TO_CLIENT]);
		assert_int_equal(flow->got_acked[TO_CLIENT], flow->got[TO_CLIENT]);
		sim_destroy(sim);
	}
}

TEST(a_hit_gets_its_context_after_a_pause_and_from_the_smallest_segments)
{
	struct sim *sim = overloaded("triage,", WIDEST);

	sim_send(sim, 0, TO_SERVER, 300 * KIB);
	sim_say(sim, 0, TO_SERVER, "", "an-inert-");
	for (int tick = 0; tick < 12; tick++)
		sim_wait(sim, 250);
	sim_say(sim, 0, TO_SERVER, "marker-4711", "");
	sim_send(sim, 0, TO_SERVER, 300 * KIB);
	sim->segment_size = 1;
	for (const char *letter = SIM_ATTACK; *letter; letter++)
		sim_say(sim, 0, TO_SERVER, (const char[]){ *letter, '\0' }, "");
	sim_drain(sim);
	assert_int_equal(sim_status(sim).counters.rescues, 2);
	assert_int_equal(sim->flows[0].attacks, 2);
	sim_destroy(sim);
}

TEST(lookbacks_keep_to_their_share_of_the_memory)
{
	struct sim *sim = sim_create("triage,head=1K,cutoff-jitter=0", 2 * MIB);

	sim_overload(sim);
	for (int flow = 200; flow < 300; flow++) {
		sim_fetch(sim, flow, 30 * KIB);
		sim_serve_heads(sim);
		assert_true(scap_store_bytes_in(&sim->shard.store, SCAP_PLACE_LOOKBACK) <=
			    2 * MIB / 16);
	}
	assert_true(scap_store_bytes_in(&sim->shard.store, SCAP_PLACE_LOOKBACK) > 2 * MIB / 20);
	sim_calm_down(sim);
	assert_int_equal(sim_status(sim).counters.queued, 0);
	sim_destroy(sim);
}

TEST(nor_by_leaving_out_the_ack_flag_or_by_an_ack_after_each_segment)
{
	struct sim *sim = overloaded("triage,", WIDEST);

	sim->flows[1].is_unfollowed = true;
	for (uint32_t segment = 0; segment < 2000; segment++) {
		struct frame frame =
			craft_ethernet((struct craft){ .client_port = 10001,
						       .seq = segment * SIM_MSS,
						       .flags = segment ? 0 : SCAP_TCP_SYN,
						       .len = segment ? SIM_MSS : 0 });

		sim_frame(sim, &frame);
		sim_send(sim, 0, TO_SERVER, SIM_MSS);
		sim_ack(sim, 0, TO_SERVER);
		sim_ack(sim, 0, TO_CLIENT);
	}
	sim_calm_down(sim);
	assert_true(sim->flows[0].got_in_all + sim->flows[1].got_in_all < 100 * KIB);
	sim_destroy(sim);
}

TEST(a_reset_is_vouched_for_only_at_the_very_next_byte)
{
	for (size_t run = 0; run < SCAP_COUNT_OF(cutters) * 3; run++) {
		struct sim *sim = overloaded(cutters[run / 3], WIDEST);
		uint32_t error = (uint32_t)(run % 3) - 1;

		sim_send(sim, 0, TO_SERVER, 300 * KIB);
		sim->flows[0].sent[TO_SERVER] += error;
		sim_reset(sim, 0);
		sim->flows[0].sent[TO_SERVER] -= error;
		sim_calm_down(sim);
		assert_int_equal(sim->flows[0].resets, 1);
		assert_int_equal(sim->flows[0].vouched_resets, !error);
		sim_destroy(sim);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_window_of_any_size_is_followed_with_four_acks_for_its_length),
		cmocka_unit_test(so_is_one_that_closes_and_opens_again),
		cmocka_unit_test(
			an_ack_of_a_whole_window_is_vouched_for_where_the_kernel_has_shed_the_last),
		cmocka_unit_test(both_directions_are_followed_when_only_payload_carries_the_acks),
		cmocka_unit_test(a_sender_cannot_get_through_a_cut_by_moving_its_window),
		cmocka_unit_test(the_engine_gets_all_of_a_reply_or_sees_a_gap_in_it),
		cmocka_unit_test(
			a_hit_gets_its_context_after_a_pause_and_from_the_smallest_segments),
		cmocka_unit_test(lookbacks_keep_to_their_share_of_the_memory),
		cmocka_unit_test(nor_by_leaving_out_the_ack_flag_or_by_an_ack_after_each_segment),
		cmocka_unit_test(a_reset_is_vouched_for_only_at_the_very_next_byte),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
