/* SPDX-License-Identifier: GPL-2.0-only */
/* The time to which an engine's clock may go. */
#include "tests/unit/simulation.h"
#include "tests/unit/unit.h"

#define KIB 1024U
#define MIB (1024 * KIB)

#define TICK_MS 250

static uint64_t lag_ms(const struct sim *sim)
{
	return (sim->shard.store.now_ns - sim->watermark.time_ns) / SCAP_NS_PER_MS;
}

TEST(it_is_the_wall_clock_on_a_calm_or_idle_link)
{
	struct sim *sim = sim_create("cutoff=4K", 2 * MIB);

	for (int tick = 0; tick < 20; tick++) {
		if (tick < 10)
			sim_fetch(sim, tick, 20 * KIB);
		sim_drain(sim);
		sim_wait(sim, TICK_MS);
		assert_false(sim->watermark.behind);
	}
	assert_int_equal(lag_ms(sim), 0);
	sim_destroy(sim);
}

TEST(it_stays_with_the_oldest_packet_and_moves_as_that_does)
{
	struct sim *sim = sim_create("spool-size=64M", 2 * MIB);

	for (int flow = 0; flow < 100; flow++) {
		sim_fetch(sim, flow, 300 * KIB);
		sim_serve_heads(sim);
		sim_wait(sim, TICK_MS);
	}
	assert_true(sim->watermark.behind && sim_status(sim).spool_packets);
	assert_int_equal(lag_ms(sim), 100 * TICK_MS);
	assert_int_equal(sim->watermark.served_ns,
			 sim->shard.store.now_ns - TICK_MS * SCAP_NS_PER_MS);
	for (int first = 0; sim_serve(sim, 100) == 100;) {
		while (first < 99 && sim->flows[first].got[TO_CLIENT] == 300 * KIB)
			first++;
		sim_wait(sim, 0);
		/* The last ACK of a flow may still wait. */
		assert_in_range(lag_ms(sim), (100 - first) * TICK_MS, (101 - first) * TICK_MS);
	}
	sim_wait(sim, 0);
	assert_false(sim->watermark.behind);
	sim_destroy(sim);
}

TEST(it_waits_for_a_packet_in_the_engines_hands)
{
	struct sim *sim = sim_create("", 2 * MIB);
	struct scap_feed_packet *packet;

	sim->flows[0].udp = true;
	sim_send(sim, 0, TO_SERVER, 100);
	assert_int_equal(scap_serve_take(&sim->shard, &packet, 1, 0), 1);
	sim_wait(sim, 60000);
	assert_true(sim->watermark.behind);
	assert_int_equal(sim->watermark.time_ns, packet->frame.time_ns);
	sim_release(sim, packet, true);
	sim->served++;
	sim_destroy(sim);
}

TEST(a_deferred_flow_holds_it_for_max_delay_at_most)
{
	struct sim *sim = sim_create("watchdog-low=1ms,max-delay=4s", 8 * MIB);

	sim->flows[0].cost_ns = 50000000;
	sim_open(sim, 0);
	sim_send(sim, 0, TO_SERVER, 100 * KIB);
	sim_wait(sim, TICK_MS);
	while (sim->shard.queue.count)
		sim_serve(sim, 1);
	assert_true(sim_status(sim).deferred_packets > 0);
	for (int tick = 2; tick < 40; tick++) {
		sim_wait(sim, TICK_MS);
		assert_true(sim->watermark.behind);
		assert_int_equal(lag_ms(sim), SCAP_MIN(tick * TICK_MS, 4000));
	}
	sim_destroy(sim);
}

TEST(a_backlog_of_more_ticks_than_there_are_epochs_only_makes_it_coarser)
{
	struct sim *sim = sim_create("max-delay=1h", 8 * MIB);
	const int ticks = 3 * SCAP_MOST_EPOCHS;

	sim->flows[0].udp = true;
	for (int tick = 0; tick < ticks; tick++) {
		sim_send(sim, 0, TO_SERVER, 1);
		sim_wait(sim, 10);
	}
	for (int left = ticks; left; left--) {
		sim_wait(sim, 0);
		assert_in_range(lag_ms(sim), left * 10, (left + 32) * 10);
		sim_serve(sim, 1);
	}
	sim_destroy(sim);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(it_is_the_wall_clock_on_a_calm_or_idle_link),
		cmocka_unit_test(it_stays_with_the_oldest_packet_and_moves_as_that_does),
		cmocka_unit_test(it_waits_for_a_packet_in_the_engines_hands),
		cmocka_unit_test(a_deferred_flow_holds_it_for_max_delay_at_most),
		cmocka_unit_test(
			a_backlog_of_more_ticks_than_there_are_epochs_only_makes_it_coarser),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
