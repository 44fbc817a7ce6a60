/* SPDX-License-Identifier: GPL-2.0-only */
/* The controller against a simulated engine and ring, on a simulated clock. */
#include "tests/unit/unit.h"

#include <string.h>

#include "lib/spd/controller.h"
#include "lib/spd/drops.h"

#define SECOND 1e9
#define FLOWS 64
#define RING 20000
#define PAYLOAD 1000
#define PACKET_NS 100000.0 /* so a load of 1 is 10,000 packets a second */
#define SKIP_NS 500.0

struct world {
	struct scap_spd_controller controller;
	uint64_t seed;
	struct {
		uint32_t sent, size;
	} flows[FLOWS];
	uint32_t flow_size; /* 0 for a heavy tail */
	double cpu_share;
	double arrival_ns, engine_ns;

	struct {
		double ns;
		uint32_t size;
	} ring[RING];
	size_t first, count;

	struct scap_spd_sample sample;
	double began_ns, began_arrival_ns;
	uint64_t packets;

	/* Of the last run. */
	uint64_t sent, dropped, skipped;
	double busy_ns;
	uint32_t lowest, highest;
};

static struct world world;

static void begin(uint64_t seed)
{
	memset(&world, 0, sizeof(world));
	scap_spd_controller_init(&world.controller);
	world.seed = seed;
	world.cpu_share = 1;
}

/* Each doubling of the size halves the number of flows, so all sizes carry a like share. */
static uint32_t draw_size(void)
{
	uint32_t size = 4;

	if (world.flow_size)
		return world.flow_size;
	while (size < 4096 && random_below(&world.seed, 2))
		size *= 2;
	return size + random_below(&world.seed, size);
}

static void end_interval(double arrival_ns)
{
	world.sample.wall_ns = (uint64_t)(world.engine_ns - world.began_ns);
	world.sample.arrival_ns = (uint64_t)(arrival_ns - world.began_arrival_ns);
	scap_spd_controller_adjust(&world.controller, &world.sample);
	world.sample = (struct scap_spd_sample){ .saturated = true };
	world.began_ns = world.engine_ns;
	world.began_arrival_ns = arrival_ns;
	world.packets = 0;
	world.lowest = SCAP_MIN(world.lowest, world.controller.limit);
	world.highest = SCAP_MAX(world.highest, world.controller.limit);
}

static void work_until(double ns)
{
	for (; world.count && world.engine_ns < ns; world.count--) {
		uint32_t size = world.ring[world.first].size;
		bool inspected;
		double cost_ns;

		if (world.packets >= SCAP_SPD_INTERVAL ||
		    world.engine_ns - world.began_ns >= SCAP_SPD_LONGEST_INTERVAL_NS)
			end_interval(world.ring[world.first].ns);
		inspected = size <= world.controller.limit;
		cost_ns = inspected ? PACKET_NS : SKIP_NS;
		scap_spd_controller_count(&world.controller, size, PAYLOAD, inspected);
		world.packets++;
		world.skipped += !inspected;
		world.sample.cpu_ns += (uint64_t)cost_ns;
		world.engine_ns += cost_ns / world.cpu_share;
		world.busy_ns += cost_ns / world.cpu_share;
		world.first = (world.first + 1) % RING;
	}
	/* Snort's capture returns after a second without packets. */
	while (world.engine_ns < ns) {
		bool times_out = ns - world.engine_ns > SECOND;

		world.sample.saturated = false;
		world.engine_ns = times_out ? world.engine_ns + SECOND : ns;
		if (times_out)
			end_interval(world.engine_ns);
	}
}

static void arrive(void)
{
	uint32_t flow = random_below(&world.seed, FLOWS);
	size_t slot = (world.first + world.count) % RING;

	if (world.flows[flow].sent == world.flows[flow].size) {
		world.flows[flow].sent = 0;
		world.flows[flow].size = draw_size();
	}
	world.flows[flow].sent++;
	world.sent++;
	if (world.count == RING) {
		world.sample.dropped++;
		world.dropped++;
		return;
	}
	world.ring[slot].ns = world.arrival_ns;
	world.ring[slot].size = world.flows[flow].sent;
	world.count++;
}

static void run(double load, double seconds)
{
	double end_ns = world.arrival_ns + seconds * SECOND;
	double gap_ns = load > 0 ? PACKET_NS / load : 2 * seconds * SECOND;

	world.sent = world.dropped = world.skipped = 0;
	world.busy_ns = 0;
	world.lowest = world.highest = world.controller.limit;
	while (world.arrival_ns + gap_ns <= end_ns) {
		world.arrival_ns += gap_ns;
		work_until(world.arrival_ns);
		arrive();
	}
	world.arrival_ns = end_ns;
	work_until(end_ns);
}

static void assert_steady(double load)
{
	run(load, 60);
	assert_int_equal(world.dropped, 0);
	assert_in_range(world.busy_ns, 0.75 * 60 * SECOND, 0.98 * 60 * SECOND);
	assert_in_range(world.highest, world.lowest, 2 * (uint64_t)world.lowest);
	assert_int_not_equal(world.highest, SCAP_SPD_NO_LIMIT);
}

TEST(a_limit_lets_through_no_more_than_was_asked_and_nearly_that)
{
	static struct scap_spd_histogram histogram;

	for (uint32_t size = 1; size <= 100000; size++)
		scap_spd_histogram_add(&histogram, size, 1);
	for (uint32_t work = SCAP_SPD_LEAST_LIMIT; work < 100000; work += work / 50 + 1) {
		uint32_t limit = scap_spd_histogram_limit_for(&histogram, work);

		assert_in_range(limit, work - work / 9, work);
		assert_int_equal(scap_spd_histogram_within(&histogram, limit), limit);
	}
	assert_int_equal(scap_spd_histogram_limit_for(&histogram, 0), SCAP_SPD_LEAST_LIMIT);
	assert_int_equal(scap_spd_histogram_limit_for(&histogram, 100000), SCAP_SPD_NO_LIMIT);
	scap_spd_histogram_add(&histogram, UINT32_MAX, 1);
	assert_int_equal(scap_spd_histogram_limit_for(&histogram, 100000), 15U << 28);
}

TEST(a_load_under_the_upper_threshold_is_never_limited)
{
	begin(1);
	run(0.93, 60);
	assert_int_equal(world.lowest, SCAP_SPD_NO_LIMIT);
}

TEST(twice_the_capacity_settles_without_a_drop_and_does_not_oscillate)
{
	for (uint64_t seed = 1; seed <= 3; seed++) {
		begin(seed);
		run(0.5, 60);
		run(2, 5);
		assert_int_equal(world.dropped, 0);
		assert_steady(2);
	}
}

TEST(a_slight_overload_costs_little)
{
	begin(1);
	run(1.1, 60);
	run(1.1, 60);
	assert_int_equal(world.dropped, 0);
	assert_in_range(world.skipped, 1, world.sent / 3);
}

TEST(drops_end_once_the_limit_has_caught_up)
{
	begin(1);
	world.flow_size = 500;
	run(0.5, 60);
	run(8, 10);
	assert_true(world.dropped > 0);
	assert_steady(8);
}

TEST(a_burst_that_the_ring_holds_costs_little)
{
	uint32_t limit;

	begin(1);
	run(2, 60);
	limit = world.controller.limit;
	world.cpu_share = 0.5;
	run(2, 0.3);
	world.cpu_share = 1;
	run(2, 5);
	assert_int_equal(world.dropped, 0);
	assert_true(world.lowest >= limit / 2);
}

TEST(an_overload_that_grows_is_followed_without_a_drop)
{
	begin(1);
	world.flow_size = 500;
	run(1.5, 60);
	run(3, 20);
	assert_int_equal(world.dropped, 0);
}

TEST(an_engine_that_shares_its_cpu_loses_nothing)
{
	begin(1);
	world.cpu_share = 0.5;
	run(1, 20);
	run(1, 60);
	assert_int_equal(world.dropped, 0);
	assert_in_range(world.lowest, 50, SCAP_SPD_NO_LIMIT - 1);
}

TEST(calm_ends_the_limit_within_five_seconds_however_sparse_it_is)
{
	const double calm[] = { 0.8, 0.5, 0.01, 0.00012, 0.00005, 0 };
	const double overload[] = { 2, 20 };

	for (size_t i = 0; i < SCAP_COUNT_OF(calm); i++)
		for (size_t k = 0; k < SCAP_COUNT_OF(overload); k++) {
			begin(i);
			run(overload[k], 10);
			assert_int_not_equal(world.controller.limit, SCAP_SPD_NO_LIMIT);
			run(calm[i], 5);
			run(calm[i], 10);
			assert_int_equal(world.lowest, SCAP_SPD_NO_LIMIT);
		}
}

/* Nearly every packet is skipped and the engine is nearly idle, yet neither is news. */
TEST(skipped_packets_neither_lower_the_limit_nor_pass_for_calm)
{
	uint32_t limit;

	begin(1);
	world.flow_size = UINT32_MAX;
	run(2, 10);
	limit = world.controller.limit;
	run(2, 60);
	assert_true(world.skipped > world.sent / 2);
	assert_int_equal(world.dropped, 0);
	assert_true(world.lowest >= limit);
	assert_int_not_equal(world.highest, SCAP_SPD_NO_LIMIT);
	run(0.5, 5);
	assert_int_equal(world.controller.limit, SCAP_SPD_NO_LIMIT);
}

TEST(a_flood_of_short_flows_leaves_the_least_limit)
{
	begin(1);
	world.flow_size = 5;
	run(2, 10);
	assert_int_equal(world.controller.limit, SCAP_SPD_LEAST_LIMIT);
	assert_int_equal(world.skipped, 0);
}

TEST(the_thresholds_can_be_moved)
{
	begin(1);
	world.controller.high = 0.5;
	world.controller.low = 0.4;
	run(0.9, 60);
	run(0.9, 60);
	assert_in_range(world.busy_ns, 0.37 * 60 * SECOND, 0.52 * 60 * SECOND);
}

TEST(empty_intervals_change_nothing)
{
	begin(1);
	scap_spd_controller_adjust(&world.controller, &(struct scap_spd_sample){ 0 });
	scap_spd_controller_adjust(&world.controller, &(struct scap_spd_sample){ .dropped = 9 });
	assert_int_equal(world.controller.limit, SCAP_SPD_NO_LIMIT);
	run(2, 30);
	assert_steady(2);
}

static uint64_t drops_since(struct scap_spd_drops *drops, double dropped, double received,
			    uint64_t counted, bool saturated)
{
	return scap_spd_drops_since(drops, dropped / (dropped + received), counted, saturated);
}

TEST(an_intervals_drops_come_out_of_the_lifetime_share)
{
	struct scap_spd_drops drops = { 0 };

	assert_int_equal(drops_since(&drops, 0, 1e9, 1000000000, false), 0);
	assert_int_equal(drops_since(&drops, 7, 1e9 + 5000, 1000005000, false), 7);
	assert_int_equal(drops_since(&drops, 7, 1e9 + 10000, 1000010000, true), 0);
	assert_int_equal(drops_since(&drops, 1e9, 1e9 + 15000, 1000015000, true), 999999993);
	/* The share falls, and yet there are drops. */
	assert_int_equal(drops_since(&drops, 1e9 + 50, 1e9 + 20000, 1000020000, true), 50);
}

TEST(packets_that_went_uncounted_are_not_taken_for_drops)
{
	struct scap_spd_drops drops = { 0 };

	drops_since(&drops, 1000, 10000, 5000, true);
	assert_int_equal(drops_since(&drops, 1000, 15000, 10000, false), 0);
	assert_int_equal(scap_spd_drops_since(&drops, 1, 10000, true), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_limit_lets_through_no_more_than_was_asked_and_nearly_that),
		cmocka_unit_test(a_load_under_the_upper_threshold_is_never_limited),
		cmocka_unit_test(twice_the_capacity_settles_without_a_drop_and_does_not_oscillate),
		cmocka_unit_test(a_slight_overload_costs_little),
		cmocka_unit_test(drops_end_once_the_limit_has_caught_up),
		cmocka_unit_test(a_burst_that_the_ring_holds_costs_little),
		cmocka_unit_test(an_overload_that_grows_is_followed_without_a_drop),
		cmocka_unit_test(an_engine_that_shares_its_cpu_loses_nothing),
		cmocka_unit_test(calm_ends_the_limit_within_five_seconds_however_sparse_it_is),
		cmocka_unit_test(skipped_packets_neither_lower_the_limit_nor_pass_for_calm),
		cmocka_unit_test(a_flood_of_short_flows_leaves_the_least_limit),
		cmocka_unit_test(the_thresholds_can_be_moved),
		cmocka_unit_test(empty_intervals_change_nothing),
		cmocka_unit_test(an_intervals_drops_come_out_of_the_lifetime_share),
		cmocka_unit_test(packets_that_went_uncounted_are_not_taken_for_drops),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
