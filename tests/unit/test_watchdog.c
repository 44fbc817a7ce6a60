/* SPDX-License-Identifier: GPL-2.0-only */
/* Whom a shard makes wait, with costs that the test makes up. */
#include "lib/base/system.h"
#include "tests/unit/simulation.h"
#include "tests/unit/unit.h"

#define US 1000ULL
#define MS (1000 * US)
#define MIB ((size_t)1 << 20)
#define SLOW ((uint32_t)(40 * MS))

static uint64_t flows_deferred(struct sim *sim)
{
	return sim_status(sim).counters.flows_deferred;
}

static void request(struct sim *sim, int flow, uint32_t host, uint32_t cost_ns)
{
	sim->flows[flow].host = host;
	sim->flows[flow].cost_ns = cost_ns;
	sim_open(sim, flow);
	sim_send(sim, flow, TO_SERVER, SIM_MSS);
}

/* Lets what is queued wait for long enough to be a backlog. */
static void fall_behind(struct sim *sim)
{
	sim_wait(sim, 300);
	assert_int_not_equal(sim_status(sim).step, SCAP_STEP_CALM);
}

TEST(a_slow_flow_waits_behind_others_and_is_inspected_in_the_end)
{
	struct sim *sim = sim_create("", 8 * MIB);

	request(sim, 0, 1, SLOW);
	sim_send(sim, 0, TO_SERVER, 20 * SIM_MSS);
	request(sim, 1, 2, 0);
	fall_behind(sim);
	while (sim->flows[1].got[TO_SERVER] < SIM_MSS)
		sim_serve(sim, 1);
	assert_int_equal(sim->flows[0].got[TO_SERVER], SIM_MSS);
	sim_drain(sim);
	assert_int_equal(sim->flows[0].got[TO_SERVER], 21 * SIM_MSS);
	assert_int_equal(flows_deferred(sim), 1);
	sim_destroy(sim);
}

TEST(deferred_flows_get_their_share_and_no_more)
{
	struct sim *sim = sim_create("watchdog-share=10", 8 * MIB);

	request(sim, 0, 1, SLOW);
	sim_send(sim, 0, TO_SERVER, 200 * SIM_MSS);
	fall_behind(sim);
	sim_serve(sim, 4);
	sim->flows[1].host = 2;
	sim_fetch(sim, 1, 20 * SIM_MSS);
	sim->engine_ns = 0;
	for (int ms = 0; ms < 10000; ms += 10) {
		sim_send(sim, 1, TO_SERVER, 2 * SIM_MSS);
		sim_wait(sim, 10);
		sim_serve(sim, 3);
	}
	assert_in_range(sim->engine_ns, 900 * MS, 1100 * MS);
	sim_destroy(sim);
}

TEST(repeats_mark_the_client_whichever_side_sets_the_cost_off)
{
	struct sim *sim = sim_create("watchdog-memory=1min", 8 * MIB);

	for (int flow = 0; flow < 10; flow++) {
		sim->flows[flow].ack_cost_ns = SLOW;
		request(sim, flow, 1, 0);
		sim_send(sim, flow, TO_SERVER, 2 * SIM_MSS);
	}
	request(sim, 10, 2, 0);
	fall_behind(sim);
	while (sim->flows[10].got[TO_SERVER] < SIM_MSS)
		sim_serve(sim, 1);
	assert_int_equal(sim->engine_ns, SCAP_OFFENCES_TO_MARK * (uint64_t)SLOW);
	sim_drain(sim);
	assert_int_equal(sim_status(sim).counters.sources_marked, 1);
	assert_int_equal(flows_deferred(sim), 10);

	request(sim, 11, 1, 0);
	fall_behind(sim);
	sim_drain(sim);
	assert_int_equal(flows_deferred(sim), 11);
	sim_wait(sim, 121000);
	request(sim, 12, 1, 0);
	fall_behind(sim);
	sim_drain(sim);
	assert_int_equal(flows_deferred(sim), 11);
	sim_destroy(sim);
}

static void forge(struct sim *sim, int flow, bool from_server, uint8_t flags, uint32_t seq,
		  uint32_t ack, uint32_t len)
{
	struct frame frame = craft_ethernet((struct craft){ .from_server = from_server,
							    .client_port = (uint16_t)(10000 + flow),
							    .flags = flags,
							    .seq = seq,
							    .ack = ack,
							    .len = len });

	sim->flows[flow].is_unfollowed = true;
	sim->flows[flow].cost_ns = SLOW;
	sim_frame(sim, &frame);
}

TEST(an_address_is_not_marked_without_its_handshake)
{
	struct sim *sim = sim_create("", 8 * MIB);

	for (int flow = 0; flow < 30; flow++) {
		if (flow % 3)
			forge(sim, flow, false, SCAP_TCP_SYN, 100, 0, 0);
		if (flow % 3 == 2)
			forge(sim, flow, true, SCAP_TCP_SYN | SCAP_TCP_ACK, 7000, 101, 0);
		/* Whoever spoofs the address has not seen the server's number. */
		forge(sim, flow, false, SCAP_TCP_ACK, 101, 7002, 1000);
	}
	fall_behind(sim);
	sim_drain(sim);
	assert_int_equal(flows_deferred(sim), 30);
	assert_int_equal(sim_status(sim).counters.sources_marked, 0);
	sim_destroy(sim);
}

/* Returns how many of its own packets the engine spends on before a later, honest request. */
static uint64_t stay_under_low(struct sim *sim, bool new_connections)
{
	int last = 2000;

	for (int flow = 0; flow < 1000; flow++) {
		if (new_connections || flow % 10 == 0)
			request(sim, flow, 1, 950 * US);
		else
			sim_send(sim, flow - flow % 10, TO_SERVER, SIM_MSS);
	}
	request(sim, last, 2, 0);
	sim_wait(sim, 300);
	sim->engine_ns = 0;
	while (sim->flows[last].got[TO_SERVER] < SIM_MSS)
		sim_serve(sim, 1);
	return sim->engine_ns / (950 * US);
}

TEST(under_backlog_a_sender_just_under_low_waits_by_its_cost_for_each_byte)
{
	for (int new_connections = 0; new_connections < 2; new_connections++) {
		struct sim *sim = sim_create("watchdog-low=1ms", 16 * MIB);

		for (int flow = 3000; flow < 3100; flow++) {
			sim->flows[flow].host = 3;
			sim->flows[flow].cost_ns = 20 * US;
			sim_fetch(sim, flow, 50 * SIM_MSS);
			sim_drain(sim);
		}
		assert_in_range(stay_under_low(sim, new_connections), 1, 30);
		sim_drain(sim);
		assert_int_equal(sim->served, sim->sent);
		sim_destroy(sim);
	}
}

TEST(without_a_spool_deferred_flows_are_given_up_before_any_other)
{
	struct sim *sim = sim_create("", 2 * MIB);

	for (int flow = 0; flow < 3000; flow++) {
		request(sim, flow, flow % 10 ? 1 : 2, flow % 10 ? SLOW : 0);
		if (flow % 10 == 0)
			fall_behind(sim);
		while (flow % 10 == 0 && sim->flows[flow].got[TO_SERVER] < SIM_MSS)
			assert_int_equal(sim_serve(sim, 1), 1);
	}
	assert_true(sim_count(sim, SCAP_REASON_MEMORY) > 0);
	assert_true(sim_status(sim).backlog_bytes < 3 * MIB / 2);
	sim_destroy(sim);
}

TEST(a_dry_run_names_slow_flows_and_keeps_the_order)
{
	struct sim *sim = sim_create("dry-run", 8 * MIB);

	for (int flow = 0; flow < 6; flow++)
		request(sim, flow, 1 + flow / 5, flow < 5 ? SLOW : 0);
	sim_drain(sim);
	assert_int_equal(flows_deferred(sim), 5);
	assert_false(sim->reordered);
	sim_destroy(sim);
}

TEST(cheap_bytes_buy_no_immunity)
{
	struct sim *sim = sim_create("", 8 * MIB);

	request(sim, 0, 1, 150 * US);
	sim_send(sim, 0, TO_SERVER, 100 * SIM_MSS);
	sim_drain(sim);
	sim->flows[0].cost_ns = SLOW;
	sim_send(sim, 0, TO_SERVER, 8 * SIM_MSS);
	fall_behind(sim);
	sim_drain(sim);
	assert_int_equal(flows_deferred(sim), 1);
	sim_destroy(sim);
}

TEST(reconnecting_from_one_port_escapes_neither_blame_nor_the_clock)
{
	struct sim *sim = sim_create("engine-timeout=30s", 8 * MIB);

	for (int round = 0; round < 50; round++) {
		request(sim, 0, 1, SLOW);
		sim_send(sim, 0, TO_SERVER, SIM_MSS);
		sim_close(sim, 0);
	}
	request(sim, 1, 2, 0);
	fall_behind(sim);
	while (sim->flows[1].got[TO_SERVER] < SIM_MSS)
		sim_serve(sim, 1);
	assert_int_equal(sim->engine_ns, SLOW);
	assert_true(scap_shard_may_idle(&sim->shard, scap_clock_ns(CLOCK_REALTIME), 0));
	sim_drain(sim);
	assert_int_equal(sim_status(sim).counters.sources_marked, 1);
	assert_true(sim_count(sim, SCAP_REASON_UNREASSEMBLED) > 0);
	sim_destroy(sim);
}

TEST(a_busy_client_is_not_marked_for_a_few_mishaps)
{
	struct sim *sim = sim_create("", 8 * MIB);

	for (int flow = 0; flow < 4000; flow++) {
		request(sim, flow, 1, flow % 1000 ? 100 * US : SLOW);
		sim_send(sim, flow, TO_CLIENT, flow % 1000 ? 4 * SIM_MSS : 0);
		sim_close(sim, flow);
		fall_behind(sim);
		sim_drain(sim);
	}
	assert_int_equal(flows_deferred(sim), 4);
	assert_int_equal(sim_status(sim).counters.sources_marked, 0);
	sim_destroy(sim);
}

TEST(a_crowd_that_the_timer_seldom_catches_waits_even_in_a_new_sensor)
{
	const uint32_t cost_ns = 6 * MS; /* low is still 5 ms */
	const int sources = 100, flows = 20 * sources;
	struct sim *sim = sim_create("", 16 * MIB);

	for (int flow = 0; flow < flows; flow++) {
		request(sim, flow, 1 + (uint32_t)(flow % sources), cost_ns);
		sim_send(sim, flow, TO_SERVER, 1);
		sim_close(sim, flow);
	}
	request(sim, flows, 0, 0);
	sim_wait(sim, 300);
	while (sim->flows[flows].got[TO_SERVER] < SIM_MSS)
		sim_serve(sim, 1);
	assert_in_range(sim->engine_ns, 0, 6ULL * sources * cost_ns);
	sim_drain(sim);
	sim_destroy(sim);
}

TEST(a_crowd_of_offenders_gets_one_slow_packet_each)
{
	const int sources = 100, flows = 10 * sources;
	struct sim *sim = sim_create("", 16 * MIB);

	for (int flow = 0; flow < flows; flow++)
		request(sim, flow, 1 + (uint32_t)(flow % sources), SLOW);
	request(sim, flows, 0, 0);
	sim_wait(sim, 300);
	while (sim->flows[flows].got[TO_SERVER] < SIM_MSS)
		sim_serve(sim, 1);
	assert_in_range(sim->engine_ns, (uint64_t)sources * SLOW, 3ULL * sources * SLOW / 2);
	sim_drain(sim);
	assert_int_equal(sim->engine_ns, (uint64_t)flows * SLOW);
	sim_destroy(sim);
}

/* Serves one packet, during which the machine stands still. */
static void pause_in_next_packet(struct sim *sim, uint32_t pause_ns, bool seen_by_ticks)
{
	struct scap_feed_packet *view;
	struct scap_held_packet *packet;

	assert_int_equal(scap_serve_take(&sim->shard, &view, 1, 0), 1);
	packet = (struct scap_held_packet *)view;
	packet->cost_ns = pause_ns;
	packet->may_be_pause = !seen_by_ticks;
	for (int flow = 0; flow < SIM_FLOWS; flow++)
		sim->flows[flow].is_unfollowed = true;
	sim_release(sim, view, true);
	sim->served++;
}

static const uint32_t pauses[] = { 6 * MS, 20 * MS, SLOW, 2000 * MS };

static void assert_nobody_waited(struct sim *sim)
{
	assert_false(sim->reordered);
	assert_int_equal(sim_status(sim).counters.deferred + flows_deferred(sim), 0);
	assert_int_equal(sim_status(sim).counters.sources_marked, 0);
}

TEST(without_a_backlog_slow_packets_change_nothing)
{
	struct sim *sim = sim_create("", 8 * MIB);

	for (int flow = 0; flow < 60; flow++) {
		request(sim, flow, 1 + flow % 2, flow % 2 ? 0 : SLOW);
		sim_send(sim, flow / 2, TO_SERVER, 4 * SIM_MSS);
	}
	sim_drain(sim);
	assert_nobody_waited(sim);
	sim_destroy(sim);
}

TEST(a_marked_client_keeps_its_place_once_the_backlog_is_gone)
{
	struct sim *sim = sim_create("", 8 * MIB);
	uint64_t deferred;

	for (int flow = 0; flow < 5; flow++)
		request(sim, flow, 1, SLOW);
	fall_behind(sim);
	sim_drain(sim);
	assert_int_equal(sim_status(sim).counters.sources_marked, 1);
	deferred = sim_status(sim).counters.deferred;
	sim->reordered = false;
	sim_send(sim, 0, TO_SERVER, 4 * SIM_MSS);
	request(sim, 5, 1, SLOW);
	request(sim, 6, 2, 0);
	sim_drain(sim);
	assert_false(sim->reordered);
	assert_int_equal(sim_status(sim).counters.deferred, deferred);
	sim_destroy(sim);
}

/* A highly compressed download, or a run of pauses on one flow, beside the client's others. */
TEST(one_connection_marks_nobody_whatever_it_costs)
{
	static const uint32_t costs[] = { 900 * US, 3 * MS, 6 * MS, SLOW, 2000 * MS };

	for (size_t i = 0; i < 2 * SCAP_COUNT_OF(costs); i++) {
		struct sim *sim = sim_create(i % 2 ? "watchdog-low=1ms" : "", 8 * MIB);

		request(sim, 0, 1, 20 * US);
		request(sim, 1, 1, costs[i / 2]);
		sim_send(sim, 1, TO_CLIENT, 200 * SIM_MSS);
		request(sim, 2, 1, 20 * US);
		fall_behind(sim);
		sim_drain(sim);
		request(sim, 3, 1, 20 * US);
		fall_behind(sim);
		sim_drain(sim);
		assert_int_equal(sim_status(sim).counters.sources_marked, 0);
		assert_in_range(flows_deferred(sim), costs[i / 2] >= SLOW, 1);
		sim_destroy(sim);
	}
}

TEST(a_crowd_with_one_slow_connection_each_is_not_marked)
{
	struct sim *sim = sim_create("", 8 * MIB);

	for (int flow = 0; flow < 100; flow++) {
		request(sim, flow, 1 + (uint32_t)flow, SLOW);
		sim_send(sim, flow, TO_CLIENT, 5 * SIM_MSS);
	}
	fall_behind(sim);
	sim_drain(sim);
	assert_int_equal(sim_status(sim).counters.sources_marked, 0);
	sim_destroy(sim);
}

/* The client has been busy while it was calm, and each pause falls on another of its flows. */
TEST(pauses_in_a_row_do_not_mark_a_busy_client)
{
	for (size_t i = 0; i < 2 * SCAP_COUNT_OF(pauses); i++) {
		struct sim *sim = sim_create("", 8 * MIB);
		const int flows = i % 2 ? 100 : 12;

		for (int flow = 0; flow < flows; flow++) {
			request(sim, flow, 1, 20 * US);
			sim_send(sim, flow, TO_CLIENT, i % 2 ? 0 : 100 * SIM_MSS);
			sim_drain(sim);
		}
		for (int flow = 0; flow < 3 * flows; flow++)
			sim_send(sim, flow % flows, TO_SERVER, 100);
		fall_behind(sim);
		for (int pause = 0; pause < 12; pause++)
			pause_in_next_packet(sim, pauses[i / 2], true);
		sim_drain(sim);
		assert_int_equal(sim_status(sim).counters.sources_marked, 0);
		sim_destroy(sim);
	}
}

TEST(a_long_pause_does_not_outweigh_a_clients_other_work)
{
	struct sim *sim = sim_create("", 8 * MIB);

	for (int flow = 0; flow < 4000; flow++) {
		request(sim, flow, 1, flow % 100 == 99 ? 2000 * MS : 400 * US);
		sim_send(sim, flow, TO_CLIENT, flow % 100 == 99 ? 0 : 4 * SIM_MSS);
		sim_close(sim, flow);
		fall_behind(sim);
		sim_drain(sim);
	}
	assert_int_equal(sim_status(sim).counters.sources_marked, 0);
	sim_destroy(sim);
}

TEST(a_pause_that_the_ticks_give_away_defers_not_even_its_flow)
{
	struct sim *sim = sim_create("", 8 * MIB);

	request(sim, 0, 1, 20 * US);
	sim_send(sim, 0, TO_CLIENT, 1400 * SIM_MSS);
	fall_behind(sim);
	for (size_t i = 0; i < SCAP_COUNT_OF(pauses); i++) {
		sim_serve(sim, 400);
		pause_in_next_packet(sim, pauses[i], false);
	}
	sim_drain(sim);
	assert_nobody_waited(sim);
	sim_destroy(sim);
}

TEST(slow_packets_that_pass_for_pauses_are_caught_when_they_repeat)
{
	struct sim *sim = sim_create("", 8 * MIB);

	request(sim, 0, 1, 0);
	sim_send(sim, 0, TO_SERVER, 8 * SIM_MSS);
	fall_behind(sim);
	for (uint64_t packet = 0; packet < 2; packet++) {
		pause_in_next_packet(sim, SLOW, false);
		assert_int_equal(flows_deferred(sim), packet);
	}
	sim_drain(sim);
	sim_destroy(sim);
}

TEST(a_harmless_past_buys_a_client_only_so_many_slow_packets)
{
	struct sim *sim = sim_create("", 16 * MIB);

	for (int flow = 0; flow < 1000; flow++) {
		request(sim, flow, 1, 10 * US);
		sim_drain(sim);
	}
	for (int flow = 1000; flow < 2000; flow++)
		request(sim, flow, 1, flow % 10 ? 0 : SLOW);
	request(sim, 2000, 2, 0);
	fall_behind(sim);
	sim->engine_ns = 0;
	while (sim->flows[2000].got[TO_SERVER] < SIM_MSS)
		sim_serve(sim, 1);
	assert_int_equal(sim->engine_ns, (16 + SCAP_OFFENCES_TO_MARK) * (uint64_t)SLOW);
	assert_int_equal(sim_status(sim).counters.sources_marked, 1);
	sim_drain(sim);
	sim_destroy(sim);
}

/* A download is nearly free behind its head, and a request costs as much as a head does. */
static void download_when_calm(struct sim *sim, uint32_t head_cost_ns)
{
	for (int flow = 3000; flow < 3100; flow++) {
		request(sim, flow, 3, head_cost_ns);
		sim_send(sim, flow, TO_CLIENT, 12 * SIM_MSS);
		sim_drain(sim);
		sim->flows[flow].cost_ns = 1 * US;
		sim_send(sim, flow, TO_CLIENT, 200 * SIM_MSS);
		sim_drain(sim);
	}
}

/* The client opens a connection for each request. Returns whether that has marked it. */
static bool requests_mark(struct sim *sim, uint32_t cost_ns)
{
	for (int flow = 0; flow < 500; flow++)
		request(sim, flow, 1, cost_ns);
	fall_behind(sim);
	sim_drain(sim);
	return sim_status(sim).counters.sources_marked;
}

TEST(cheap_downloads_do_not_make_ordinary_requests_dear)
{
	static const uint32_t head_costs[] = { 1 * US, 60 * US },
			      request_costs[] = { 200 * US, 500 * US };

	for (size_t i = 0; i < SCAP_COUNT_OF(head_costs); i++) {
		struct sim *sim = sim_create("", 16 * MIB);

		download_when_calm(sim, head_costs[i]);
		assert_false(requests_mark(sim, request_costs[i]));
		assert_nobody_waited(sim);
		sim_destroy(sim);
	}
}

/* Each is too short for the ticks to bear out, and is the only slow one of its connection. */
TEST(slow_packets_that_pass_for_pauses_are_caught_across_connections)
{
	for (int flows = 8; flows <= 64; flows *= 8) {
		struct sim *sim = sim_create("", 16 * MIB);

		download_when_calm(sim, 150 * US);
		assert_int_equal(sim->shard.watchdog.timer.low_ns, MS);
		for (int flow = 0; flow < flows; flow++)
			request(sim, flow, 1, 0);
		fall_behind(sim);
		for (int flow = 0; flow < flows; flow++) {
			sim_serve(sim, 3);
			pause_in_next_packet(sim, 3500 * US, false);
		}
		sim_drain(sim);
		assert_int_equal(sim_status(sim).counters.sources_marked, flows > 8);
		sim_destroy(sim);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_slow_flow_waits_behind_others_and_is_inspected_in_the_end),
		cmocka_unit_test(deferred_flows_get_their_share_and_no_more),
		cmocka_unit_test(repeats_mark_the_client_whichever_side_sets_the_cost_off),
		cmocka_unit_test(an_address_is_not_marked_without_its_handshake),
		cmocka_unit_test(
			under_backlog_a_sender_just_under_low_waits_by_its_cost_for_each_byte),
		cmocka_unit_test(without_a_spool_deferred_flows_are_given_up_before_any_other),
		cmocka_unit_test(a_dry_run_names_slow_flows_and_keeps_the_order),
		cmocka_unit_test(cheap_bytes_buy_no_immunity),
		cmocka_unit_test(reconnecting_from_one_port_escapes_neither_blame_nor_the_clock),
		cmocka_unit_test(a_busy_client_is_not_marked_for_a_few_mishaps),
		cmocka_unit_test(a_crowd_that_the_timer_seldom_catches_waits_even_in_a_new_sensor),
		cmocka_unit_test(a_crowd_of_offenders_gets_one_slow_packet_each),
		cmocka_unit_test(without_a_backlog_slow_packets_change_nothing),
		cmocka_unit_test(a_marked_client_keeps_its_place_once_the_backlog_is_gone),
		cmocka_unit_test(one_connection_marks_nobody_whatever_it_costs),
		cmocka_unit_test(a_crowd_with_one_slow_connection_each_is_not_marked),
		cmocka_unit_test(pauses_in_a_row_do_not_mark_a_busy_client),
		cmocka_unit_test(a_long_pause_does_not_outweigh_a_clients_other_work),
		cmocka_unit_test(a_pause_that_the_ticks_give_away_defers_not_even_its_flow),
		cmocka_unit_test(slow_packets_that_pass_for_pauses_are_caught_when_they_repeat),
		cmocka_unit_test(a_harmless_past_buys_a_client_only_so_many_slow_packets),
		cmocka_unit_test(cheap_downloads_do_not_make_ordinary_requests_dear),
		cmocka_unit_test(slow_packets_that_pass_for_pauses_are_caught_across_connections),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
