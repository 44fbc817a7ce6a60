/* SPDX-License-Identifier: GPL-2.0-only */
/* Screening: which flows the engine gets when their heads alone are too much for it. */
#include "tests/unit/simulation.h"
#include "tests/unit/unit.h"

#define KIB 1024U
#define MIB (1024 * KIB)

#define REPLY (4 * SIM_MSS)
#define FIRST_OF_CROWD 100

/* Short flows without a literal, each of which the engine has time for so many packets of. */
static int crowd(struct sim *sim, int first, int count, int served)
{
	for (int flow = first; flow < first + count; flow++) {
		sim_fetch(sim, flow, REPLY);
		sim_close(sim, flow);
		sim_serve(sim, served);
		if (flow % 20 == 0)
			sim_wait(sim, 10);
	}
	return first + count;
}

static uint64_t passed_over(struct sim *sim)
{
	return sim_status(sim).counters.flows_passed_over;
}

static void assert_only_scanned_packets_are_shed(struct sim *sim)
{
	struct scap_status status = sim_status(sim);

	assert_true(status.counters.flows_passed_over > 0);
	assert_int_equal(scap_counters_total(&status.counters, SCAP_SHED),
			 status.counters.by_reason[SCAP_REASON_SCANNED]);
}

TEST(a_flow_with_a_hit_is_delivered_whole_and_the_others_are_counted)
{
	/* An engine that is slow, and one that is stuck. */
	for (int served = 4; served >= 0; served -= 4) {
		struct sim *sim = sim_create("triage,", 2 * MIB);
		int next = crowd(sim, FIRST_OF_CROWD, 400, served), whole = 0, unseen = 0;

		for (int flow = 0; flow < (int)sizeof(SIM_ATTACK) - 1; flow++) {
			sim_fetch(sim, flow, REPLY);
			sim_attack(sim, flow, TO_CLIENT, (size_t)flow);
			sim_close(sim, flow);
			next = crowd(sim, next, 60, served);
		}
		sim_drain(sim);
		assert_only_scanned_packets_are_shed(sim);
		for (int flow = 0; flow < (int)sizeof(SIM_ATTACK) - 1; flow++) {
			assert_int_equal(sim->flows[flow].attacks, 1);
			assert_int_equal(sim->flows[flow].got[TO_CLIENT], REPLY + 2 * SIM_MSS);
			assert_int_equal(sim->flows[flow].resets, 0);
		}
		for (int flow = FIRST_OF_CROWD; flow < next; flow++) {
			const struct sim_flow *seen = &sim->flows[flow];

			whole += seen->got[TO_CLIENT] == REPLY;
			unseen += !seen->syns;
			/* The engine gets no handshake without the close. */
			assert_int_equal(seen->fins, seen->syns == 2 ? 2 : 0);
		}
		assert_int_equal(unseen, passed_over(sim));
		assert_int_equal(whole + unseen + sim_status(sim).counters.flows_shortened,
				 next - FIRST_OF_CROWD);
		sim_destroy(sim);
	}
}

TEST(nothing_is_screened_out_while_the_heads_fit)
{
	struct sim *sim = sim_create("triage,", 2 * MIB);

	crowd(sim, FIRST_OF_CROWD, 140, 0);
	assert_true(sim_status(sim).backlog_bytes > MIB);
	sim_drain(sim);
	assert_int_equal(sim->served, sim->sent);
	sim_destroy(sim);
}

TEST(nor_while_a_spool_has_room_nor_if_never_cut)
{
	static const char *const options[] = { "triage,spool-size=16M", "triage,never-cut=80" };

	for (size_t i = 0; i < SCAP_COUNT_OF(options); i++) {
		struct sim *sim = sim_create(options[i], 2 * MIB);

		crowd(sim, FIRST_OF_CROWD, 800, 4);
		sim_drain(sim);
		assert_int_equal(passed_over(sim) + sim_status(sim).counters.flows_shortened, 0);
		assert_int_equal(sim_count(sim, SCAP_REASON_MEMORY) == 0, i == 0);
		sim_destroy(sim);
	}
}

TEST(a_full_spool_is_no_reason_to_miss_a_hit)
{
	struct sim *sim = sim_create("triage,spool-size=2M", 4 * MIB);
	int next = crowd(sim, FIRST_OF_CROWD, 2000, 4);

	for (int flow = 0; flow < 20; flow++) {
		sim_fetch(sim, flow, REPLY);
		sim_attack(sim, flow, TO_CLIENT, 7);
		next = crowd(sim, next, 60, 4);
	}
	sim_drain(sim);
	assert_true(passed_over(sim) > 0);
	for (int flow = 0; flow < 20; flow++)
		assert_int_equal(sim->flows[flow].attacks, 1);
	sim_destroy(sim);
}

/* Leaves flow 0 so, with an engine that has no time to spare. Returns the next unused flow. */
static int open_and_passed_over(struct sim *sim)
{
	int next = crowd(sim, FIRST_OF_CROWD, 600, 0);

	sim_fetch(sim, 0, REPLY);
	next = crowd(sim, next, 400, 0);
	while (sim->shard.queue.count || sim->shard.gathering.count)
		sim_serve(sim, 1);
	assert_int_equal(sim->flows[0].syns, 0);
	return next;
}

TEST(a_flow_that_was_passed_over_is_delivered_whole_at_a_later_hit)
{
	struct sim *sim = sim_create("triage,", 2 * MIB);
	int next = crowd(sim, open_and_passed_over(sim), 400, 0);

	sim_send(sim, 0, TO_SERVER, 200);
	next = crowd(sim, next, 400, 0);
	sim_attack(sim, 0, TO_CLIENT, 5);
	crowd(sim, next, 400, 0);
	sim_drain(sim);
	assert_int_equal(sim->flows[0].attacks, 1);
	assert_int_equal(sim->flows[0].got[TO_SERVER], 400);
	assert_int_equal(sim->flows[0].got[TO_CLIENT], REPLY + 2 * SIM_MSS);
	sim_destroy(sim);
}

TEST(also_if_more_of_it_is_left_out_before_the_engine_comes_to_the_hit)
{
	struct sim *sim = sim_create("triage,", 2 * MIB);
	int next = crowd(sim, open_and_passed_over(sim), 400, 0);

	sim_attack(sim, 0, TO_CLIENT, 5);
	sim_send(sim, 0, TO_CLIENT, 5 * SIM_MSS);
	crowd(sim, next, 400, 0);
	sim_drain(sim);
	assert_true(sim->flows[0].got[TO_CLIENT] >= REPLY + 5 * SIM_MSS);
	assert_true(sim->flows[0].gaps[TO_CLIENT] <= 1);
	sim_destroy(sim);
}

TEST(a_literal_that_began_before_that_is_whole)
{
	for (size_t at = 1; at < sizeof(SIM_ATTACK) - 1; at += 6) {
		struct sim *sim = sim_create("triage,", 2 * MIB);
		int next = crowd(sim, open_and_passed_over(sim), 400, 0);
		char first[] = SIM_ATTACK;

		first[at] = '\0';
		sim_say(sim, 0, TO_SERVER, "", first);
		next = crowd(sim, next, 400, 0);
		sim_say(sim, 0, TO_SERVER, &SIM_ATTACK[at], "");
		crowd(sim, next, 400, 0);
		sim_drain(sim);
		assert_int_equal(sim->flows[0].got[TO_SERVER], 200 + 2 * SIM_MSS);
		assert_int_equal(sim->flows[0].attacks, 1);
		sim_destroy(sim);
	}
}

TEST(after_a_long_load_the_hit_finds_the_real_handshake_and_a_gap)
{
	struct sim *sim = sim_create("triage,", 2 * MIB);
	int next = open_and_passed_over(sim);

	for (int second = 0; second < 7; second++) {
		next = crowd(sim, next, 300, 8);
		sim_wait(sim, 1000);
	}
	sim_attack(sim, 0, TO_CLIENT, 5);
	sim_drain(sim);
	assert_int_equal(sim->flows[0].syns, 2);
	/* The hit's two segments follow the first and the last of those that were parked. */
	assert_int_equal(sim->flows[0].got[TO_CLIENT], 4 * SIM_MSS);
	assert_int_equal(sim->flows[0].gaps[TO_CLIENT], 1);
	assert_int_equal(sim->flows[0].attacks, 1);
	sim_destroy(sim);
}

TEST(an_old_head_costs_younger_flows_none_of_their_look_ahead)
{
	struct sim *sim = sim_create("triage,max-delay=3s", 16 * MIB);

	sim_fetch(sim, 1, REPLY);
	sim_wait(sim, 2400);
	sim_wait(sim, 10);
	sim_fetch(sim, 0, REPLY);
	sim_wait(sim, 300);
	sim_attack(sim, 0, TO_CLIENT, 0);
	sim_drain(sim);
	assert_int_equal(sim->served, sim->sent);
	sim_destroy(sim);
}

TEST(it_is_also_delivered_as_soon_as_the_engine_has_time)
{
	struct sim *sim = sim_create("triage,", 2 * MIB);

	open_and_passed_over(sim);
	sim_drain(sim);
	assert_int_equal(sim->flows[0].got[TO_CLIENT], REPLY);
	assert_int_equal(sim->flows[0].syns, 2);
	sim_destroy(sim);
}

TEST(a_flow_is_kept_if_it_is_out_of_order_and_keeps_its_session_if_it_has_a_tail)
{
	struct sim *sim = sim_create("triage,", 2 * MIB);
	int next = crowd(sim, FIRST_OF_CROWD, 600, 0);

	sim_fetch(sim, 0, REPLY);
	sim_stray(sim, (struct sim_stray){ .direction = TO_SERVER, .ahead = 10, .text = "later" });
	sim_send(sim, 0, TO_SERVER, 10);
	sim_fetch(sim, 1, 40 * KIB);
	sim_fetch(sim, 2, REPLY);
	sim_close(sim, 2);
	crowd(sim, next, 400, 0);
	sim_drain(sim);
	assert_int_equal(sim->flows[0].got[TO_CLIENT], REPLY);
	assert_int_equal(sim->flows[1].got_acked[TO_SERVER], 200);
	assert_true(sim->flows[1].got[TO_CLIENT] >= SIM_MSS);
	assert_int_equal(sim->flows[2].syns, 0);
	sim_destroy(sim);
}

TEST(an_early_segment_is_kept_until_its_hole_is_filled)
{
	struct sim *sim = sim_create("triage,", 2 * MIB);
	int next = crowd(sim, FIRST_OF_CROWD, 400, 0);

	sim_open(sim, 0);
	sim_stray(sim, (struct sim_stray){ .direction = TO_SERVER, .ahead = 10, .text = "later" });
	next = crowd(sim, next, 400, 0);
	sim_send(sim, 0, TO_SERVER, 10);
	crowd(sim, next, 400, 0);
	sim_drain(sim);
	assert_int_equal(sim->flows[0].got_in_all, 15);
	sim_destroy(sim);
}

TEST(a_higher_priority_loses_nothing)
{
	struct sim *sim = sim_create("triage,priority=1:22", 2 * MIB);
	int next = FIRST_OF_CROWD;

	for (int flow = 0; flow < 20; flow++) {
		next = crowd(sim, next, 60, 4);
		sim->flows[flow].server_port = 22;
		sim_fetch(sim, flow, REPLY);
	}
	sim_drain(sim);
	assert_only_scanned_packets_are_shed(sim);
	for (int flow = 0; flow < 20; flow++)
		assert_int_equal(sim->flows[flow].got[TO_CLIENT], REPLY);
	sim_destroy(sim);
}

/* The engine checks every stream. An attack is missed only if something went unscanned. */
TEST(random_short_flows_keep_the_engine_in_step)
{
	static const char *const options[] = { "triage,", "triage,max-delay=1s,head=6K",
					       "triage,spool-size=2M", "triage,deliver=packets" };
	enum { OPEN_AT_ONCE = 40 };
	int complete_runs = 0;

	for (uint64_t seed = 0, run = 0; run < 12; seed = ++run) {
		struct sim *sim = sim_create(options[run % 4], 3 * MIB);
		int open[OPEN_AT_ONCE], next = 0, planted = 0, found = 0;

		for (; next < OPEN_AT_ONCE; next++)
			sim_open(sim, open[next] = next);
		for (int step = 0; step < 8000; step++) {
			int *flow = &open[random_below(&seed, OPEN_AT_ONCE)];

			sim_send(sim, *flow, (int)random_below(&seed, 2),
				 1 + random_below(&seed, random_below(&seed, 200) ? 3000 : 60000));
			if (!random_below(&seed, 150)) {
				sim_attack(sim, *flow, TO_CLIENT,
					   random_below(&seed, sizeof(SIM_ATTACK) - 1));
				planted++;
			}
			if (!random_below(&seed, 3)) {
				sim_close(sim, *flow);
				sim_open(sim, *flow = random_below(&seed, 30) ? next++ : *flow);
			}
			sim_serve(sim, step % 4000 < 3700 ? 1 + step % 2 : 60);
			if (step % 10 == 0)
				sim_wait(sim, 5);
		}
		sim_drain(sim);
		for (int flow = 0; flow < next; flow++)
			found += sim->flows[flow].attacks;
		assert_true(passed_over(sim) > 0);
		if (sim_count(sim, SCAP_REASON_SCANNED) ==
		    scap_counters_total(&sim->shard.store.counters, SCAP_SHED)) {
			assert_true(found >= planted);
			complete_runs++;
		}
		sim_destroy(sim);
	}
	assert_true(complete_runs >= 3);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_flow_with_a_hit_is_delivered_whole_and_the_others_are_counted),
		cmocka_unit_test(nothing_is_screened_out_while_the_heads_fit),
		cmocka_unit_test(nor_while_a_spool_has_room_nor_if_never_cut),
		cmocka_unit_test(a_full_spool_is_no_reason_to_miss_a_hit),
		cmocka_unit_test(a_flow_that_was_passed_over_is_delivered_whole_at_a_later_hit),
		cmocka_unit_test(also_if_more_of_it_is_left_out_before_the_engine_comes_to_the_hit),
		cmocka_unit_test(a_literal_that_began_before_that_is_whole),
		cmocka_unit_test(after_a_long_load_the_hit_finds_the_real_handshake_and_a_gap),
		cmocka_unit_test(an_old_head_costs_younger_flows_none_of_their_look_ahead),
		cmocka_unit_test(it_is_also_delivered_as_soon_as_the_engine_has_time),
		cmocka_unit_test(
			a_flow_is_kept_if_it_is_out_of_order_and_keeps_its_session_if_it_has_a_tail),
		cmocka_unit_test(an_early_segment_is_kept_until_its_hole_is_filled),
		cmocka_unit_test(a_higher_priority_loses_nothing),
		cmocka_unit_test(random_short_flows_keep_the_engine_in_step),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
