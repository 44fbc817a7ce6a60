/* SPDX-License-Identifier: GPL-2.0-only */
/* Whatever load has done to a flow ends with the load. */
#include "tests/unit/simulation.h"
#include "tests/unit/unit.h"

#define KIB 1024U
#define MIB (1024 * KIB)

#define FIRST_OF_CROWD 200

static uint64_t shed(struct sim *sim)
{
	struct scap_status status = sim_status(sim);

	return scap_counters_total(&status.counters, SCAP_SHED);
}

/* Sends short flows to an engine that stands still, until some are shed. Returns the next. */
static int crowd(struct sim *sim, int flow)
{
	for (uint64_t before = shed(sim); shed(sim) < before + 200; flow++) {
		assert_true(flow < SIM_FLOWS);
		sim_fetch(sim, flow, 14000);
	}
	return flow;
}

static void calm_down(struct sim *sim)
{
	for (int tick = 0; tick < 12; tick++) {
		sim_drain(sim);
		sim_wait(sim, 250);
	}
}

/* The strict engine checks that it has a session for these bytes, and that they follow on. */
static void assert_is_inspected(struct sim *sim, int index, int first_direction)
{
	const struct sim_flow *flow = &sim->flows[index];
	uint64_t got = flow->got_in_all, shed_before = shed(sim);

	for (int turn = 0; turn < 4; turn++) {
		sim_send(sim, index, (first_direction + turn) % 2, 3000);
		sim_drain(sim);
	}
	sim_wait(sim, 60);
	sim_drain(sim);
	assert_int_equal(shed(sim), shed_before);
	assert_in_range(flow->got_in_all - got, 12000, 12000 + SCAP_TRIAGE_SEAM);
}

TEST(a_flow_that_was_refused_is_readmitted_and_keeps_its_numbers)
{
	static const char *const options[] = { "", "kernel-filter=yes", "spool-size=2M" };

	for (size_t i = 0; i < SCAP_COUNT_OF(options); i++) {
		struct sim *sim = sim_create(options[i], 2 * MIB);

		crowd(sim, FIRST_OF_CROWD);
		sim->flows[0].udp = true;
		sim_send(sim, 0, TO_SERVER, 9000);
		for (int flow = 1; flow < 3; flow++)
			sim_fetch(sim, flow, 100 * KIB);
		calm_down(sim);
		for (int flow = 0; flow < 3; flow++) {
			assert_int_equal(sim->flows[flow].got_in_all, 0);
			assert_is_inspected(sim, flow, flow % 2);
		}
		assert_int_equal(sim->kernel_dropped > 0, i == 1);
		assert_int_equal(sim_status(sim).counters.reintroduced, 2);
		assert_int_equal(sim_count(sim, SCAP_REASON_RENUMBERED), 0);
		sim_destroy(sim);
	}
}

TEST(so_is_one_whose_head_has_expired)
{
	struct sim *sim = sim_create("max-delay=1s", 8 * MIB);

	/* The engine has got none, one, two or all of the handshake, or some payload too. */
	for (int flow = 0; flow < 6; flow++) {
		sim_fetch(sim, flow, 5000);
		sim_serve(sim, flow);
		sim_wait(sim, 250);
		sim_wait(sim, 1000);
		assert_int_equal(sim_status(sim).counters.queued, 0);
		calm_down(sim);
		assert_is_inspected(sim, flow, flow % 2);
		assert_int_equal(sim->flows[flow].resets, flow < 2);
	}
	sim_destroy(sim);
}

TEST(the_engine_sees_a_refused_connection_close_if_it_knows_of_it)
{
	static const char *const options[] = { "", "kernel-filter=yes", "spool-size=2M" };

	for (size_t i = 0; i < SCAP_COUNT_OF(options); i++) {
		struct sim *sim = sim_create(options[i], 2 * MIB);

		sim->options.head = MIB;
		for (int flow = 0; flow < 3; flow++)
			sim_fetch(sim, flow, 100);
		sim_drain(sim);
		crowd(sim, FIRST_OF_CROWD);
		sim_open(sim, 3);
		for (int flow = 0; flow < 4; flow++)
			sim_send(sim, flow, TO_CLIENT, 300 * KIB);
		sim_close(sim, 0);
		sim_reset(sim, 1);
		/* Its receiver would ignore this one, and the engine does not know the last flow.
		 */
		sim_stray(sim, (struct sim_stray){ 2, TO_SERVER, 100000, "", SCAP_TCP_RST, false });
		sim_close(sim, 3);
		sim_drain(sim);
		assert_true(sim->flows[0].got_in_all < 300 * KIB);
		assert_int_equal(sim->flows[0].fins, 2);
		assert_int_equal(sim->flows[0].last_number, sim->sent - 5);
		assert_int_equal(sim->flows[1].resets, 1);
		assert_int_equal(sim->flows[2].resets, 0);
		assert_int_equal(sim->flows[3].last_number, 0);
		sim_destroy(sim);
	}
}

TEST(a_reset_that_its_receiver_would_ignore_is_not_renumbered_into_a_valid_one)
{
	struct sim *sim = sim_create("", 2 * MIB);

	sim->options.head = MIB;
	sim_fetch(sim, 0, 100);
	sim_drain(sim);
	crowd(sim, FIRST_OF_CROWD);
	sim_send(sim, 0, TO_CLIENT, 300 * KIB);
	calm_down(sim);
	sim_stray(sim, (struct sim_stray){ 0, TO_SERVER, 100000, "", SCAP_TCP_RST, false });
	sim_drain(sim);
	assert_int_equal(sim->flows[0].valid_resets, 0);
	assert_is_inspected(sim, 0, TO_SERVER);
	sim_destroy(sim);
}

TEST(a_backlog_without_pressure_keeps_no_flow_out)
{
	struct sim *sim = sim_create("", 2 * MIB);

	crowd(sim, FIRST_OF_CROWD);
	sim_fetch(sim, 0, 3000);
	while (sim_status(sim).backlog_bytes > MIB / 2)
		sim_serve(sim, 1);
	for (int tick = 0; tick < 6; tick++)
		sim_wait(sim, 250);
	assert_int_equal(sim_status(sim).step, SCAP_STEP_REORDER);
	assert_is_inspected(sim, 0, TO_SERVER);
	sim_destroy(sim);
}

TEST(a_repeated_syn_needs_no_introduction_and_a_lone_one_earns_none)
{
	struct sim *sim = sim_create("", 2 * MIB);
	struct frame syns[2];

	crowd(sim, FIRST_OF_CROWD);
	for (uint16_t flow = 0; flow < 2; flow++) {
		syns[flow] = craft_ethernet((struct craft){
			.client_port = 10000 + flow, .seq = 0xffff8000U, .flags = SCAP_TCP_SYN });
		sim_frame(sim, &syns[flow]);
	}
	calm_down(sim);
	assert_int_equal(sim->flows[0].syns, 0);
	sim_open(sim, 0);
	assert_is_inspected(sim, 0, TO_SERVER);
	sim->flows[1].tolerate_gaps = true;
	sim->flows[1].isn[TO_SERVER] = 0xffff8000U;
	sim_send(sim, 1, TO_SERVER, 100);
	sim_drain(sim);
	assert_int_equal(sim->flows[1].got_in_all, 100);
	assert_int_equal(sim_status(sim).counters.reintroduced, 0);
	sim_destroy(sim);
}

TEST(a_flow_that_was_cut_for_longer_than_the_engine_remembers_is_introduced)
{
	struct sim *sim = sim_create("renewed-heads=0", 2 * MIB);

	sim_fetch(sim, 0, 4 * MIB);
	for (int second = 0; second < 70; second++) {
		sim_drain(sim);
		sim_fetch(sim, 1 + second, MIB);
		sim_wait(sim, 1000);
		sim_send(sim, 0, TO_CLIENT, 3000);
	}
	calm_down(sim);
	assert_is_inspected(sim, 0, TO_CLIENT);
	assert_int_equal(sim->flows[0].resets, 1);
	/* A pause of its own is no reason. */
	sim_wait(sim, 70000);
	assert_is_inspected(sim, 0, TO_CLIENT);
	assert_int_equal(sim->flows[0].resets, 1);
	sim_destroy(sim);
}

TEST(a_bypass_and_a_fixed_cutoff_outlast_the_load)
{
	struct sim *sim = sim_create("cutoff=20K", 2 * MIB);

	sim->bypass_flow = 0;
	sim_fetch(sim, 0, 3000);
	sim_drain(sim);
	crowd(sim, FIRST_OF_CROWD);
	sim_fetch(sim, 1, 30 * KIB);
	calm_down(sim);
	for (int flow = 0; flow < 2; flow++) {
		sim_send(sim, flow, TO_CLIENT, 3000);
		sim_send(sim, flow, TO_SERVER, 300);
	}
	sim_drain(sim);
	assert_int_equal(sim->flows[0].got_in_all, 200);
	assert_int_equal(sim->flows[1].got_in_all, 300);
	sim_destroy(sim);
}

static struct sim *refuse_a_tunnelled_flow(void)
{
	struct sim *sim = sim_create("", 2 * MIB);

	crowd(sim, FIRST_OF_CROWD);
	sim->flows[0] = (struct sim_flow){ .wrapping = { SIM_KNOWN_TUNNEL, SIM_KNOWN_TUNNEL } };
	sim_fetch(sim, 0, 3000);
	calm_down(sim);
	assert_int_equal(sim->flows[0].syns, 0);
	return sim;
}

TEST(a_tunnelled_flow_is_introduced_too)
{
	struct sim *sim = refuse_a_tunnelled_flow();

	assert_is_inspected(sim, 0, TO_SERVER);
	assert_int_equal(sim_status(sim).counters.reintroduced, 1);
	sim_destroy(sim);
}

TEST(a_tunnelled_flow_that_has_a_session_is_never_reset)
{
	struct sim *sim = sim_create("", 2 * MIB);

	sim->flows[0] = (struct sim_flow){ .wrapping = { SIM_KNOWN_TUNNEL, SIM_KNOWN_TUNNEL } };
	sim_fetch(sim, 0, 3 * MIB);
	calm_down(sim);
	assert_true(shed(sim) > 0);
	sim_say(sim, 0, TO_SERVER, "GET / HTTP/1.1\r\n", "");
	calm_down(sim);
	assert_int_equal(sim->flows[0].got[TO_SERVER], sim->flows[0].sent[TO_SERVER]);
	assert_int_equal(sim->flows[0].resets, 0);
	sim_destroy(sim);
}

TEST(payload_too_short_for_an_introduction_is_delivered_and_listed_even_in_a_backlog)
{
	struct sim *sim = refuse_a_tunnelled_flow();
	const struct scap_feed_flow *flow =
		(const void *)scap_flow_table_at(&sim->lane.flows, sim->lane.flows.ever_used);
	uint64_t shed_before = shed(sim);

	sim->flows[0].tolerate_gaps = true;
	for (int side = 0; side < 2; side++)
		sim_send(sim, 0, side, 5);
	sim_wait(sim, 250);
	assert_int_equal(sim_status(sim).step, SCAP_STEP_REORDER);
	calm_down(sim);
	assert_int_equal(shed(sim), shed_before);
	assert_int_equal(sim->flows[0].got_in_all, 10);
	assert_int_equal(sim->flows[0].syns, 0);
	sim_send(sim, 0, TO_SERVER, 7);
	calm_down(sim);
	assert_int_equal(sim_status(sim).counters.reintroduced, 1);
	for (int side = 0; side < 2; side++)
		assert_int_equal(
			flow->skips->by[side][SCAP_REASON_EXPIRED - SCAP_FIRST_FLOW_REASON].bytes,
			5);
	sim_destroy(sim);
}

static void overload_at_random(struct sim *sim, uint64_t *seed, int flows)
{
	uint32_t pace = random_below(seed, 4), longest = random_below(seed, 2) ? 12000 : 40000;
	int begun = 0;

	for (int step = 0; step < 2500; step++) {
		int flow = (int)random_below(seed, (uint32_t)SCAP_MIN(begun + 1, flows));

		if (begun < flows && !random_below(seed, 8))
			flow = begun;
		if (flow == begun) {
			begun++;
			sim->flows[flow].udp = flow % 4 == 3;
			if (!sim->flows[flow].udp)
				sim_open(sim, flow);
		}
		sim_send(sim, flow, (int)random_below(seed, 2), 1 + random_below(seed, longest));
		if (!sim->flows[flow].udp && !random_below(seed, 30)) {
			sim_close(sim, flow);
			sim_open(sim, flow);
		}
		sim_serve(sim, (int)random_below(seed, step % 1000 / 100 == 5 ? 40 : pace + 1));
		if (step % 4 == 0)
			sim_wait(sim, random_below(seed, 30));
	}
	assert_int_equal(begun, flows);
}

TEST(after_any_overload_every_packet_of_every_flow_is_delivered)
{
	static const char *const options[] = {
		"",
		"kernel-filter=yes",
		"max-delay=1s,kernel-filter=yes",
		"triage,kernel-filter=yes",
		"triage,max-delay=1s,head=64K",
		"spool-size=2M,kernel-filter=yes",
		"triage,spool-size=2M,priority=1:portrange 10000-10020,priority=-2:ip6",
		"deliver=streams,batch-timeout=50ms",
		"watchdog-low=1ms,watchdog-share=1",
	};
	enum { FLOWS = 240 };
	struct scap_counters all = { 0 };

	for (uint64_t seed = 0, run = 0; run < 3 * SCAP_COUNT_OF(options); seed = ++run) {
		const char *chosen = options[run % SCAP_COUNT_OF(options)];
		struct sim *sim = sim_create(chosen, 2 * MIB);
		struct scap_status status;
		uint64_t shed_by_load;

		for (int flow = 0; chosen[0] == 'w' && flow < FLOWS; flow += 2)
			sim->flows[flow].cost_ns = 50000000;
		overload_at_random(sim, &seed, FLOWS);
		calm_down(sim);
		shed_by_load = shed(sim);
		assert_true(shed_by_load > 0);
		for (int flow = 0; flow < FLOWS; flow++) {
			if (!sim->flows[flow].udp && random_below(&seed, 2))
				sim_ack(sim, flow, (int)random_below(&seed, 2));
			assert_is_inspected(sim, flow, (int)random_below(&seed, 2));
		}
		assert_int_equal(shed(sim), shed_by_load);
		assert_true(LIST_EMPTY(&sim->lane.kernel_flows));
		status = sim_status(sim);
		scap_counters_add(&all, &status.counters);
		sim_destroy(sim);
	}
	for (int reason = SCAP_REASON_OVERLOAD; reason <= SCAP_REASON_SCANNED; reason++)
		assert_true(all.by_reason[reason] > 0);
	assert_true(all.kernel_dropped && all.flows_passed_over && all.paged && all.deferred);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_flow_that_was_refused_is_readmitted_and_keeps_its_numbers),
		cmocka_unit_test(so_is_one_whose_head_has_expired),
		cmocka_unit_test(the_engine_sees_a_refused_connection_close_if_it_knows_of_it),
		cmocka_unit_test(
			a_reset_that_its_receiver_would_ignore_is_not_renumbered_into_a_valid_one),
		cmocka_unit_test(a_backlog_without_pressure_keeps_no_flow_out),
		cmocka_unit_test(a_repeated_syn_needs_no_introduction_and_a_lone_one_earns_none),
		cmocka_unit_test(
			a_flow_that_was_cut_for_longer_than_the_engine_remembers_is_introduced),
		cmocka_unit_test(a_bypass_and_a_fixed_cutoff_outlast_the_load),
		cmocka_unit_test(a_tunnelled_flow_is_introduced_too),
		cmocka_unit_test(a_tunnelled_flow_that_has_a_session_is_never_reset),
		cmocka_unit_test(
			payload_too_short_for_an_introduction_is_delivered_and_listed_even_in_a_backlog),
		cmocka_unit_test(after_any_overload_every_packet_of_every_flow_is_delivered),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
