/* SPDX-License-Identifier: GPL-2.0-only */
/* Whatever load has done to a flow ends with the load. */
#include "tests/unit/simulation.h"
#include "tests/unit/unit.h"

#define KIB 1024U
#define MIB (1024 * KIB)

#define FIRST_OF_CROWD 200

/* The strict engine checks that it has a session for these bytes, and a window. */
static void assert_is_inspected(struct sim *sim, int index, int first_direction)
{
	const struct sim_flow *flow = &sim->flows[index];
	uint64_t got = flow->got_in_all, unusable = flow->unusable, shed_before = sim_shed(sim);

	for (int turn = 0; turn < 4; turn++) {
		sim_send(sim, index, (first_direction + turn) % 2, 3000);
		sim_drain(sim);
	}
	sim_wait(sim, 60);
	sim_drain(sim);
	assert_int_equal(sim_shed(sim), shed_before);
	assert_int_equal(flow->got_in_all - got, 12000);
	assert_int_equal(flow->unusable, unusable);
}

TEST(a_flow_that_was_refused_is_readmitted_with_its_real_handshake)
{
	static const char *const options[] = { "", "kernel-filter=yes", "spool-size=2M" };

	for (size_t i = 0; i < SCAP_COUNT_OF(options); i++) {
		struct sim *sim = sim_create(options[i], 2 * MIB);

		sim_crowd_out(sim, FIRST_OF_CROWD);
		sim->flows[0].udp = true;
		sim_send(sim, 0, TO_SERVER, 9000);
		for (int flow = 1; flow < 3; flow++)
			sim_fetch(sim, flow, 100 * KIB);
		sim_calm_down(sim);
		for (int flow = 0; flow < 3; flow++) {
			assert_int_equal(sim->flows[flow].got[TO_SERVER], flow ? 200 : 0);
			assert_int_equal(sim->flows[flow].gaps[TO_CLIENT], flow > 0);
			assert_true(sim->flows[flow].got[TO_CLIENT] <= 2 * SIM_MSS);
			assert_is_inspected(sim, flow, flow % 2);
		}
		assert_int_equal(sim->kernel_dropped > 0, i == 1);
		assert_int_equal(sim->flows[1].syns + sim->flows[2].syns, 4);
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
		assert_int_equal(sim->shard.queue.count, 0);
		sim_calm_down(sim);
		assert_is_inspected(sim, flow, flow % 2);
		assert_int_equal(sim->flows[flow].syns, 2);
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
		sim_crowd_out(sim, FIRST_OF_CROWD);
		sim_open(sim, 3);
		for (int flow = 0; flow < 4; flow++)
			sim_send(sim, flow, TO_CLIENT, 3 * MIB);
		sim_close(sim, 0);
		sim_reset(sim, 1);
		/* The engine does not know the last flow. */
		sim_close(sim, 3);
		sim_drain(sim);
		assert_true(sim->flows[0].got_in_all < 300 * KIB);
		assert_int_equal(sim->flows[0].fins, 2);
		assert_int_equal(sim->flows[0].last_number, sim->sent - 4);
		assert_int_equal(sim->flows[1].resets, 1);
		assert_true(sim->flows[0].gaps[TO_CLIENT] && sim->flows[1].gaps[TO_CLIENT]);
		assert_int_equal(sim->flows[3].last_number, 0);
		sim_destroy(sim);
	}
}

TEST(a_backlog_without_pressure_keeps_no_flow_out)
{
	struct sim *sim = sim_create("", 2 * MIB);

	sim_crowd_out(sim, FIRST_OF_CROWD);
	sim_open(sim, 0);
	while (sim_status(sim).backlog_bytes > MIB / 2)
		sim_serve(sim, 1);
	for (int tick = 0; tick < 6; tick++)
		sim_wait(sim, 250);
	assert_int_equal(sim_status(sim).step, SCAP_STEP_REORDER);
	assert_is_inspected(sim, 0, TO_SERVER);
	sim_destroy(sim);
}

TEST(a_short_request_and_a_few_windows_are_parked_until_the_pool_is_nearly_full)
{
	struct sim *sim = sim_create("", 2 * MIB);
	const struct scap_arena *pool = &sim->shard.store.parked.arena;

	sim_crowd_out(sim, FIRST_OF_CROWD);
	for (uint16_t port = 20000; pool->used < scap_arena_capacity(pool) / 4 * 3; port++) {
		struct frame syn = craft_ethernet(
			(struct craft){ .client_port = port, .flags = SCAP_TCP_SYN });

		for (int tries = 0; tries < 3; tries++)
			sim_frame(sim, &syn);
	}
	sim_fetch(sim, 0, 100);
	sim_send(sim, 0, TO_CLIENT, 200 * KIB);
	sim_fetch(sim, 1, 200 * KIB);
	sim_calm_down(sim);
	assert_int_equal(sim->flows[0].got[TO_SERVER], 200);
	assert_in_range(sim->flows[0].got[TO_CLIENT], 101, 100 + SIM_MSS);
	assert_int_equal(sim->flows[0].leaps, 0);
	assert_int_equal(sim->flows[1].got[TO_CLIENT], 0);
	sim_destroy(sim);
}

TEST(payload_whose_handshake_a_flood_has_pushed_out_is_listed)
{
	struct sim *sim = sim_create("", 2 * MIB);

	sim_crowd_out(sim, FIRST_OF_CROWD);
	sim_fetch(sim, 0, 100);
	for (uint16_t port = 20000; port < 30000; port++) {
		struct frame syn = craft_ethernet(
			(struct craft){ .client_port = port, .flags = SCAP_TCP_SYN });

		sim_frame(sim, &syn);
	}
	assert_true(sim->shard.store.parked.arena.used <= MIB);
	sim_calm_down(sim);
	sim_send(sim, 0, TO_SERVER, 3 * SIM_MSS);
	sim_drain(sim);
	assert_int_equal(sim->flows[0].unusable, 3 * SIM_MSS);
	assert_int_equal(sim_count(sim, SCAP_REASON_UNREASSEMBLED), 3);
	sim_destroy(sim);
}

TEST(a_slow_flow_that_is_cut_keeps_a_heartbeat)
{
	for (int in_kernel = 0; in_kernel < 2; in_kernel++) {
		struct sim *sim = sim_create(in_kernel ? "engine-timeout=9s,kernel-filter=yes" :
							 "engine-timeout=9s",
					     2 * MIB);

		sim_fetch(sim, 0, 4 * MIB);
		sim->segment_size = 100;
		for (int second = 0; second < 70; second++) {
			sim_drain(sim);
			sim_fetch(sim, 1 + second, MIB / 4);
			sim_wait(sim, 1000);
			sim_send(sim, 0, TO_CLIENT, 200);
		}
		sim_calm_down(sim);
		assert_true(sim->flows[0].got[TO_CLIENT] < 2 * MIB);
		assert_is_inspected(sim, 0, TO_CLIENT);
		assert_int_equal(sim_count(sim, SCAP_REASON_UNREASSEMBLED), 0);
		sim_destroy(sim);
	}
}

TEST(a_bypass_and_a_fixed_cutoff_outlast_the_load)
{
	struct sim *sim = sim_create("cutoff=20K", 2 * MIB);

	sim->bypass_flow = 0;
	sim_fetch(sim, 0, 3000);
	sim_drain(sim);
	sim_crowd_out(sim, FIRST_OF_CROWD);
	sim_fetch(sim, 1, 30 * KIB);
	sim_calm_down(sim);
	for (int flow = 0; flow < 2; flow++) {
		sim_send(sim, flow, TO_CLIENT, 3000);
		sim_send(sim, flow, TO_SERVER, 300);
	}
	sim_drain(sim);
	assert_int_equal(sim->flows[0].got_in_all, 200);
	assert_int_equal(sim->flows[1].got[TO_SERVER], 200 + 300);
	assert_in_range(sim->flows[1].got[TO_CLIENT], 0, 3 * SIM_MSS);
	sim_destroy(sim);
}

TEST(a_tunnelled_flow_is_readmitted_too)
{
	struct sim *sim = sim_create("", 2 * MIB);

	sim_crowd_out(sim, FIRST_OF_CROWD);
	sim->flows[0] = (struct sim_flow){ .wrapping = { SIM_KNOWN_TUNNEL, SIM_KNOWN_TUNNEL } };
	sim_fetch(sim, 0, 300 * KIB);
	sim_calm_down(sim);
	assert_true(sim->flows[0].got[TO_CLIENT] <= 2 * SIM_MSS);
	assert_is_inspected(sim, 0, TO_SERVER);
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
		sim_calm_down(sim);
		shed_by_load = sim_shed(sim);
		assert_true(shed_by_load > 0);
		for (int flow = 0; flow < FLOWS; flow++) {
			if (!sim->flows[flow].udp && random_below(&seed, 2))
				sim_ack(sim, flow, (int)random_below(&seed, 2));
			assert_is_inspected(sim, flow, (int)random_below(&seed, 2));
		}
		assert_int_equal(sim_shed(sim), shed_by_load);
		assert_true(LIST_EMPTY(&sim->shard.offload.flows));
		status = sim_status(sim);
		scap_counters_add(&all, &status.counters);
		sim_destroy(sim);
	}
	for (int reason = SCAP_REASON_OVERLOAD; reason <= SCAP_REASON_SCANNED; reason++)
		assert_true(all.by_reason[reason] > 0);
	assert_true(all.kernel_dropped && all.flows_passed_over && all.paged && all.deferred);
}

TEST(it_also_sees_the_close_of_one_whose_parked_handshake_it_has_got)
{
	struct sim *sim = sim_create("", 2 * MIB);

	sim_crowd_out(sim, FIRST_OF_CROWD);
	sim_fetch(sim, 0, 3000);
	sim_drain(sim);
	assert_int_equal(sim->flows[0].syns, 2);
	sim_close(sim, 0);
	sim_drain(sim);
	assert_int_equal(sim->flows[0].gaps[TO_CLIENT], 1);
	assert_int_equal(sim->flows[0].fins, 2);
	sim_destroy(sim);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_flow_that_was_refused_is_readmitted_with_its_real_handshake),
		cmocka_unit_test(so_is_one_whose_head_has_expired),
		cmocka_unit_test(the_engine_sees_a_refused_connection_close_if_it_knows_of_it),
		cmocka_unit_test(a_backlog_without_pressure_keeps_no_flow_out),
		cmocka_unit_test(
			a_short_request_and_a_few_windows_are_parked_until_the_pool_is_nearly_full),
		cmocka_unit_test(payload_whose_handshake_a_flood_has_pushed_out_is_listed),
		cmocka_unit_test(a_slow_flow_that_is_cut_keeps_a_heartbeat),
		cmocka_unit_test(a_bypass_and_a_fixed_cutoff_outlast_the_load),
		cmocka_unit_test(a_tunnelled_flow_is_readmitted_too),
		cmocka_unit_test(after_any_overload_every_packet_of_every_flow_is_delivered),
		cmocka_unit_test(it_also_sees_the_close_of_one_whose_parked_handshake_it_has_got),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
