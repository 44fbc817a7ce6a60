/* SPDX-License-Identifier: GPL-2.0-only */
/* What the shard takes for two flows, or none, keeps its order. The simulated engine checks that.
 */
#include <stdlib.h>
#include <string.h>

#include "tests/unit/simulation.h"
#include "tests/unit/unit.h"

#define KIB 1024U
#define MIB (1024 * KIB)

/* Each of the two directions has one of the wrappings up to SIM_UNKNOWN_TUNNEL. */
#define WAYS 4
#define MIXES (WAYS * WAYS)

static void mix_wrappings(struct sim *sim, int flows)
{
	for (int flow = 0; flow < flows; flow++) {
		sim->flows[flow].wrapping[TO_SERVER] = flow % WAYS;
		sim->flows[flow].wrapping[TO_CLIENT] = flow / WAYS % WAYS;
		/* The others use IPv6, or the addresses that the tunnels have. */
		sim->flows[flow].host = flow % 3 == 1 ? 1 + (uint32_t)flow : 0;
		sim->flows[flow].udp = flow / MIXES % 4 == 3;
	}
}

static void talk_at_random(struct sim *sim, uint64_t *seed, int flows, int steps)
{
	for (int step = 0, begun = 0; step < steps; step++) {
		int flow = (int)random_below(seed, (uint32_t)SCAP_MIN(begun + 1, flows));

		if (begun < flows && !random_below(seed, 4))
			flow = begun;
		if (flow == begun && !sim->flows[begun++].udp)
			sim_open(sim, flow);
		sim_send(sim, flow, (int)random_below(seed, 2), 1 + random_below(seed, 20000));
		/* Without a record, there is no telling that a tuple has been used before. */
		if (!sim->flows[flow].udp && !random_below(seed, 40) &&
		    sim->options.max_flows > 2 * (uint64_t)flows) {
			sim_close(sim, flow);
			sim_open(sim, flow);
		}
		sim_read(sim, !random_below(seed, 8));
		if (step % 8 == 0)
			sim_wait(sim, random_below(seed, 30));
	}
}

static void drain(struct sim *sim)
{
	sim_wait(sim, 100);
	sim_read(sim, INT32_MAX);
	assert_int_equal(sim_status(sim).counters.queued, 0);
}

TEST(wrapped_hosts_are_found_at_any_depth_and_nothing_is_read_past_the_frame)
{
	struct scap_decoder decoder = decoder_for(SCAP_LINK_ETHERNET);

	for (uint32_t depth = 0; depth < 256 - 14; depth++) {
		struct craft craft = { .ipv6 = depth % 3 == 0, .len = depth % 2 * 1000 };
		struct frame bare = craft_ethernet(craft), wrapped;
		struct scap_frame frame = { bare.bytes, 0, bare.len, bare.len, 0 };
		uint16_t slot = scap_host_pairs_of(&decoder, &frame).slot[0];

		craft.from_server = true;
		wrapped = craft_ip(craft);
		wrap(&wrapped, (const uint8_t[256]){ 0 }, depth);
		wrap_ethernet(&wrapped, 0x88b5);
		for (uint32_t len = 1; len <= 14 + depth + 40; len++) {
			uint8_t *exact = malloc(len);
			struct scap_host_pairs pairs;

			frame = (struct scap_frame){ memcpy(exact, wrapped.bytes, len), 0, len,
						     wrapped.len, 0 };
			pairs = scap_host_pairs_of(&decoder, &frame);
			free(exact);
			assert_true(len < 14 + depth + 40 ||
				    (pairs.count && pairs.slot[0] == slot));
		}
	}
}

TEST(a_backlog_costs_no_order_and_no_packet)
{
	static const struct {
		const char *options;
		size_t memory;
	} runs[] = {
		{ "", 32 * (size_t)MIB },
		{ "deliver=packets", 32 * (size_t)MIB },
		{ "deliver=streams,batch-timeout=50ms", 32 * (size_t)MIB },
		{ "spool-size=64M", 2 * (size_t)MIB },
		{ "spool-size=64M,max-flows=32", 2 * (size_t)MIB },
		{ "spool-size=64M,engine-timeout=3s", 2 * (size_t)MIB },
	};

	for (uint64_t seed = 0, run = 0; run < SCAP_COUNT_OF(runs); seed = ++run) {
		struct sim *sim = sim_create(runs[run].options, runs[run].memory);

		mix_wrappings(sim, 4 * MIXES);
		talk_at_random(sim, &seed, 4 * MIXES, 800);
		assert_true(sim_status(sim).step >= SCAP_STEP_REORDER);
		drain(sim);
		assert_int_equal(sim->served, sim->sent);
		assert_true(sim->reordered);
		sim_destroy(sim);
	}
}

TEST(what_shedding_leaves_is_in_order_too)
{
	static const char *const options[] = { "", "spool-size=2M", "triage,kernel-filter=yes",
					       "max-delay=1s",
					       "triage,spool-size=2M,max-flows=32" };

	for (uint64_t seed = 0, run = 0; run < 2 * SCAP_COUNT_OF(options); seed = ++run) {
		struct sim *sim = sim_create(options[run % SCAP_COUNT_OF(options)], 2 * MIB);

		mix_wrappings(sim, 4 * MIXES);
		for (struct sim_flow *flow = sim->flows; flow < sim->flows + 4 * MIXES; flow++) {
			flow->is_unfollowed = true;
			/* What precedes a hit is known to be needed only once that has come. */
			flow->directions_may_lag = sim->shard.scan.triage && !flow->udp &&
						   (flow->wrapping[0] || flow->wrapping[1]);
		}
		talk_at_random(sim, &seed, 4 * MIXES, 1200);
		sim_calm_down(sim);
		drain(sim);
		assert_true(sim_shed(sim) > 0);
		sim_destroy(sim);
	}
}

TEST(nothing_overtakes_them_when_the_spool_is_full)
{
	struct sim *sim = sim_create("spool-size=2M", 4 * MIB);

	sim->flows[0].wrapping[TO_SERVER] = sim->flows[0].wrapping[TO_CLIENT] = SIM_UNKNOWN_LINK;
	sim_fetch(sim, 0, 3 * MIB);
	assert_int_equal(sim->shard.paging.disk.fill, 1000);
	drain(sim);
	assert_int_equal(sim->flows[0].got[TO_CLIENT], 3 * MIB);
	sim_destroy(sim);
}

TEST(the_watchdog_does_not_defer_one_direction_alone)
{
	struct sim *sim = sim_create("watchdog-low=1ms", 8 * MIB);

	mix_wrappings(sim, MIXES);
	for (int flow = 0; flow < MIXES; flow++) {
		sim->flows[flow].cost_ns = 50000000;
		sim_fetch(sim, flow, 100 * KIB);
		sim_send(sim, flow, TO_SERVER, 3000);
	}
	sim_drain(sim);
	assert_int_equal(sim->served, sim->sent);
	assert_true(sim_status(sim).counters.deferred > 0);
	sim_destroy(sim);
}

TEST(screening_does_not_pass_over_the_direction_without_the_hit)
{
	struct sim *sim = sim_create("triage,", 2 * MIB);
	int other = 100;

	mix_wrappings(sim, MIXES);
	for (int flow = 0; flow < MIXES; flow++) {
		for (int i = 0; i < 100; i++)
			sim_fetch(sim, other++, 2000);
		sim_open(sim, flow);
		sim_attack(sim, flow, TO_SERVER, 0);
	}
	sim_drain(sim);
	assert_true(sim_status(sim).counters.flows_passed_over +
			    sim_status(sim).counters.flows_shortened >
		    1000);
	for (int flow = 0; flow < MIXES; flow++)
		assert_int_equal(sim->flows[flow].attacks, 1);
	sim_destroy(sim);
}

TEST(half_a_connection_keeps_its_numbers_when_it_is_resumed)
{
	struct sim *sim = sim_create("", 2 * MIB);

	sim->flows[0] =
		(struct sim_flow){ .wrapping[TO_SERVER] = SIM_UNKNOWN_LINK, .is_unfollowed = true };
	sim_fetch(sim, 0, 3 * MIB);
	drain(sim);
	sim_wait(sim, 250);
	sim_wait(sim, 2000);
	sim_send(sim, 0, TO_CLIENT, 9000);
	drain(sim);
	assert_int_equal(sim_status(sim).counters.resumptions, 1);
	sim_destroy(sim);
}

/* Sends datagrams that are never answered. */
static void send_one_way(struct sim *sim, int flow, uint32_t host, uint32_t bytes)
{
	sim->flows[flow].udp = true;
	sim->flows[flow].host = host;
	sim_send(sim, flow, TO_SERVER, bytes);
}

TEST(a_one_way_flood_still_waits_for_other_flows_and_makes_room_for_them)
{
	static const char *const options[] = { "", "spool-size=2M" };
	enum { FLOODS = 4, SHORT_FLOWS = 200 };

	for (size_t i = 0; i < SCAP_COUNT_OF(options); i++) {
		struct sim *sim = sim_create(options[i], 4 * MIB);
		uint64_t flooded = 0;

		for (int turn = 0; turn < 1000 * FLOODS; turn++)
			send_one_way(sim, turn % FLOODS, 255, SIM_MSS);
		/* Half are one-way too, and some of the rest are between the flood's own hosts. */
		for (int flow = FLOODS; flow < FLOODS + SHORT_FLOWS; flow += 2) {
			sim->flows[flow].host = flow % 4 ? 255 : 1;
			sim_fetch(sim, flow, 1000);
			send_one_way(sim, flow + 1, 1, 1500);
		}
		sim_serve_heads(sim);
		for (int flow = 0; flow < FLOODS; flow++)
			flooded += sim->flows[flow].got_in_all;
		assert_true(flooded < 128 * (uint64_t)KIB);
		for (int flow = FLOODS; flow < FLOODS + SHORT_FLOWS; flow++)
			assert_int_equal(sim->flows[flow].got_in_all, flow % 2 ? 1500 : 1200);
		for (int flow = 1000; flow < 2000; flow++)
			sim_fetch(sim, flow, 1400);
		drain(sim);
		for (int flow = 1000; flow < 2000; flow++)
			assert_int_equal(sim->flows[flow].got_in_all, 1600);
		sim_destroy(sim);
	}
}

TEST(heads_lead_the_shared_tail_by_no_more_than_the_engine_remembers)
{
	struct sim *sim = sim_create("spool-size=64M,engine-timeout=30s", 8 * MIB);
	const uint64_t tail = 200 * KIB;
	int flow = 1;

	send_one_way(sim, 0, 255, tail);
	/* For half a minute, heads alone would keep the engine busy. */
	for (; flow < 300; flow++) {
		sim_fetch(sim, flow, 2 * KIB);
		sim_wait(sim, 100);
		sim_serve(sim, 6);
	}
	assert_int_equal(sim->flows[0].got_in_all, tail);
	drain(sim);
	assert_int_equal(sim->served, sim->sent);
	sim_destroy(sim);
}

TEST(an_old_shared_tail_does_not_put_heads_behind_newer_tails)
{
	struct sim *sim = sim_create("spool-size=64M,engine-timeout=30s", 16 * MIB);

	send_one_way(sim, 0, 255, 100 * KIB);
	for (int second = 0; second < 11; second++)
		sim_wait(sim, 1000);
	sim_fetch(sim, 1, MIB);
	sim_fetch(sim, 2, 1000);
	for (int packets = 0; !sim->flows[2].got_in_all; packets++) {
		assert_int_equal(sim_serve(sim, 1), 1);
		if (packets % 10 == 0)
			sim_wait(sim, 250);
	}
	assert_true(sim->flows[1].got_in_all < MIB / 2);
	drain(sim);
	sim_destroy(sim);
}

enum { FLOODER = 255, FIRST_OF_FLOOD = 200 };

static void flood_with_fragments(struct sim *sim)
{
	struct frame frame =
		craft_ethernet((struct craft){ .udp = true, .client_host = FLOODER, .len = 1000 });

	/* A later fragment has no flow. */
	scap_put16(frame.bytes + 14 + 6, 200);
	for (uint16_t id = 0; id < 8000; id++) {
		scap_put16(frame.bytes + 14 + 4, id);
		sim_frame(sim, &frame);
	}
}

static void flood_with_flows(struct sim *sim)
{
	for (int flow = FIRST_OF_FLOOD; flow < SIM_FLOWS; flow++)
		send_one_way(sim, flow, FLOODER, SIM_MSS);
}

static void flood_with_tiny_datagrams(struct sim *sim)
{
	for (int turn = 0; turn < 50000; turn++)
		send_one_way(sim, FIRST_OF_FLOOD + turn % 50, FLOODER, 1);
}

static void flood_with_whole_heads(struct sim *sim)
{
	for (int flow = FIRST_OF_FLOOD; flow < FIRST_OF_FLOOD + 600; flow++)
		send_one_way(sim, flow, FLOODER, 14000);
}

/* Returns how many of twenty other connections reach the engine whole. */
static int served_beside(void (*flood)(struct sim *), uint32_t host_of_tails)
{
	enum { TAILS = 8, FIRST_OTHER = 100, OTHERS = 20 };
	struct sim *sim = sim_create("spool-size=2M", 4 * MIB);
	int whole = 0;

	/* Half of them were there before the overload. */
	for (int flow = FIRST_OTHER; flow < FIRST_OTHER + OTHERS; flow += 2)
		sim_open(sim, flow);
	drain(sim);
	for (int flow = 0; flow < TAILS; flow++)
		send_one_way(sim, flow, host_of_tails, 512 * KIB);
	sim_wait(sim, 250);
	assert_int_equal(sim->shard.paging.disk.fill, 1000);
	flood(sim);
	for (int flow = FIRST_OTHER; flow < FIRST_OTHER + OTHERS; flow++) {
		if (flow % 2)
			sim_open(sim, flow);
		sim_send(sim, flow, TO_SERVER, 1000);
	}
	drain(sim);
	for (int flow = FIRST_OTHER; flow < FIRST_OTHER + OTHERS; flow++)
		whole += sim->flows[flow].got_in_all == 1000;
	sim_destroy(sim);
	return whole;
}

TEST(a_flood_does_no_more_harm_for_following_its_own_paged_tail)
{
	void (*const floods[])(struct sim *) = { flood_with_fragments, flood_with_flows,
						 flood_with_tiny_datagrams,
						 flood_with_whole_heads };

	for (size_t i = 0; i < SCAP_COUNT_OF(floods); i++) {
		int usual = served_beside(floods[i], FLOODER - 1);

		assert_true(usual >= 10);
		assert_true(served_beside(floods[i], FLOODER) >= usual);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(
			wrapped_hosts_are_found_at_any_depth_and_nothing_is_read_past_the_frame),
		cmocka_unit_test(a_backlog_costs_no_order_and_no_packet),
		cmocka_unit_test(what_shedding_leaves_is_in_order_too),
		cmocka_unit_test(nothing_overtakes_them_when_the_spool_is_full),
		cmocka_unit_test(the_watchdog_does_not_defer_one_direction_alone),
		cmocka_unit_test(screening_does_not_pass_over_the_direction_without_the_hit),
		cmocka_unit_test(half_a_connection_keeps_its_numbers_when_it_is_resumed),
		cmocka_unit_test(
			a_one_way_flood_still_waits_for_other_flows_and_makes_room_for_them),
		cmocka_unit_test(heads_lead_the_shared_tail_by_no_more_than_the_engine_remembers),
		cmocka_unit_test(an_old_shared_tail_does_not_put_heads_behind_newer_tails),
		cmocka_unit_test(a_flood_does_no_more_harm_for_following_its_own_paged_tail),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
