/* SPDX-License-Identifier: GPL-2.0-only */
/* Senders whose connection has been cut, and whose segments are late, false or out of order. */
#include <string.h>

#include "tests/unit/simulation.h"
#include "tests/unit/unit.h"

#define KIB 1024U
#define MIB (1024 * KIB)
#define FAR (1 << 30)
#define FIRST_HALF "an-inert-"
#define SECOND_HALF "marker-4711"
#define STRAY(...) sim_stray(sim, (struct sim_stray){ __VA_ARGS__ })

/* Flow 0 is an upload that has been cut. */
static struct sim *cut_upload(const char *options)
{
	struct sim *sim = sim_create(options, 8 * MIB);

	sim_overload(sim);
	sim_fetch(sim, 0, 100);
	sim_send(sim, 0, TO_SERVER, 300 * KIB);
	return sim;
}

static void go_on(struct sim *sim, const char *text)
{
	STRAY(.text = text);
	sim->flows[0].sent[TO_SERVER] += (uint32_t)strlen(text);
}

static void expect_attacks(struct sim *sim, int count)
{
	sim_drain(sim);
	assert_int_equal(sim->flows[0].attacks, count);
	sim_destroy(sim);
}

TEST(an_acknowledged_segment_is_not_put_into_the_stream)
{
	struct sim *sim = cut_upload("");

	sim_drain(sim);
	sim_wait(sim, 1);
	sim_wait(sim, 1500);
	sim_say(sim, 0, TO_SERVER, "", FIRST_HALF);
	STRAY(.ahead = -100000, .text = "x");
	sim_say(sim, 0, TO_SERVER, SECOND_HALF, "");
	expect_attacks(sim, 1);
}

TEST(a_segment_that_fills_a_hole_is_scanned_and_rescued)
{
	struct sim *sim = cut_upload("triage,");

	sim->flows[0].sent[TO_SERVER] += 100;
	go_on(sim, SIM_ATTACK);
	STRAY(.ahead = -100, .text = SIM_ATTACK);
	sim_send(sim, 0, TO_SERVER, 20 * KIB);
	sim_say(sim, 0, TO_SERVER, SIM_ATTACK, "");
	expect_attacks(sim, 3);
}

TEST(a_false_fin_does_not_end_the_scanning)
{
	struct sim *sim = cut_upload("triage,");

	STRAY(.ahead = FAR, .text = "", .flags = SCAP_TCP_FIN);
	sim_say(sim, 0, TO_SERVER, SIM_ATTACK, "");
	expect_attacks(sim, 1);
}

TEST(a_literal_that_runs_into_a_new_head_is_found)
{
	struct sim *sim = cut_upload("triage,");

	sim_say(sim, 0, TO_SERVER, "", FIRST_HALF);
	sim_send(sim, 0, TO_CLIENT, 1);
	sim_say(sim, 0, TO_SERVER, SECOND_HALF, "");
	expect_attacks(sim, 1);
}

TEST(a_corrupt_segment_does_not_replace_the_context)
{
	struct sim *sim = cut_upload("triage,");

	go_on(sim, FIRST_HALF);
	STRAY(.text = "something else altogether", .corrupt = true);
	go_on(sim, SECOND_HALF);
	expect_attacks(sim, 1);
}

TEST(swapped_segments_are_not_said_to_be_scanned)
{
	struct sim *sim = cut_upload("triage,");
	uint64_t before = sim_count(sim, SCAP_REASON_OVERLOAD);

	STRAY(.ahead = sizeof(FIRST_HALF) - 1, .text = SECOND_HALF);
	STRAY(.text = FIRST_HALF);
	sim->flows[0].sent[TO_SERVER] += sizeof(SIM_ATTACK) - 1;
	sim_send(sim, 0, TO_SERVER, 10 * KIB);
	assert_int_equal(sim_count(sim, SCAP_REASON_OVERLOAD), before + 2);
	sim_destroy(sim);
}

TEST(a_hit_far_ahead_does_not_make_the_flow_all_head)
{
	struct sim *sim = cut_upload("triage,");

	STRAY(.ahead = FAR, .text = SIM_ATTACK);
	go_on(sim, SIM_ATTACK);
	sim_send(sim, 0, TO_SERVER, MIB);
	sim_drain(sim);
	assert_true(sim->flows[0].got[TO_SERVER] < 200 * KIB);
	/* The first lies outside the window. */
	expect_attacks(sim, 1);
}

TEST(a_request_whose_segments_are_swapped_is_head)
{
	struct sim *sim = cut_upload("");

	sim_send(sim, 0, TO_CLIENT, 100);
	STRAY(.ahead = sizeof("GET /" SIM_ATTACK) - 1, .text = " HTTP/1.1");
	STRAY(.text = "GET /" SIM_ATTACK);
	expect_attacks(sim, 1);
}

TEST(junk_far_ahead_does_not_end_the_renewal_of_heads)
{
	struct sim *sim = cut_upload("");

	for (int i = 0; i < 3; i++) {
		sim_send(sim, 0, TO_CLIENT, 100);
		STRAY(.ahead = FAR, .text = "x");
		sim_say(sim, 0, TO_SERVER, "GET /" SIM_ATTACK, "");
	}
	expect_attacks(sim, 3);
}

TEST(requests_are_heads_where_only_the_client_is_seen)
{
	struct sim *sim = sim_create("", 8 * MIB);
	char body[SIM_MSS + 1] = { 0 };

	memset(body, '.', SIM_MSS);
	sim_overload(sim);
	sim->flows[0].is_unfollowed = true;
	for (int request = 0; request < 4; request++) {
		go_on(sim, "POST /" SIM_ATTACK);
		for (int i = 0; i < 100; i++)
			go_on(sim, body);
		sim->flows[0].sent[TO_CLIENT] += 100;
	}
	expect_attacks(sim, 4);
}

TEST(a_late_hit_does_not_discard_what_its_flow_has_paged)
{
	struct sim *sim = sim_create("triage,spool-size=16M,spool-delay=2s", 4 * MIB);

	sim_open(sim, 0);
	sim_send(sim, 0, TO_SERVER, 4 * MIB);
	sim_wait(sim, 1900);
	sim_send(sim, 0, TO_SERVER, 100 * KIB);
	sim->flows[0].sent[TO_SERVER] += 100;
	go_on(sim, SIM_ATTACK);
	STRAY(.ahead = -100, .text = SIM_ATTACK);
	sim_send(sim, 0, TO_SERVER, 100 * KIB);
	sim_drain(sim);
	assert_true(sim->flows[0].got[TO_SERVER] >= 4 * MIB);
	expect_attacks(sim, 2);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_acknowledged_segment_is_not_put_into_the_stream),
		cmocka_unit_test(a_segment_that_fills_a_hole_is_scanned_and_rescued),
		cmocka_unit_test(a_false_fin_does_not_end_the_scanning),
		cmocka_unit_test(a_literal_that_runs_into_a_new_head_is_found),
		cmocka_unit_test(a_corrupt_segment_does_not_replace_the_context),
		cmocka_unit_test(swapped_segments_are_not_said_to_be_scanned),
		cmocka_unit_test(a_hit_far_ahead_does_not_make_the_flow_all_head),
		cmocka_unit_test(a_request_whose_segments_are_swapped_is_head),
		cmocka_unit_test(junk_far_ahead_does_not_end_the_renewal_of_heads),
		cmocka_unit_test(requests_are_heads_where_only_the_client_is_seen),
		cmocka_unit_test(a_late_hit_does_not_discard_what_its_flow_has_paged),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
