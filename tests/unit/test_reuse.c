/* SPDX-License-Identifier: GPL-2.0-only */
/* A tail stays a tail, whatever its sender does next. */
#include <sys/mman.h>

#include "lib/feed/queue/ladder.h"
#include "tests/unit/simulation.h"
#include "tests/unit/unit.h"

#define KIB 1024U
#define MIB (1024 * KIB)
#define MEMORY (4 * (size_t)MIB)

#define FIRST_SHORT 100
#define SHORT_FLOWS 1000

static void send_bulk_and_reuse(struct sim *sim, int flows, uint32_t bytes)
{
	for (int flow = 0; flow < flows; flow++) {
		sim_fetch(sim, flow, bytes);
		sim_reset(sim, flow);
		sim_fetch(sim, flow, 100);
	}
}

static void send_short_flows(struct sim *sim)
{
	for (int flow = FIRST_SHORT; flow < FIRST_SHORT + SHORT_FLOWS; flow++)
		sim_fetch(sim, flow, 1000);
}

static int short_flows_inspected(const struct sim *sim)
{
	int count = 0;

	for (int flow = FIRST_SHORT; flow < FIRST_SHORT + SHORT_FLOWS; flow++)
		count += sim->flows[flow].got[TO_CLIENT] == 1000;
	return count;
}

TEST(the_tail_of_a_reused_tuple_makes_room_for_heads)
{
	/* It waits in the queue, in a batch, and for a disk that takes no more. */
	static const char *const options[] = { "", "deliver=streams,batch-timeout=50ms",
					       "spool-size=64M" };

	for (size_t i = 0; i < SCAP_COUNT_OF(options); i++) {
		struct sim *sim = sim_create(options[i], MEMORY);

		sim->disk_stalls = true;
		send_bulk_and_reuse(sim, 8, 400 * KIB);
		send_short_flows(sim);
		sim_wait(sim, 50);
		sim_drain(sim);
		assert_int_equal(short_flows_inspected(sim), SHORT_FLOWS);
		for (int flow = 0; flow < 8; flow++) {
			assert_int_equal(sim->flows[flow].resets, 1);
			assert_int_equal(sim->flows[flow].got[TO_CLIENT], 100);
		}
		sim_destroy(sim);
	}
}

TEST(with_room_it_only_waits_for_them)
{
	/* It arrived before the backlog, during it, and comes back from the disk. */
	static const uint32_t sizes[] = { 200 * KIB, MIB, 8 * MIB };

	for (size_t i = 0; i < SCAP_COUNT_OF(sizes); i++) {
		struct sim *sim = sim_create("spool-size=64M", MEMORY);

		send_bulk_and_reuse(sim, 1, sizes[i]);
		send_short_flows(sim);
		while (short_flows_inspected(sim) < SHORT_FLOWS / 10)
			sim_serve(sim, 1);
		assert_true(sim->flows[0].got_in_all < 32 * KIB);
		sim_drain(sim);
		assert_int_equal(sim->served, sim->sent);
		sim_destroy(sim);
	}
}

TEST(it_is_scanned_before_it_is_shed)
{
	struct sim *sim = sim_create("triage,never-cut=81", MEMORY);

	sim_fetch(sim, 0, MIB);
	sim_attack(sim, 0, TO_CLIENT, 7);
	sim_send(sim, 0, TO_CLIENT, 800 * KIB);
	sim_reset(sim, 0);
	sim_fetch(sim, 0, 100);
	sim->flows[1].server_port = 81;
	sim_fetch(sim, 1, 2 * MIB);
	sim_drain(sim);
	assert_true(sim->flows[0].got_in_all < 64 * KIB);
	assert_int_equal(sim->flows[0].attacks, 1);
	assert_int_equal(sim->flows[1].got[TO_CLIENT], 2 * MIB);
	sim_destroy(sim);
}

TEST(a_bypass_frees_the_queued_tail_at_once)
{
	struct sim *sim = sim_create("", MEMORY);

	sim->bypass_flow = 0;
	sim_fetch(sim, 0, MIB);
	sim_wait(sim, 50);
	sim_serve(sim, 4);
	assert_true(sim_status(sim).backlog_bytes < 64 * KIB);
	sim_destroy(sim);
}

static struct scap_feed_flow *only_flow(struct sim *sim)
{
	assert_int_equal(sim->shard.store.flows.ever_used, 1);
	return (struct scap_feed_flow *)scap_flow_table_at(&sim->shard.store.flows, 1);
}

TEST(giving_up_a_connection_does_not_walk_the_tail_of_a_later_one)
{
	struct sim *sim = sim_create("max-delay=1s", MEMORY);
	struct scap_held_packet *last;

	for (int i = 0; i < 100; i++) {
		sim_open(sim, 0);
		sim_reset(sim, 0);
	}
	sim_wait(sim, 600);
	sim_fetch(sim, 0, MIB);
	sim_wait(sim, 50);
	/* A walk to the end, which each of the hundred would repeat, now crashes. */
	last = only_flow(sim)->cold->tail.last;
	last->next = MAP_FAILED;
	sim_wait(sim, 400);
	last->next = NULL;
	assert_int_equal(sim_count(sim, SCAP_REASON_EXPIRED), 400);
	sim_drain(sim);
	assert_int_equal(sim->flows[0].got[TO_CLIENT], MIB);
	sim_destroy(sim);
}

TEST(a_bypass_does_not_come_back_when_the_serials_have_wrapped)
{
	struct sim *sim = sim_create("", MEMORY);

	sim->bypass_flow = 0;
	for (int i = 0; i < 4; i++) {
		sim_fetch(sim, 0, 1000);
		sim_reset(sim, 0);
		sim_drain(sim);
		assert_int_equal(sim->flows[0].got[TO_CLIENT], i ? 1000 : 0);
		sim->shard.next_serial += 1U << 30;
	}
	sim_destroy(sim);
}

TEST(the_record_covers_an_earlier_connection_that_is_lost_on_disk)
{
	struct sim *sim = sim_create("spool-size=64M", MEMORY);
	uint64_t began_ns;

	sim_fetch(sim, 0, 8 * MIB);
	began_ns = only_flow(sim)->core.first_ns;
	sim_reset(sim, 0);
	sim_wait(sim, 5000);
	sim_open(sim, 0);
	sim->disk_stalls = true;
	sim_drain(sim);
	scap_unpage_disk(&sim->shard.shedder, SCAP_REASON_SPOOL);
	assert_true(sim_count(sim, SCAP_REASON_SPOOL) > 0);
	assert_int_equal(only_flow(sim)->core.first_ns, began_ns);
	sim_destroy(sim);
}

TEST(the_allowance_stays_least_however_far_heads_overshoot)
{
	for (uint64_t bytes = 1000; bytes < 3000; bytes++)
		assert_int_equal(scap_ladder_allowance(bytes, 1000),
				 scap_ladder_allowance(1000, 1000));
}

TEST(a_table_that_was_once_full_does_not_hold_later_heads_back)
{
	struct sim *sim = sim_create("spool-size=2M,max-flows=16", MEMORY);
	int flow = 0;

	for (; flow < 20; flow++)
		sim_fetch(sim, flow, 100);
	sim_drain(sim);
	/* These heads fill the spool, so a new one is better off in memory. */
	sim->options.head = 16 * (uint64_t)MIB;
	sim_fetch(sim, flow++, 3 * MIB);
	assert_int_equal(sim->shard.paging.disk.fill, 1000);
	sim_fetch(sim, flow, 100);
	while (!sim->flows[flow].got[TO_CLIENT])
		assert_int_equal(sim_serve(sim, 1), 1);
	assert_true(sim->flows[flow - 1].got[TO_CLIENT] < 2 * MIB);
	sim_destroy(sim);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_tail_of_a_reused_tuple_makes_room_for_heads),
		cmocka_unit_test(with_room_it_only_waits_for_them),
		cmocka_unit_test(it_is_scanned_before_it_is_shed),
		cmocka_unit_test(a_bypass_frees_the_queued_tail_at_once),
		cmocka_unit_test(giving_up_a_connection_does_not_walk_the_tail_of_a_later_one),
		cmocka_unit_test(a_bypass_does_not_come_back_when_the_serials_have_wrapped),
		cmocka_unit_test(the_record_covers_an_earlier_connection_that_is_lost_on_disk),
		cmocka_unit_test(the_allowance_stays_least_however_far_heads_overshoot),
		cmocka_unit_test(a_table_that_was_once_full_does_not_hold_later_heads_back),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
