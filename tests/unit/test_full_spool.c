/* SPDX-License-Identifier: GPL-2.0-only */
/* A spool that is full or slow must do no worse than none. */
#include "tests/unit/simulation.h"
#include "tests/unit/unit.h"

#define KIB 1024U
#define MIB (1024 * KIB)

enum { ELEPHANTS = 20, ROUNDS = 100, FIRST_SHORT = 100 };

/* The engine has time for the heads alone. Returns how many attacks the tails had. */
static int overload(struct sim *sim, int stall_from)
{
	int planted = 0;

	for (int flow = 0; flow < ELEPHANTS; flow++)
		sim_fetch(sim, flow, 30 * KIB);
	for (int round = 0; round < ROUNDS; round++) {
		sim->disk_stalls = round >= stall_from;
		for (int flow = 0; flow < ELEPHANTS; flow++) {
			sim_send(sim, flow, TO_CLIENT, 40 * KIB);
			if (round < ROUNDS / 2 && round % ELEPHANTS == flow) {
				sim_attack(sim, flow, TO_CLIENT, (size_t)flow);
				planted++;
			}
			sim_serve_heads(sim);
		}
		sim_wait(sim, 10);
	}
	return planted;
}

static int found_in_tails(const struct sim *sim)
{
	int found = 0;

	for (int flow = 0; flow < ELEPHANTS; flow++)
		found += sim->flows[flow].attacks;
	return found;
}

static void assert_all_that_is_shed_was_scanned(struct sim *sim)
{
	assert_true(sim_shed(sim) > sim->sent / 2);
	assert_int_equal(sim_count(sim, SCAP_REASON_SCANNED), sim_shed(sim));
}

TEST(a_full_spool_is_scanned_and_emptied_while_the_overload_lasts)
{
	static const char *const options[] = { "triage,", "triage,spool-size=4M" };

	for (size_t i = 0; i < SCAP_COUNT_OF(options); i++) {
		struct sim *sim = sim_create(options[i], 4 * MIB);
		int planted = overload(sim, ROUNDS);

		assert_int_equal(sim_status(sim).counters.paged > 0, i);
		assert_int_equal(sim_status(sim).spool_packets, 0);
		sim_drain(sim);
		assert_int_equal(found_in_tails(sim), planted);
		assert_all_that_is_shed_was_scanned(sim);
		sim_destroy(sim);
	}
}

/* Returns how many bytes arrive from the first shedding until the spool is empty, up to 64 MiB. */
static uint32_t arrivals_to_empty(const char *options, bool engine_runs)
{
	struct sim *sim = sim_create(options, 4 * MIB);
	uint32_t bytes = 0;

	for (int flow = 0; flow < ELEPHANTS; flow++)
		sim_fetch(sim, flow, 30 * KIB);
	for (int turn = 0; !bytes || (sim_status(sim).spool_packets && bytes < 64 * MIB); turn++) {
		sim_send(sim, turn % ELEPHANTS, TO_CLIENT, 40 * KIB);
		if (engine_runs)
			sim_serve_heads(sim);
		sim_wait(sim, 1);
		bytes += sim_shed(sim) ? 40 * KIB : 0;
	}
	sim_drain(sim);
	sim_destroy(sim);
	return bytes;
}

/* Hits that came back only once the heads had filled the memory would push new flows out. */
TEST(a_full_spool_comes_back_at_once_if_there_is_time_to_scan_it)
{
	assert_in_range(arrivals_to_empty("triage,spool-size=4M", true), MIB, 8 * MIB);
}

TEST(a_full_spool_comes_back_slowly_while_arrivals_take_all_of_the_scanning)
{
	assert_true(arrivals_to_empty("triage,spool-size=4M,triage-rate=1M", true) > 16 * MIB);
}

TEST(a_full_spool_comes_back_slowly_while_the_engine_stands_still)
{
	assert_true(arrivals_to_empty("triage,spool-size=4M", false) > 16 * MIB);
}

TEST(tails_that_a_stalled_disk_does_not_take_are_scanned)
{
	struct sim *sim = sim_create("triage,spool-size=256M", 8 * MIB);
	int planted = overload(sim, 10);

	sim->disk_stalls = false;
	sim_drain(sim);
	assert_int_equal(found_in_tails(sim), planted);
	assert_all_that_is_shed_was_scanned(sim);
	sim_destroy(sim);
}

TEST(new_flows_wait_neither_for_a_full_spool_nor_for_an_engines_clock)
{
	struct sim *sim = sim_create("spool-size=4M,engine-timeout=3s", 4 * MIB);

	sim_fetch(sim, 0, 8 * MIB);
	sim_wait(sim, 2000);
	assert_true(sim_status(sim).spool_bytes > 3 * (uint64_t)MIB);
	sim_fetch(sim, FIRST_SHORT, 1000);
	sim_wait(sim, 60);
	sim_serve(sim, 200);
	assert_int_equal(sim->flows[FIRST_SHORT].got[TO_CLIENT], 1000);
	sim_destroy(sim);
}

TEST(the_spool_takes_the_next_burst_once_the_overload_is_over)
{
	struct sim *sim = sim_create("triage,spool-size=8M", 2 * MIB);
	uint64_t shed;

	overload(sim, ROUNDS);
	sim_calm_down(sim);
	shed = sim_shed(sim);
	sim_fetch(sim, FIRST_SHORT, 5 * MIB);
	sim_drain(sim);
	assert_int_equal(sim_shed(sim), shed);
	sim_destroy(sim);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_full_spool_is_scanned_and_emptied_while_the_overload_lasts),
		cmocka_unit_test(a_full_spool_comes_back_at_once_if_there_is_time_to_scan_it),
		cmocka_unit_test(
			a_full_spool_comes_back_slowly_while_arrivals_take_all_of_the_scanning),
		cmocka_unit_test(a_full_spool_comes_back_slowly_while_the_engine_stands_still),
		cmocka_unit_test(tails_that_a_stalled_disk_does_not_take_are_scanned),
		cmocka_unit_test(new_flows_wait_neither_for_a_full_spool_nor_for_an_engines_clock),
		cmocka_unit_test(the_spool_takes_the_next_burst_once_the_overload_is_over),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
