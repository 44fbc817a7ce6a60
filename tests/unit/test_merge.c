/* SPDX-License-Identifier: GPL-2.0-only */
#include <limits.h>

#include "tests/unit/simulation.h"
#include "tests/unit/unit.h"

#define KIB 1024U
#define MIB (1024 * KIB)

static struct sim *create(const char *options)
{
	struct sim *sim = sim_create(options, 32 * MIB);

	sim->segment_size = SIM_FULL;
	return sim;
}

static void finish_batch(struct sim *sim)
{
	sim_wait(sim, 500);
	sim_read(sim, INT_MAX);
}

TEST(streams_are_merged_inside_the_window_and_grouped_by_service)
{
	struct sim *sim = create("deliver=streams");

	sim->flows[1].server_port = 25;
	for (int flow = 0; flow < 3; flow++)
		sim_open(sim, flow);
	for (int round = 0; round < 200; round++)
		for (int flow = 0; flow < 3; flow++)
			sim_send(sim, flow, TO_CLIENT, 2 * SIM_FULL);
	sim_read(sim, 1);
	assert_int_equal(sim->served, 0);

	sim_wait(sim, 500);
	sim_read(sim, 550);
	assert_int_equal(sim->flows[1].got[TO_CLIENT], 400 * SIM_FULL);
	assert_int_equal(sim->flows[2].syns, 0);
	sim_read(sim, INT_MAX);
	assert_in_range(sim->largest, 58 * KIB, 60 * KIB);
	assert_int_equal(sim->flows[2].got_acked[TO_CLIENT], 400 * SIM_FULL);
	assert_true(sim_count(sim, SCAP_REASON_MERGED) > sim->sent * 9 / 10);
	assert_int_equal(sim_status(sim).step, SCAP_STEP_CALM);
	sim_destroy(sim);
}

TEST(a_batch_ends_at_its_size)
{
	struct sim *sim = create("deliver=streams,batch-size=10");

	sim_open(sim, 0);
	sim_send(sim, 0, TO_CLIENT, 8 * SIM_FULL);
	sim_read(sim, INT_MAX);
	assert_int_equal(sim->served, 10);
	sim_destroy(sim);
}

TEST(a_short_segment_closes_a_run_or_stays_alone)
{
	struct sim *sim = create("deliver=streams");

	sim_open(sim, 0);
	for (int i = 0; i < 5; i++)
		sim_send(sim, 0, TO_SERVER, SIM_FULL - 1);
	finish_batch(sim);
	assert_int_equal(sim_count(sim, SCAP_REASON_MERGED), 0);
	for (int i = 0; i < 5; i++)
		sim_send(sim, 0, TO_SERVER, 3 * SIM_FULL + 7);
	finish_batch(sim);
	assert_int_equal(sim->largest, 3 * SIM_FULL + 7);
	sim_destroy(sim);
}

TEST(equal_segments_a_little_below_the_mss_are_merged_even_if_each_has_psh)
{
	for (uint32_t size = SIM_FULL / 2; size < SIM_FULL; size += SIM_FULL / 2 - 30) {
		struct sim *sim = create("deliver=streams");

		sim->segment_size = size;
		sim->flows[0].pushes = true;
		sim_open(sim, 0);
		sim_send(sim, 0, TO_CLIENT, 400 * size);
		finish_batch(sim);
		/* Smaller ones are messages, whose bounds a rule may go by. */
		if (size == SIM_FULL / 2)
			assert_int_equal(sim_count(sim, SCAP_REASON_MERGED), 0);
		else
			assert_true(sim_count(sim, SCAP_REASON_MERGED) > sim->sent * 9 / 10);
		sim_destroy(sim);
	}
}

TEST(payload_the_other_way_ends_a_run)
{
	struct sim *sim = create("deliver=streams");

	sim_open(sim, 0);
	for (int i = 0; i < 10; i++)
		sim_send(sim, 0, i % 2, 2 * SIM_FULL);
	finish_batch(sim);
	assert_int_equal(sim->largest, 2 * SIM_FULL);
	sim_destroy(sim);
}

TEST(auto_merges_only_tails_and_only_under_backlog)
{
	struct sim *sim = create("");

	sim_open(sim, 0);
	sim_send(sim, 0, TO_CLIENT, 200 * SIM_FULL);
	sim_read(sim, INT_MAX);
	assert_int_equal(sim->largest, SIM_FULL);

	sim_open(sim, 1);
	sim_wait(sim, 300);
	sim_send(sim, 1, TO_CLIENT, 30 * SIM_FULL);
	sim_send(sim, 1, TO_CLIENT, 400 * SIM_FULL);
	sim_read(sim, 32);
	assert_true(sim->flows[1].got[TO_CLIENT] > 8 * KIB);
	assert_int_equal(sim->largest, SIM_FULL);
	sim_read(sim, INT_MAX);
	assert_true(sim->largest > 50 * KIB);
	sim_destroy(sim);
}

TEST(packets_never_merges)
{
	struct sim *sim = create("deliver=packets");

	sim_open(sim, 0);
	sim_wait(sim, 300);
	sim_send(sim, 0, TO_CLIENT, MIB);
	sim_read(sim, INT_MAX);
	assert_int_equal(sim_count(sim, SCAP_REASON_ORIGINAL), sim->sent);
	sim_destroy(sim);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(streams_are_merged_inside_the_window_and_grouped_by_service),
		cmocka_unit_test(a_batch_ends_at_its_size),
		cmocka_unit_test(a_short_segment_closes_a_run_or_stays_alone),
		cmocka_unit_test(
			equal_segments_a_little_below_the_mss_are_merged_even_if_each_has_psh),
		cmocka_unit_test(payload_the_other_way_ends_a_run),
		cmocka_unit_test(auto_merges_only_tails_and_only_under_backlog),
		cmocka_unit_test(packets_never_merges),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
