/* SPDX-License-Identifier: GPL-2.0-only */
/* What counts as head: new requests, listed flows, alerts, and each flow's own cutoff. */
#include <string.h>

#include "tests/unit/simulation.h"
#include "tests/unit/unit.h"

#define KIB 1024U
#define MIB (1024 * KIB)
#define HEAD (16 * KIB)

/* One segment from behind a cut is delivered, to show the gap. */
#define WITNESS SIM_MSS

static void converse(struct sim *sim, int flow, int requests, uint32_t response)
{
	while (requests--) {
		sim_send(sim, flow, TO_SERVER, 400);
		sim_send(sim, flow, TO_CLIENT, response);
		sim_serve_heads(sim);
	}
}

TEST(each_new_request_and_its_response_begin_a_head)
{
	struct sim *sim = sim_create("cutoff-jitter=0", 8 * MIB);

	sim_overload(sim);
	sim_open(sim, 0);
	converse(sim, 0, 3, MIB);
	sim_say(sim, 0, TO_SERVER, "", SIM_ATTACK);
	sim_say(sim, 0, TO_CLIENT, SIM_ATTACK, "");
	sim_close(sim, 0);
	sim_drain(sim);
	assert_int_equal(sim->flows[0].attacks, 2);
	assert_in_range(sim->flows[0].got[TO_CLIENT], 3 * HEAD, 8 * HEAD);
	assert_int_equal(sim->flows[0].fins, 2);
	assert_int_equal(sim_status(sim).counters.resumptions, 3);
	sim_destroy(sim);
}

TEST(a_chatty_bulk_flow_is_not_all_head_but_its_requests_are)
{
	struct sim *sim = sim_create("", 8 * MIB);
	const struct sim_flow *flow = &sim->flows[0];

	sim_overload(sim);
	sim_open(sim, 0);
	converse(sim, 0, 1000, 8000);
	sim_drain(sim);
	assert_int_equal(flow->got[TO_SERVER], flow->sent[TO_SERVER]);
	/* Of a response that is no head, the segment that acknowledges its request passes too. */
	assert_in_range(flow->got[TO_CLIENT], 16 * HEAD,
			flow->sent[TO_CLIENT] / 16 + 1000 * (SIM_MSS + WITNESS));
	sim_destroy(sim);
}

TEST(a_request_after_a_gap_comes_on_its_own_connection)
{
	struct sim *sim = sim_create("", 8 * MIB);
	const struct sim_flow *flow = &sim->flows[0];

	sim_overload(sim);
	sim_open(sim, 0);
	sim_send(sim, 0, TO_SERVER, MIB);
	sim_send(sim, 0, TO_CLIENT, 100);
	sim_say(sim, 0, TO_SERVER, "GET /" SIM_ATTACK, "");
	sim_send(sim, 0, TO_CLIENT, 100);
	sim_say(sim, 0, TO_SERVER, "GET /" SIM_ATTACK, "");
	sim_drain(sim);
	assert_int_equal(flow->resets, 0);
	assert_int_equal(flow->syns, 2);
	assert_true(flow->gaps[TO_SERVER] > 0);
	assert_int_equal(flow->attacks, 2);
	sim_destroy(sim);
}

TEST(a_cut_flow_is_resumed_after_a_second_of_calm)
{
	struct sim *sim = sim_create("", 2 * MIB);
	uint32_t got;

	sim_fetch(sim, 0, 4 * MIB);
	sim_drain(sim);
	got = sim->flows[0].got[TO_CLIENT];
	sim_wait(sim, 1);
	sim_wait(sim, 1000);
	sim_send(sim, 0, TO_CLIENT, 100 * KIB);
	sim_close(sim, 0);
	sim_drain(sim);
	assert_int_equal(sim->flows[0].got[TO_CLIENT], got + 100 * KIB);
	assert_int_equal(sim->flows[0].fins, 2);
	sim_destroy(sim);
}

TEST(a_fixed_cutoff_is_never_resumed)
{
	struct sim *sim = sim_create("triage,cutoff=4K", 2 * MIB);

	sim->alert_flow = 0;
	sim_fetch(sim, 0, 100 * KIB);
	sim_drain(sim);
	sim_wait(sim, 2000);
	sim_send(sim, 0, TO_SERVER, 100);
	sim_send(sim, 0, TO_CLIENT, 10 * KIB);
	sim_say(sim, 0, TO_CLIENT, SIM_ATTACK, "");
	sim_calm_down(sim);
	/* The second reply's first segment passes for its ACK. */
	assert_int_equal(sim->flows[0].got[TO_CLIENT], 4 * SIM_MSS + 2 * WITNESS);
	assert_int_equal(sim->flows[0].attacks, 0);
	assert_int_equal(sim_count(sim, SCAP_REASON_SCANNED), 0);
	sim_destroy(sim);
}

TEST(cutoffs_vary_by_flow_within_their_jitter)
{
	struct sim *sim = sim_create("", 64 * MIB);
	uint32_t least = UINT32_MAX, most = 0;

	for (int flow = 0; flow < 60; flow++)
		sim_fetch(sim, flow, 64 * KIB);
	sim_wait(sim, 300);
	sim_serve_heads(sim);
	for (int flow = 0; flow < 60; flow++) {
		least = SCAP_MIN(least, sim->flows[flow].got[TO_CLIENT]);
		most = SCAP_MAX(most, sim->flows[flow].got[TO_CLIENT]);
	}
	assert_in_range(least, HEAD, HEAD + 2 * SIM_MSS);
	assert_in_range(most, HEAD * 3 / 2 - 2 * SIM_MSS, HEAD * 3 / 2 + SIM_MSS);
	sim_destroy(sim);
}

TEST(a_listed_flow_is_never_cut)
{
	struct sim *sim = sim_create("cutoff=1K,never-cut=\"20-22, 198.18.7.0/24\"", 8 * MIB);

	sim->flows[0].server_port = 21;
	sim->flows[1].host = 7;
	sim->flows[3].host = 6;
	for (int flow = 0; flow < 4; flow++)
		sim_fetch(sim, flow, 100 * KIB);
	sim_drain(sim);
	for (int flow = 0; flow < 4; flow++)
		assert_int_equal(sim->flows[flow].got[TO_CLIENT],
				 flow < 2 ? 100 * KIB : SIM_MSS + WITNESS);
	sim_destroy(sim);

	sim = sim_create("never-cut=22", 8 * MIB);
	sim_overload(sim);
	sim->flows[0].server_port = 22;
	sim_fetch(sim, 0, 3 * MIB);
	sim_drain(sim);
	assert_int_equal(sim->flows[0].got[TO_CLIENT], 3 * MIB);
	sim_destroy(sim);
}

TEST(a_client_cannot_list_itself_by_its_port)
{
	struct sim *sim = sim_create("cutoff=1K,never-cut=10000", 8 * MIB);

	sim_fetch(sim, 0, 100 * KIB);
	sim_drain(sim);
	assert_int_equal(sim->flows[0].got[TO_CLIENT], SIM_MSS + WITNESS);
	sim_destroy(sim);
}

TEST(ports_give_levels_and_the_highest_match_wins)
{
	struct sim *sim = sim_create(
		"priority=\"2:22,8000-8080\",priority=-1:25,priority=0:port 25,priority=-2:26",
		8 * MIB);
	static const uint16_t ports[] = { 26, 25, 80, 8080 };
	static const int order[] = { 3, 1, 2, 0 };

	sim->flows[SIM_BULK].server_port = 26;
	sim_fetch(sim, SIM_BULK, 2 * MIB);
	for (int flow = 0; flow < 4; flow++) {
		sim->flows[flow].server_port = ports[flow];
		sim_open(sim, flow);
	}
	for (int turn = 0; turn < 4; turn++) {
		while (!sim->flows[order[turn]].syns)
			sim_serve(sim, 1);
		assert_true(turn == 3 || !sim->flows[order[turn + 1]].syns);
	}
	sim_destroy(sim);
}

TEST(an_alert_makes_more_of_its_flow_head)
{
	struct sim *sim = sim_create("promote=200K", 8 * MIB);

	sim_overload(sim);
	sim->alert_flow = 0;
	for (int flow = 0; flow < 2; flow++) {
		sim_open(sim, flow);
		converse(sim, flow, 1, 100 * KIB);
		sim_send(sim, flow, TO_CLIENT, MIB);
	}
	sim_drain(sim);
	assert_in_range(sim->flows[0].got[TO_CLIENT], 200 * KIB, 250 * KIB);
	assert_in_range(sim->flows[1].got[TO_CLIENT], HEAD, 4 * HEAD);
	assert_int_equal(sim_status(sim).counters.promotions, 1);
	sim_destroy(sim);
}

TEST(the_host_can_set_a_limit_in_packets)
{
	struct sim *sim = sim_create("", 8 * MIB);
	struct scap_endpoints listed = { 0 };
	struct scap_error error;

	assert_true(scap_endpoints_add(&listed, "22", "the test", &error));
	scap_shard_set_limits(&sim->shard, 10, &listed);
	sim->flows[1].server_port = 22;
	for (int flow = 0; flow < 2; flow++) {
		sim_fetch(sim, flow, 100 * KIB);
		sim_close(sim, flow);
	}
	sim_drain(sim);
	assert_int_equal(sim->flows[0].got[TO_CLIENT], 4 * SIM_MSS + WITNESS);
	assert_int_equal(sim->flows[0].fins, 2);
	assert_int_equal(sim->flows[1].got[TO_CLIENT], 100 * KIB);
	assert_int_equal(scap_counters_total(&sim->shard.store.counters, SCAP_SHED), 0);
	sim_destroy(sim);
}

TEST(a_bad_network_or_port_is_named)
{
	static const char *const bad[] = {
		"0",	    "65536",	      "9-8", "1-",	   "198.18.0.0/33",
		"198.18.0", "2001:db8::/129", "ssh", "198.18.0.1/"
	};
	struct scap_endpoints list = { 0 };
	struct scap_error error;

	for (size_t i = 0; i < SCAP_COUNT_OF(bad); i++) {
		assert_false(scap_endpoints_add(&list, bad[i], "never-cut", &error));
		assert_non_null(strstr(error.text, bad[i]));
	}
	assert_true(scap_endpoints_add(&list, "2001:db8:8000::/33", "never-cut", &error));
	assert_true(scap_endpoints_match(&list, 6, (uint8_t[16]){ 0x20, 1, 0xd, 0xb8, 0xc0 }, 1));
	assert_false(scap_endpoints_match(&list, 6, (uint8_t[16]){ 0x20, 1, 0xd, 0xb8, 0x40 }, 1));
	assert_false(scap_endpoints_match(&list, 4, (uint8_t[16]){ 0x20, 1, 0xd, 0xb8, 0xc0 }, 1));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_new_request_and_its_response_begin_a_head),
		cmocka_unit_test(a_chatty_bulk_flow_is_not_all_head_but_its_requests_are),
		cmocka_unit_test(a_request_after_a_gap_comes_on_its_own_connection),
		cmocka_unit_test(a_cut_flow_is_resumed_after_a_second_of_calm),
		cmocka_unit_test(a_fixed_cutoff_is_never_resumed),
		cmocka_unit_test(cutoffs_vary_by_flow_within_their_jitter),
		cmocka_unit_test(a_listed_flow_is_never_cut),
		cmocka_unit_test(a_client_cannot_list_itself_by_its_port),
		cmocka_unit_test(ports_give_levels_and_the_highest_match_wins),
		cmocka_unit_test(an_alert_makes_more_of_its_flow_head),
		cmocka_unit_test(the_host_can_set_a_limit_in_packets),
		cmocka_unit_test(a_bad_network_or_port_is_named),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
