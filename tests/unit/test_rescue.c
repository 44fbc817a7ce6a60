/* SPDX-License-Identifier: GPL-2.0-only */
/* Triage in the feed. The simulated engine finds no attack that spans a gap. */
#include "tests/unit/simulation.h"
#include "tests/unit/unit.h"

#define KIB 1024U
#define MIB (1024 * KIB)

/* Leaves flow 0 cut, with an engine that never catches up by itself. */
static struct sim *overloaded(const char *options)
{
	struct sim *sim = sim_create(options, 2 * MIB);

	sim_fetch(sim, 0, 3 * MIB);
	return sim;
}

TEST(an_attack_past_the_cutoff_is_rescued_wherever_it_is_divided)
{
	struct sim *sim = overloaded("triage,");
	const size_t count = sizeof(SIM_ATTACK) - 1;
	struct scap_status status;

	for (size_t at = 0; at < count; at += 3) {
		sim_attack(sim, 0, TO_CLIENT, at);
		sim_send(sim, 0, TO_CLIENT, 300 * KIB);
	}
	status = sim_status(sim);
	assert_int_equal(status.step, SCAP_STEP_TRIAGE);
	assert_int_equal(status.literals, 1);
	assert_int_equal(status.counters.rescues, (count + 2) / 3);
	assert_int_equal(scap_counters_total(&status.counters, SCAP_SHED),
			 status.counters.by_reason[SCAP_REASON_SCANNED]);
	sim_close(sim, 0);
	sim_drain(sim);
	assert_int_equal(sim->flows[0].attacks, (count + 2) / 3);
	assert_int_equal(sim->largest, SIM_MSS);
	assert_int_equal(sim->flows[0].fins, 2);
	sim_destroy(sim);
}

TEST(without_triage_it_is_missed_and_said_to_be)
{
	struct sim *sim = overloaded("");

	sim_attack(sim, 0, TO_CLIENT, 0);
	assert_int_equal(sim_status(sim).step, SCAP_STEP_SHED);
	sim_drain(sim);
	assert_int_equal(sim->flows[0].attacks, 0);
	assert_int_equal(sim_count(sim, SCAP_REASON_SCANNED), 0);
	sim_destroy(sim);
}

TEST(no_attack_falls_between_what_is_delivered_and_what_is_scanned)
{
	for (uint32_t segments = 10; segments < 22; segments++) {
		struct sim *sim = sim_create("triage,max-delay=1s", 8 * MIB);

		sim_fetch(sim, 0, segments * SIM_MSS);
		sim_attack(sim, 0, TO_CLIENT, 9);
		sim_send(sim, 0, TO_CLIENT, 100 * KIB);
		sim_wait(sim, 250);
		sim_serve_heads(sim);
		sim_wait(sim, 1000);
		sim_drain(sim);
		assert_true(sim_count(sim, SCAP_REASON_SCANNED) > 0);
		assert_int_equal(sim->flows[0].attacks, 1);
		sim_destroy(sim);
	}
}

TEST(a_queued_tail_that_is_pushed_out_is_scanned_too)
{
	struct sim *sim = sim_create("triage,", 2 * MIB);

	sim_fetch(sim, 0, 500 * KIB);
	sim_attack(sim, 0, TO_CLIENT, 5);
	sim_send(sim, 0, TO_CLIENT, 3 * MIB);
	sim_attack(sim, 0, TO_CLIENT, 5);
	for (int flow = 1; flow < 60; flow++)
		sim_fetch(sim, flow, 14 * KIB);
	sim_attack(sim, 0, TO_CLIENT, 5);
	sim_drain(sim);
	assert_true(sim->flows[0].got[TO_CLIENT] < 100 * KIB);
	assert_int_equal(sim->flows[0].attacks, 3);
	sim_destroy(sim);
}

TEST(a_flow_full_of_hits_keeps_to_the_budget_and_leaves_room_for_others)
{
	struct sim *sim = overloaded("triage,");
	uint32_t before;

	sim_fetch(sim, 1, MIB);
	sim_drain(sim);
	before = sim->flows[0].got[TO_CLIENT];
	sim_fetch(sim, 2, 3 * MIB);
	for (int i = 0; i < 2000; i++)
		sim_say(sim, 0, TO_CLIENT, SIM_ATTACK, "");
	sim_attack(sim, 1, TO_CLIENT, 0);
	sim_drain(sim);
	assert_true(sim->flows[0].got[TO_CLIENT] - before < 2000 * SIM_MSS / 5);
	assert_int_equal(sim->flows[1].attacks, 1);
	sim_destroy(sim);
}

TEST(beyond_its_rate_scanning_gives_way_to_the_cutoff_and_comes_back)
{
	struct sim *sim = overloaded("triage,triage-rate=1M");

	assert_int_equal(sim_status(sim).step, SCAP_STEP_SHED);
	assert_true(sim_count(sim, SCAP_REASON_OVERLOAD) > 0);
	sim_attack(sim, 0, TO_CLIENT, 0);
	sim_serve(sim, 40);
	sim_wait(sim, 1100);
	sim_attack(sim, 0, TO_CLIENT, 0);
	sim_drain(sim);
	assert_int_equal(sim->flows[0].attacks, 1);
	sim_destroy(sim);
}

TEST(a_hit_keeps_its_context_when_memory_is_full)
{
	for (uint32_t segments = 12; segments < 40; segments += 3) {
		struct sim *sim = sim_create("triage,cutoff-jitter=0,priority=1:22", 2 * MIB);

		sim_fetch(sim, 0, segments * SIM_MSS);
		sim_attack(sim, 0, TO_CLIENT, 9);
		sim_send(sim, 0, TO_CLIENT, 900 * KIB);
		for (int flow = 1; !sim_count(sim, SCAP_REASON_SCANNED); flow++) {
			sim->flows[flow].server_port = 22;
			sim_fetch(sim, flow, 14 * KIB);
		}
		sim_drain(sim);
		assert_int_equal(sim->flows[0].attacks, 1);
		sim_destroy(sim);
	}
}

TEST(a_dry_run_scans_but_changes_nothing)
{
	struct sim *sim = sim_create("triage,dry-run,max-delay=1s", 8 * MIB);

	sim_fetch(sim, 0, 100 * KIB);
	sim_wait(sim, 900);
	sim_send(sim, 0, TO_CLIENT, 100 * KIB);
	sim_drain(sim);
	sim_attack(sim, 0, TO_CLIENT, 4);
	sim_drain(sim);
	assert_int_equal(sim_status(sim).counters.rescues, 1);
	assert_int_equal(sim_count(sim, SCAP_REASON_ORIGINAL), sim->sent);
	sim_destroy(sim);
}

static void random_step(struct sim *sim, uint64_t *seed, int *planted)
{
	int flow = (int)random_below(seed, 12), direction = random_below(seed, 8) != 0;

	sim_send(sim, flow, direction, 1 + random_below(seed, 60000));
	if (!random_below(seed, 40)) {
		sim_attack(sim, flow, direction, random_below(seed, sizeof(SIM_ATTACK) - 1));
		++*planted;
	}
	if (!random_below(seed, 30))
		sim_say(sim, flow, TO_SERVER, "GET /", "");
	if (!random_below(seed, 200))
		sim->alert_flow = flow;
	if (!random_below(seed, 100)) {
		sim_close(sim, flow);
		sim_open(sim, flow);
	}
}

/* An attack is missed only if the counters own up to bytes that were not even scanned. */
TEST(random_overload_keeps_the_engine_in_step_and_finds_the_attacks)
{
	static const char *const options[] = { "triage,", "triage,max-delay=1s,head=3K",
					       "triage,spool-size=2M", "triage,renewed-heads=0",
					       "triage,deliver=streams,batch-timeout=50ms" };
	int complete_runs = 0;

	for (uint64_t seed = 0, run = 0; run < 15; seed = ++run) {
		struct sim *sim = sim_create(options[run % 5], 4 * MIB);
		int planted = 0, found = 0;

		for (int flow = 0; flow < 12; flow++)
			sim_open(sim, flow);
		for (int step = 0; step < 1000; step++) {
			random_step(sim, &seed, &planted);
			if (run % 2 || sim->alert_flow >= 0)
				sim_serve(sim, step % 500 < 450 ? 16 : 200);
			else if (step % 500 >= 450 || sim->served < 16 * (uint64_t)step)
				sim_read(sim, step % 500 < 450 ? 20 : 200);
			sim_wait(sim, random_below(&seed, step % 500 < 480 ? 10 : 300));
			sim_status(sim);
		}
		sim_drain(sim);
		for (int flow = 0; flow < 12; flow++)
			found += sim->flows[flow].attacks;
		assert_true(sim_count(sim, SCAP_REASON_SCANNED) > 0);
		if (sim_count(sim, SCAP_REASON_SCANNED) ==
		    scap_counters_total(&sim->lane.counters, SCAP_SHED)) {
			assert_true(found >= planted);
			complete_runs++;
		}
		sim_destroy(sim);
	}
	assert_true(complete_runs >= 5);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_attack_past_the_cutoff_is_rescued_wherever_it_is_divided),
		cmocka_unit_test(without_triage_it_is_missed_and_said_to_be),
		cmocka_unit_test(no_attack_falls_between_what_is_delivered_and_what_is_scanned),
		cmocka_unit_test(a_queued_tail_that_is_pushed_out_is_scanned_too),
		cmocka_unit_test(
			a_flow_full_of_hits_keeps_to_the_budget_and_leaves_room_for_others),
		cmocka_unit_test(beyond_its_rate_scanning_gives_way_to_the_cutoff_and_comes_back),
		cmocka_unit_test(a_hit_keeps_its_context_when_memory_is_full),
		cmocka_unit_test(a_dry_run_scans_but_changes_nothing),
		cmocka_unit_test(random_overload_keeps_the_engine_in_step_and_finds_the_attacks),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
