/* SPDX-License-Identifier: GPL-2.0-only */
/* The short path, and the cold records that take over from it. */
#include <limits.h>

#include "tests/unit/simulation.h"
#include "tests/unit/unit.h"

#define KIB 1024U
#define MIB (1024 * KIB)

static size_t cold_records(const struct sim *sim)
{
	return (sim->shard.store.cold_bytes + sim->shard.store.reserve.arena.used) / 1360;
}

/* Each is a flow of its own, of which the simulated engine knows nothing. */
static void flood(struct sim *sim, uint32_t first, uint32_t flows)
{
	for (uint32_t i = first; i < first + flows; i++) {
		struct frame frame =
			craft_ethernet((struct craft){ .udp = true,
						       .client_host = 1 + i / 20000,
						       .client_port = (uint16_t)(30000 + i % 20000),
						       .len = 20 });

		sim_frame(sim, &frame);
	}
}

TEST(calm_flows_have_no_cold_record)
{
	struct sim *sim = sim_create("triage,kernel-filter=yes,spool-size=8M,cutoff=1M", 8 * MIB);

	for (int round = 0; round < 3; round++)
		for (int flow = 0; flow < 300; flow++) {
			sim_fetch(sim, flow, 40 * KIB);
			sim_close(sim, flow);
			sim_wait(sim, 10);
			assert_int_equal(sim_serve(sim, 10), 10);
			assert_int_equal(cold_records(sim), 0);
			sim_drain(sim);
		}
	assert_int_equal(sim->served, sim->sent);
	assert_false(sim->reordered);
	assert_int_equal(sim->shard.shedder.peak_step, SCAP_STEP_CALM);
	sim_destroy(sim);
}

TEST(a_stuck_engine_does_not_keep_packets_in_the_inbox)
{
	struct sim *sim = sim_create("", 8 * MIB);
	struct scap_feed_packet *stuck;

	sim->flows[0].is_unfollowed = true;
	sim_fetch(sim, 0, 1000);
	assert_int_equal(scap_serve_take(&sim->shard, &stuck, 1, 0), 1);
	sim_wait(sim, 250);
	assert_null(sim->shard.inbox.first);
	assert_int_equal(sim_status(sim).step, SCAP_STEP_REORDER);
	sim_send(sim, 0, TO_CLIENT, 40 * MIB);
	assert_int_equal(sim_status(sim).step, SCAP_STEP_SHED);
	sim_release(sim, stuck, true);
	sim->served++;
	sim_destroy(sim);
}

TEST(flows_go_back_to_the_short_path_after_a_backlog_that_cost_them_nothing)
{
	struct sim *sim = sim_create("", 8 * MIB);

	for (int flow = 0; flow < 100; flow++)
		sim_fetch(sim, flow, 20 * KIB);
	assert_int_equal(cold_records(sim), 100);
	sim_calm_down(sim);
	assert_int_equal(cold_records(sim), 0);
	sim_send(sim, 7, TO_CLIENT, 20 * KIB);
	sim_drain(sim);
	assert_int_equal(cold_records(sim), 0);
	assert_int_equal(sim->flows[7].got[TO_CLIENT], 40 * KIB);
	sim_destroy(sim);
}

/* The strict engine fails the test if a window or a gap is wrong after the change of path. */
TEST(a_backlog_may_begin_at_any_packet_of_a_connection)
{
	for (int calm_packets = 0; calm_packets < 90; calm_packets++) {
		struct sim *sim = sim_create(
			calm_packets % 2 ? "triage," : "triage,kernel-filter=yes", 2 * MIB);

		sim_fetch(sim, 0, 70 * KIB);
		sim_serve(sim, calm_packets);
		sim_send(sim, 0, TO_CLIENT, 3 * MIB);
		sim_attack(sim, 0, TO_CLIENT, 5);
		sim_send(sim, 0, TO_CLIENT, 100 * KIB);
		sim_close(sim, 0);
		sim_calm_down(sim);
		assert_true(sim_shed(sim) > 0);
		assert_int_equal(sim->flows[0].attacks, 1);
		assert_int_equal(sim->flows[0].fins, 2);
		assert_int_equal(sim->flows[0].unusable, 0);
		sim_destroy(sim);
	}
}

TEST(the_answer_to_a_request_made_in_calm_is_a_head)
{
	struct sim *sim = sim_create("", 4 * MIB);
	uint32_t before;

	sim_fetch(sim, 0, 200 * KIB);
	sim_send(sim, 0, TO_SERVER, 200);
	sim_drain(sim);
	before = sim->flows[0].got[TO_CLIENT];
	sim_overload(sim);
	sim_send(sim, 0, TO_CLIENT, 12 * KIB);
	sim_serve_heads(sim);
	assert_int_equal(sim->flows[0].got[TO_CLIENT] - before, 12 * KIB);
	sim_destroy(sim);
}

TEST(a_flow_that_began_in_calm_is_merged_under_backlog)
{
	struct sim *sim = sim_create("", 8 * MIB);

	sim->segment_size = SIM_FULL;
	sim_fetch(sim, 0, 100 * SIM_FULL);
	sim_drain(sim);
	sim_wait(sim, 10);
	sim_send(sim, 0, TO_CLIENT, 4000 * SIM_FULL);
	sim_read(sim, INT_MAX);
	assert_true(sim_count(sim, SCAP_REASON_MERGED) > 3000);
	assert_int_equal(sim->flows[0].got[TO_CLIENT], 4100 * SIM_FULL);
	sim_destroy(sim);
}

TEST(cold_records_come_out_of_memory_and_their_lack_sheds_nothing)
{
	struct sim *sim = sim_create("", 16 * MIB);

	flood(sim, 0, 40000);
	assert_in_range(sim->shard.store.cold_bytes, 3 * MIB, 4 * MIB);
	assert_true(sim->shard.store.packets.arena.used <= 16 * (size_t)MIB);
	sim_drain(sim);
	assert_int_equal(sim->served, 40000);
	sim_destroy(sim);
}

TEST(a_flood_leaves_cold_records_to_connections_that_have_begun)
{
	struct sim *sim = sim_create("", 8 * MIB);

	for (int flow = 0; flow < 200; flow++)
		sim_fetch(sim, flow, 100);
	sim_drain(sim);
	flood(sim, 0, 100000);
	assert_true(sim_shed(sim) > 50000);
	for (int flow = 0; flow < 200; flow++)
		sim_send(sim, flow, TO_SERVER, 100);
	sim_drain(sim);
	for (int flow = 0; flow < 200; flow++)
		assert_int_equal(sim->flows[flow].got[TO_SERVER], 300);
	/* Each packet that was shed has been booked to its flow. */
	assert_int_equal(sim->shard.store.untracked.packets, 0);
	sim_destroy(sim);
}

TEST(connections_that_get_no_cold_record_keep_their_order_and_lose_nothing)
{
	static const char *const options[] = { "spool-size=256M",
					       "spool-size=256M,deliver=streams" };

	for (size_t i = 0; i < SCAP_COUNT_OF(options); i++) {
		struct sim *sim = sim_create(options[i], 4 * MIB);

		for (int round = 0; round < 4; round++) {
			for (int flow = 0; flow < SIM_FLOWS; flow++) {
				if (!round)
					sim_open(sim, flow);
				sim_send(sim, flow, round % 2, 7000);
			}
			/* Some get a record later, while their untracked packets still wait. */
			sim_serve(sim, 15000);
		}
		assert_true(sim->shard.latest_untracked > 0);
		sim_calm_down(sim);
		assert_int_equal(sim->served, sim->sent);
		for (int flow = 0; flow < SIM_FLOWS; flow++)
			assert_int_equal(sim->flows[flow].got_in_all, 28000);
		sim_destroy(sim);
	}
}

TEST(a_flow_without_a_cold_record_is_remembered_while_its_packets_wait)
{
	struct sim *sim = sim_create("spool-size=256M", 4 * MIB);

	for (int flow = 0; flow < SIM_FLOWS; flow++) {
		sim_fetch(sim, flow, 100);
		sim_close(sim, flow);
	}
	assert_true(sim->shard.latest_untracked > 0);
	/* A closed flow is forgotten after 10 s. */
	for (int tick = 0; tick < 2400; tick++)
		sim_wait(sim, 5);
	assert_int_equal(sim->shard.store.flows.count, SIM_FLOWS);
	sim_calm_down(sim);
	sim_destroy(sim);
}

TEST(a_flood_of_datagrams_that_fills_the_table_does_not_evict_connections)
{
	struct sim *sim = sim_create("spool-size=256M,max-flows=20000", 4 * MIB);

	for (int flow = 0; flow < 200; flow++)
		sim_fetch(sim, flow, 100);
	sim_drain(sim);
	flood(sim, 0, 30000);
	assert_int_equal(sim->shard.store.flows.count, 20000);
	assert_int_equal(sim->shard.store.flows.lists[SCAP_FLOW_ESTABLISHED].count, 200);
	sim_destroy(sim);
}

TEST(a_spool_that_is_written_off_is_booked_to_flows_without_a_cold_record_too)
{
	struct sim *sim = sim_create("spool-size=256M", 4 * MIB);
	int without_handshake = 0;

	for (int flow = 0; flow < SIM_FLOWS; flow++) {
		sim_open(sim, flow);
		sim_send(sim, flow, TO_SERVER, 7000);
	}
	assert_true(sim->shard.latest_untracked > 0);
	scap_unpage_disk(&sim->shard.shedder, SCAP_REASON_SPOOL);
	assert_true(sim_count(sim, SCAP_REASON_SPOOL) > sim->sent / 2);
	assert_int_equal(sim->shard.store.untracked.packets, 0);
	for (int flow = 0; flow < SIM_FLOWS; flow++)
		sim->flows[flow].has_strays = true;
	sim_calm_down(sim);
	for (int flow = 0; flow < SIM_FLOWS; flow++) {
		uint64_t before = sim_count(sim, SCAP_REASON_UNREASSEMBLED) + sim_shed(sim);

		if (sim->flows[flow].syns)
			continue;
		without_handshake++;
		sim_send(sim, flow, TO_SERVER, 100);
		sim_drain(sim);
		assert_true(sim_count(sim, SCAP_REASON_UNREASSEMBLED) + sim_shed(sim) > before);
	}
	assert_true(without_handshake > SIM_FLOWS / 2);
	sim_destroy(sim);
}

TEST(a_cutoff_and_a_bypass_outlast_the_cold_record)
{
	struct sim *sim = sim_create("cutoff=2K", 2 * MIB);

	sim->bypass_flow = 0;
	for (int flow = 0; flow < SIM_FLOWS; flow++) {
		sim_fetch(sim, flow, 10 * SIM_MSS);
		sim_wait(sim, 10);
		sim_drain(sim);
	}
	sim_calm_down(sim);
	assert_true(cold_records(sim) < SIM_FLOWS / 2);
	for (int flow = 0; flow < 2; flow++) {
		uint64_t got = sim->flows[flow].got_in_all;

		sim_send(sim, flow, TO_CLIENT, 100 * SIM_MSS);
		sim_calm_down(sim);
		assert_true(sim->flows[flow].got_in_all - got <= (flow ? 2 * SIM_MSS : 0));
	}
	assert_true(scap_bypass_totals(&sim->bypass).packets[1] >= 110);
	sim_destroy(sim);
}

TEST(a_flood_does_not_take_bypassed_flows_out_of_the_kernel)
{
	struct sim *sim = sim_create("kernel-filter=yes", 32 * MIB);
	uint64_t before;

	for (int flow = 0; flow < 50; flow++) {
		sim->bypass_flow = flow;
		sim_fetch(sim, flow, 10 * SIM_MSS);
		sim_drain(sim);
	}
	flood(sim, 0, 20000);
	sim_wait(sim, 250);
	before = sim->kernel_dropped;
	for (int flow = 0; flow < 50; flow++)
		sim_send(sim, flow, TO_CLIENT, 20 * SIM_MSS);
	assert_int_equal(sim->kernel_dropped - before, 50 * 30);
	sim_destroy(sim);
}

TEST(payload_is_listed_if_its_handshake_has_expired_as_untracked)
{
	struct sim *sim = sim_create("max-delay=2s", 32 * MIB);

	flood(sim, 0, 10000);
	sim_wait(sim, 250);
	sim_open(sim, 0);
	for (int tick = 0; tick < 9; tick++)
		sim_wait(sim, 250);
	sim_calm_down(sim);
	sim_send(sim, 0, TO_SERVER, 500);
	sim_drain(sim);
	assert_int_equal(sim->flows[0].syns, 0);
	assert_int_equal(sim_count(sim, SCAP_REASON_UNREASSEMBLED), 1);
	sim_destroy(sim);
}

TEST(a_slow_flow_behind_a_flood_is_still_deferred)
{
	struct sim *sim = sim_create("", 32 * MIB);

	flood(sim, 0, 10000);
	sim->flows[0].udp = true;
	sim->flows[0].cost_ns = 50 * SCAP_NS_PER_MS;
	sim_send(sim, 0, TO_SERVER, 20 * SIM_MSS);
	sim_wait(sim, 250);
	sim_drain(sim);
	assert_int_equal(sim->served, sim->sent);
	assert_int_equal(sim_status(sim).counters.deferred, 19);
	sim_destroy(sim);
}

TEST(a_dry_run_does_not_wait_for_cold_records)
{
	struct sim *sim = sim_create("dry-run", 32 * MIB);

	flood(sim, 0, 20000);
	assert_int_equal(sim_status(sim).counters.queued, 20000);
	sim_destroy(sim);
}

TEST(cheap_bytes_from_the_short_path_excuse_a_dear_ack)
{
	struct sim *sim = sim_create("", 8 * MIB);

	for (int i = 0; i < 100; i++) {
		sim_fetch(sim, i, 100 * SIM_MSS);
		sim_drain(sim);
	}
	sim->flows[0].ack_cost_ns = 9 * SCAP_NS_PER_MS;
	sim_ack(sim, 0, TO_CLIENT);
	sim_drain(sim);
	sim->flows[0].ack_cost_ns = 0;
	sim_send(sim, 0, TO_CLIENT, 2 * MIB);
	sim_drain(sim);
	assert_int_equal(sim_status(sim).counters.flows_deferred, 0);
	sim_destroy(sim);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(calm_flows_have_no_cold_record),
		cmocka_unit_test(a_stuck_engine_does_not_keep_packets_in_the_inbox),
		cmocka_unit_test(
			flows_go_back_to_the_short_path_after_a_backlog_that_cost_them_nothing),
		cmocka_unit_test(a_backlog_may_begin_at_any_packet_of_a_connection),
		cmocka_unit_test(the_answer_to_a_request_made_in_calm_is_a_head),
		cmocka_unit_test(a_flow_that_began_in_calm_is_merged_under_backlog),
		cmocka_unit_test(cold_records_come_out_of_memory_and_their_lack_sheds_nothing),
		cmocka_unit_test(a_flood_leaves_cold_records_to_connections_that_have_begun),
		cmocka_unit_test(
			connections_that_get_no_cold_record_keep_their_order_and_lose_nothing),
		cmocka_unit_test(a_flow_without_a_cold_record_is_remembered_while_its_packets_wait),
		cmocka_unit_test(
			a_spool_that_is_written_off_is_booked_to_flows_without_a_cold_record_too),
		cmocka_unit_test(
			a_flood_of_datagrams_that_fills_the_table_does_not_evict_connections),
		cmocka_unit_test(a_cutoff_and_a_bypass_outlast_the_cold_record),
		cmocka_unit_test(a_flood_does_not_take_bypassed_flows_out_of_the_kernel),
		cmocka_unit_test(payload_is_listed_if_its_handshake_has_expired_as_untracked),
		cmocka_unit_test(a_slow_flow_behind_a_flood_is_still_deferred),
		cmocka_unit_test(a_dry_run_does_not_wait_for_cold_records),
		cmocka_unit_test(cheap_bytes_from_the_short_path_excuse_a_dear_ack),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
