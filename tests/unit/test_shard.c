/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/feed/queue/ladder.h"
#include "tests/unit/simulation.h"
#include "tests/unit/unit.h"

#define KIB 1024U
#define MIB (1024 * KIB)
#define HEAD (16 * KIB)

static void assert_head_inspected(const struct sim_flow *flow)
{
	for (int direction = 0; direction < 2; direction++) {
		assert_true(flow->got[direction] >= SCAP_MIN(flow->sent[direction], HEAD));
		assert_true(flow->got_acked[direction] >= SCAP_MIN(flow->got[direction], HEAD));
	}
}

TEST(calm_means_unchanged_and_in_order)
{
	struct sim *sim = sim_create("priority=2:port 10003", 8 * MIB);

	for (int flow = 0; flow < 5; flow++)
		sim_fetch(sim, flow, 100 * KIB);
	sim_drain(sim);
	assert_false(sim->reordered);
	assert_int_equal(sim_count(sim, SCAP_REASON_ORIGINAL), sim->sent);
	assert_int_equal(sim->shard.shedder.peak_step, SCAP_STEP_CALM);
	sim_destroy(sim);
}

TEST(a_backlog_serves_heads_first_and_loses_nothing)
{
	struct sim *sim = sim_create("", 8 * MIB);

	sim_fetch(sim, 0, 2 * MIB);
	sim_fetch(sim, 1, 3000);
	assert_int_equal(sim_status(sim).step, SCAP_STEP_REORDER);
	sim_serve(sim, 40);
	assert_int_equal(sim->flows[1].got[TO_CLIENT], 3000);
	sim_drain(sim);
	assert_int_equal(sim_count(sim, SCAP_REASON_ORIGINAL), sim->sent);
	sim_wait(sim, 1);
	assert_int_equal(sim_status(sim).step, SCAP_STEP_CALM);
	sim_destroy(sim);
}

TEST(age_alone_starts_reordering)
{
	struct sim *sim = sim_create("", 64 * MIB);

	sim_fetch(sim, 0, 100 * KIB);
	sim_wait(sim, 300);
	assert_int_equal(sim_status(sim).step, SCAP_STEP_REORDER);
	sim_destroy(sim);
}

TEST(the_cutoff_follows_the_backlog_and_a_cut_outlasts_a_moment_of_calm)
{
	struct sim *sim = sim_create("renewed-heads=0", 2 * MIB);
	uint32_t got;

	sim_fetch(sim, 0, 4 * MIB);
	assert_int_equal(sim_status(sim).step, SCAP_STEP_SHED);
	sim_drain(sim);
	sim_wait(sim, 1);
	assert_int_equal(sim_status(sim).cutoff, SCAP_NO_CUTOFF);
	got = sim->flows[0].got[TO_CLIENT];
	assert_in_range(got, MIB / 2, 2 * MIB);

	sim_send(sim, 0, TO_CLIENT, 10 * KIB);
	sim_send(sim, 0, TO_SERVER, 300);
	sim_send(sim, 0, TO_CLIENT, 10 * KIB);
	sim_close(sim, 0);
	sim_fetch(sim, 1, 200 * KIB);
	sim_drain(sim);
	/* Only what shows each gap and acknowledges the request has passed. */
	assert_in_range(sim->flows[0].got[TO_CLIENT], got, got + 3 * SIM_MSS);
	assert_int_equal(sim->flows[0].got[TO_SERVER], 500);
	assert_int_equal(sim->flows[0].fins, 2);
	assert_head_inspected(&sim->flows[0]);
	assert_int_equal(sim->flows[1].got[TO_CLIENT], 200 * KIB);
	sim_destroy(sim);
}

TEST(the_ladder_is_monotonic)
{
	int64_t previous = SCAP_NO_CUTOFF;

	for (uint64_t bytes = 0; bytes <= 1000; bytes++) {
		struct scap_backlog backlog = { .bytes = bytes,
						.capacity = 1000,
						.max_delay_ms = 20000 };
		int64_t cutoff = scap_ladder_cutoff(&backlog, HEAD);

		assert_true(cutoff <= previous && cutoff >= HEAD);
		assert_true(cutoff == SCAP_NO_CUTOFF || scap_ladder_reorders(&backlog));
		assert_true(cutoff == HEAD || !scap_ladder_refuses_flows(&backlog));
		previous = cutoff;
	}
	assert_int_equal(previous, HEAD);
}

TEST(heads_push_queued_tails_out_of_memory)
{
	struct sim *sim = sim_create("", 2 * MIB);

	for (int flow = 0; flow < 4; flow++)
		sim_fetch(sim, flow, MIB);
	for (int flow = 4; flow < 84; flow++) {
		sim_fetch(sim, flow, 14 * KIB);
		sim_close(sim, flow);
	}
	for (int flow = 0; flow < 4; flow++)
		sim_close(sim, flow);
	sim_drain(sim);
	assert_true(sim_count(sim, SCAP_REASON_MEMORY) > 0);
	for (int flow = 0; flow < 84; flow++)
		assert_head_inspected(&sim->flows[flow]);
	sim_destroy(sim);
}

TEST(when_heads_that_cannot_shorten_overflow_whole_flows_are_refused)
{
	struct sim *sim = sim_create("never-cut=80", MIB);
	int whole = 0;

	for (int flow = 0; flow < 300; flow++)
		sim_fetch(sim, flow, 7000);
	sim_drain(sim);
	for (int flow = 0; flow < 300; flow++) {
		uint32_t got = sim->flows[flow].got[TO_CLIENT];

		/* A refused one that stays open is left with its first segment and its last. */
		whole += got == 7000;
		assert_true(got == 7000 || got <= 2 * SIM_MSS);
	}
	assert_in_range(whole, 80, 120);
	sim_destroy(sim);
}

TEST(a_long_flow_outlives_the_acks_that_the_reserve_refuses)
{
	struct sim *sim = sim_create("", MIB);
	uint64_t refused;

	sim_fetch(sim, 0, 50000);
	sim_drain(sim);
	sim_crowd_out(sim, 1);
	refused = sim_count(sim, SCAP_REASON_MEMORY);
	for (int count = 0; count < 200; count++)
		sim_stray(sim, (struct sim_stray){ .direction = TO_SERVER, .text = "" });
	assert_true(sim_count(sim, SCAP_REASON_MEMORY) > refused);
	sim_drain(sim);
	sim_send(sim, 0, TO_SERVER, 300);
	sim_drain(sim);
	assert_int_equal(sim->flows[0].got[TO_SERVER], 500);
	sim_destroy(sim);
}

TEST(a_refused_flows_fragment_is_delivered_as_soon_as_there_is_room)
{
	struct sim *sim = sim_create("", MIB);
	struct frame fragment = craft_ethernet((struct craft){ .flags = SCAP_TCP_ACK, .len = 20 });
	uint64_t refused;

	sim_crowd_out(sim, 0);
	scap_put16(fragment.bytes + 20, 0x2000);
	refused = sim_count(sim, SCAP_REASON_MEMORY);
	/* Not from the reserve, but as soon as there is room. */
	sim_frame(sim, &fragment);
	assert_int_equal(sim_count(sim, SCAP_REASON_MEMORY), refused + 1);
	sim_serve(sim, 100);
	/* More of that datagram is of no use any longer, unlike the next one. */
	sim_frame(sim, &fragment);
	assert_int_equal(sim_count(sim, SCAP_REASON_MEMORY), refused + 2);
	fragment.bytes[19]++;
	sim_frame(sim, &fragment);
	assert_int_equal(sim_count(sim, SCAP_REASON_MEMORY), refused + 2);
	sim_destroy(sim);
}

TEST(batches_are_no_reason_to_cut)
{
	struct sim *sim = sim_create("deliver=streams,head=1K", 8 * MIB);

	sim_fetch(sim, 0, 4 * MIB);
	assert_true(sim_status(sim).backlog_bytes > (uint64_t)4 * MIB);
	assert_int_equal(sim_count(sim, SCAP_REASON_OVERLOAD), 0);
	sim_destroy(sim);
}

TEST(a_high_priority_loses_nothing_and_a_low_one_goes_first)
{
	struct sim *sim = sim_create("priority=1:src port 22,priority=-1:port 873", 2 * MIB);

	for (int round = 0; round < 200; round++) {
		int flow = round * 3;

		sim->flows[flow].server_port = 22;
		sim->flows[flow + 2].server_port = 873;
		for (int i = 0; i < 3; i++)
			sim_fetch(sim, flow + i, i ? 100 * KIB : 40 * KIB);
		sim_serve(sim, 80);
	}
	sim_drain(sim);
	for (int flow = 0; flow < 600; flow += 3) {
		assert_int_equal(sim->flows[flow].got[TO_CLIENT], 40 * KIB);
		assert_true(sim->flows[flow + 1].got[TO_CLIENT] >= HEAD);
	}
	assert_true(sim->flows[300 + 2].got[TO_CLIENT] < HEAD);
	sim_destroy(sim);
}

TEST(a_later_fragment_keeps_up_with_its_high_priority_flow)
{
	struct sim *sim = sim_create("priority=1:tcp port 22", 8 * MIB);
	struct frame fragment = craft_ethernet((struct craft){ .len = 8 });

	sim_fetch(sim, 0, 2 * MIB);
	sim->flows[1].server_port = 22;
	sim_open(sim, 1);
	scap_put16(fragment.bytes + 20, 100);
	sim_frame(sim, &fragment);
	sim_serve(sim, 4);
	assert_int_equal(sim->last_number, sim->sent);
	sim_destroy(sim);
}

/* Sets the id, the flag for more and the offset of the IPv4 header that the frame begins with. */
static void make_fragment(struct frame *frame, uint16_t id, bool is_first)
{
	scap_put16(frame->bytes + 4, id);
	scap_put16(frame->bytes + 6, is_first ? 0x2000 : 100);
}

TEST(fragments_in_a_fragmented_tunnel_all_belong_to_the_inner_flow)
{
	static struct scap_arrivals arrivals;
	union scap_flow_key key;

	arrivals.decoder = decoder_for(SCAP_LINK_RAW);
	arrivals.decoder.enters_fragments = true;
	for (int piece = 0; piece < 4; piece++) {
		struct frame frame = craft_ip((struct craft){ .udp = true, .len = 8 });
		struct scap_feed_packet view;
		struct scap_arrival arrival;

		make_fragment(&frame, 7, piece < 2);
		wrap_ipv4(&frame, 4, false);
		make_fragment(&frame, (uint16_t)(100 + piece / 2), piece % 2 == 0);
		view = (struct scap_feed_packet){ .frame = { .data = frame.bytes,
							     .captured_len = frame.len,
							     .wire_len = frame.len } };
		scap_arrival_decode(&arrivals, &view, &arrival);
		if (!piece)
			key = arrival.packet.key;
		assert_int_equal(arrival.follows, piece > 0);
		assert_true(scap_key_equal(&arrival.packet.key, &key));
	}
}

TEST(a_fixed_cutoff_holds_when_calm_and_spares_the_other_direction)
{
	struct sim *sim = sim_create("cutoff=4K", 8 * MIB);

	sim_fetch(sim, 0, 100 * KIB);
	sim_send(sim, 0, TO_SERVER, 300);
	sim_send(sim, 0, TO_CLIENT, 100 * KIB);
	sim_calm_down(sim);
	/* Each reply also gets a segment through to show its gap, and the second its first. */
	assert_int_equal(sim->flows[0].got[TO_CLIENT], 6 * SIM_MSS);
	assert_int_equal(sim->flows[0].got_acked[TO_CLIENT], 6 * SIM_MSS);
	assert_int_equal(sim->flows[0].gaps[TO_CLIENT], 3);
	assert_int_equal(sim->flows[0].got_acked[TO_SERVER], 500);
	assert_in_range(sim->served, 20, 32);
	assert_int_equal(sim_count(sim, SCAP_REASON_CUTOFF), sim->sent - sim->served);
	sim_destroy(sim);
}

TEST(a_reused_tuple_gets_a_new_head_and_waits_its_turn)
{
	struct sim *sim = sim_create("", 2 * MIB);

	sim_fetch(sim, 0, 4 * MIB);
	sim_close(sim, 0);
	sim_fetch(sim, 0, 9000);
	sim_drain(sim);
	assert_int_equal(sim->flows[0].syns, 4);
	assert_int_equal(sim->flows[0].got[TO_CLIENT], 9000);
	sim_destroy(sim);
}

TEST(a_bypass_covers_what_is_queued_and_ends_with_the_connection)
{
	struct sim *sim = sim_create("", 8 * MIB);
	struct scap_bypass_totals totals;

	sim->bypass_flow = 0;
	sim_fetch(sim, 0, 2 * MIB);
	sim_drain(sim);
	sim_send(sim, 0, TO_CLIENT, 10 * KIB);
	sim_close(sim, 0);
	sim_drain(sim);
	assert_int_equal(sim->flows[0].got[TO_CLIENT], 0);
	assert_int_equal(sim->flows[0].fins, 2);
	totals = scap_bypass_totals(&sim->bypass);
	assert_int_equal(totals.bytes[1], 2 * MIB + 10 * KIB);
	assert_int_equal(totals.packets[0] + totals.packets[1], sim_count(sim, SCAP_REASON_BYPASS));

	sim_fetch(sim, 0, 5000);
	sim_drain(sim);
	assert_int_equal(sim->flows[0].got[TO_CLIENT], 5000);
	/* The engine logs the old connection later, and must still find its totals. */
	assert_int_equal(scap_bypass_totals(&sim->bypass).bytes[1], 2 * MIB + 10 * KIB);
	sim_destroy(sim);
}

TEST(what_waits_too_long_is_shed_not_delivered_late)
{
	struct sim *sim = sim_create("max-delay=2s", 64 * MIB);

	sim_fetch(sim, 0, 100 * KIB);
	sim_wait(sim, 1000);
	sim_serve(sim, 25);
	sim_wait(sim, 1100);
	sim_drain(sim);
	assert_true(sim_count(sim, SCAP_REASON_EXPIRED) > 0);
	assert_head_inspected(&sim->flows[0]);

	sim_fetch(sim, 1, 3000);
	sim_wait(sim, 250);
	sim_wait(sim, 2000);
	sim_drain(sim);
	/* The first segment and the last were parked. */
	assert_int_equal(sim->flows[1].got[TO_CLIENT], 3000 - SIM_MSS);
	sim_destroy(sim);
}

TEST(a_dry_run_decides_but_delivers_everything_in_order)
{
	struct sim *sim = sim_create("dry-run,cutoff=1M", 4 * MIB);
	struct scap_counters counters;

	sim->bypass_flow = 3;
	sim_fetch(sim, 0, 1200 * KIB);
	sim_fetch(sim, 1, 900 * KIB);
	sim_fetch(sim, 2, 900 * KIB);
	sim_fetch(sim, 3, 0);
	sim_drain(sim);
	sim_send(sim, 3, TO_CLIENT, 5000);
	sim_drain(sim);
	counters = sim_status(sim).counters;
	assert_false(sim->reordered);
	assert_int_equal(counters.by_reason[SCAP_REASON_ORIGINAL], sim->sent);
	assert_true(counters.dry_run[SCAP_FILTERED] && counters.dry_run[SCAP_SHED] &&
		    counters.dry_run[SCAP_BYPASSED]);
	sim_destroy(sim);
}

TEST(packets_come_back_in_any_order)
{
	struct sim *sim = sim_create("", MIB);
	struct scap_feed_packet *batch[8];

	sim_fetch(sim, 0, 9000);
	assert_int_equal(scap_serve_take(&sim->shard, batch, 8, 0), 8);
	for (int i = 0; i < 8; i++)
		sim_release(sim, batch[i * 3 % 8], i < 6);
	sim->served = 6;
	assert_int_equal(sim_count(sim, SCAP_REASON_STOPPED), 2);
	sim_destroy(sim);
}

TEST(a_full_table_forgets_idle_flows_and_still_delivers)
{
	struct sim *sim = sim_create("max-flows=16", 8 * MIB);

	for (int flow = 0; flow < 100; flow++) {
		sim_fetch(sim, flow, 100);
		if (flow > 50)
			sim_drain(sim);
	}
	assert_int_equal(sim->served, sim->sent);
	assert_true(sim_status(sim).counters.flows_evicted >= 30);
	sim_wait(sim, 600001);
	assert_int_equal(sim->shard.store.flows.count, 0);
	sim_destroy(sim);
}

/* Whatever happens, the engine's view stays valid TCP and the counters add up. */
TEST(random_overload_keeps_every_promise)
{
	static const char *const options[] = {
		"", "cutoff=50K", "max-delay=1s,head=3K",
		"priority=1:port 10001 or port 10002,priority=-2:ip6",
		"deliver=streams,batch-timeout=50ms"
	};
	struct scap_counters all = { 0 };

	for (uint64_t seed = 0, run = 0; run < 20; seed = ++run) {
		struct sim *sim = sim_create(options[run % 5], MIB / 2 + run / 5 * 300 * KIB);
		uint32_t pace = 2 + random_below(&seed, 12);
		struct scap_status status;

		if (run % 2 == 0)
			sim->segment_size = SIM_FULL;
		for (int flow = 0; flow < 40; flow++)
			sim_open(sim, flow);
		for (int step = 0; step < 1500; step++) {
			sim_random_step(sim, &seed, 40);
			if (run % 2)
				sim_serve(sim,
					  (int)random_below(&seed, step % 500 < 400 ? pace : 60));
			else if (step % 500 >= 400 || !random_below(&seed, 2 * pace))
				sim_read(sim, 60);
			sim_wait(sim, random_below(&seed, 20));
			sim_status(sim);
		}
		status = sim_status(sim);
		scap_counters_add(&all, &status.counters);
		sim_destroy(sim);
	}
	for (int reason = SCAP_REASON_ORIGINAL; reason <= SCAP_REASON_EXPIRED; reason++)
		assert_true(all.by_reason[reason] || reason == SCAP_REASON_BPF ||
			    reason == SCAP_REASON_BYPASS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(calm_means_unchanged_and_in_order),
		cmocka_unit_test(a_backlog_serves_heads_first_and_loses_nothing),
		cmocka_unit_test(age_alone_starts_reordering),
		cmocka_unit_test(
			the_cutoff_follows_the_backlog_and_a_cut_outlasts_a_moment_of_calm),
		cmocka_unit_test(the_ladder_is_monotonic),
		cmocka_unit_test(heads_push_queued_tails_out_of_memory),
		cmocka_unit_test(when_heads_that_cannot_shorten_overflow_whole_flows_are_refused),
		cmocka_unit_test(a_long_flow_outlives_the_acks_that_the_reserve_refuses),
		cmocka_unit_test(a_refused_flows_fragment_is_delivered_as_soon_as_there_is_room),
		cmocka_unit_test(batches_are_no_reason_to_cut),
		cmocka_unit_test(a_high_priority_loses_nothing_and_a_low_one_goes_first),
		cmocka_unit_test(a_later_fragment_keeps_up_with_its_high_priority_flow),
		cmocka_unit_test(fragments_in_a_fragmented_tunnel_all_belong_to_the_inner_flow),
		cmocka_unit_test(a_fixed_cutoff_holds_when_calm_and_spares_the_other_direction),
		cmocka_unit_test(a_reused_tuple_gets_a_new_head_and_waits_its_turn),
		cmocka_unit_test(a_bypass_covers_what_is_queued_and_ends_with_the_connection),
		cmocka_unit_test(what_waits_too_long_is_shed_not_delivered_late),
		cmocka_unit_test(a_dry_run_decides_but_delivers_everything_in_order),
		cmocka_unit_test(packets_come_back_in_any_order),
		cmocka_unit_test(a_full_table_forgets_idle_flows_and_still_delivers),
		cmocka_unit_test(random_overload_keeps_every_promise),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
