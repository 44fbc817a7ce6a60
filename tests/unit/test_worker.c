/* SPDX-License-Identifier: GPL-2.0-only */
/* The adapters' interface: batches, packets that are held, and when the engine is timed. */
#include <limits.h>

#include "tests/spin.h"
#include "tests/unit/simulated_engine.h"
#include "tests/unit/simulation.h"
#include "tests/unit/unit.h"

#define MIB (1024 * 1024U)
#define MOST_HELD 4096

static void finalize(struct sim *sim, const struct scap_feed_packet *packet)
{
	sim->served += scap_shard_wire_packets(&sim->shard, packet);
	scap_shard_finalize(&sim->shard, packet, SCAP_VERDICT_INSPECTED);
}

TEST(packets_may_be_held_across_receives_and_finalized_in_any_order)
{
	static const char *const options[] = { "", "deliver=streams,batch-timeout=10ms" };
	static const struct scap_feed_packet *held[MOST_HELD];

	for (size_t i = 0; i < SCAP_COUNT_OF(options); i++) {
		struct sim *sim = sim_create(options[i], 16 * MIB);
		uint64_t seed = 1;
		int count = 0, received;

		sim->segment_size = SIM_FULL;
		for (int flow = 0; flow < 20; flow++)
			sim_fetch(sim, flow, 60 * SIM_FULL);
		sim_wait(sim, 20);
		while ((received = scap_shard_receive(&sim->shard, held + count, 64, 0)) || count) {
			for (; received > 0; received--)
				sim_inspect(sim, held[count++]);
			for (int left = 1 + count / 2; left; left--) {
				size_t at = random_below(&seed, (uint32_t)count);

				/* Nothing has written over it meanwhile. */
				assert_true(checksums_hold(held[at]->frame.data + 14));
				finalize(sim, held[at]);
				held[at] = held[--count];
			}
		}
		assert_int_equal(sim->served, sim->sent);
		assert_int_equal(sim_count(sim, SCAP_REASON_MERGED) > sim->sent / 2, i == 1);
		for (int flow = 0; flow < 20; flow++)
			assert_int_equal(sim->flows[flow].got[TO_CLIENT], 60 * SIM_FULL);
		sim_destroy(sim);
	}
}

TEST(what_the_engine_has_not_read_counts_as_stopped)
{
	struct sim *sim = sim_create("", 4 * MIB);
	const struct scap_feed_packet *packets[2];

	sim_fetch(sim, 0, 2 * SIM_MSS);
	assert_int_equal(scap_shard_receive(&sim->shard, packets, 2, 0), 2);
	scap_shard_finalize(&sim->shard, packets[1], SCAP_VERDICT_UNREAD);
	finalize(sim, packets[0]);
	scap_shard_flush(&sim->shard);
	assert_int_equal(sim_count(sim, SCAP_REASON_STOPPED), sim->sent - 1);
	sim_destroy(sim);
}

/* Serves one batch, whose first packet takes this long. Returns true if its packets were timed. */
static bool serve_batch(struct sim *sim, uint64_t first_ns)
{
	const struct scap_feed_packet *packet;

	sim_send(sim, 0, TO_SERVER, 20 * SIM_MSS);
	do {
		assert_int_equal(scap_shard_receive(&sim->shard, &packet, 1, 0), 1);
		if (first_ns)
			spin_for((int64_t)first_ns);
		first_ns = 0;
		finalize(sim, packet);
	} while (scap_shard_has_batch(&sim->shard));
	return sim->shard.worker.times_packets;
}

TEST(single_packets_are_timed_in_samples_after_a_slow_batch_and_under_backlog)
{
	/* No pause of the machine is likely to take that much CPU time. */
	struct sim *sim = sim_create("watchdog-low=200ms", 4 * MIB);
	const struct scap_feed_packet *packet;
	int timed = 0;

	sim->flows[0].udp = true;
	while (!scap_timer_has_learnt(&sim->shard.watchdog.timer))
		serve_batch(sim, 0);
	for (int i = 0; i < 160; i++)
		timed += serve_batch(sim, 0);
	assert_int_equal(timed, 10);

	while (!serve_batch(sim, 0))
		continue;
	assert_false(serve_batch(sim, 210 * SCAP_NS_PER_MS));
	for (int i = 0; i < 32; i++)
		assert_true(serve_batch(sim, 0));
	/* On a busy machine the spin can take twice as long, and then more batches are timed. */
	while (sim->shard.worker.batches_to_time)
		assert_true(serve_batch(sim, 0));
	while (!serve_batch(sim, 0))
		continue;

	sim_send(sim, 0, TO_SERVER, 100 * SIM_MSS);
	assert_int_equal(scap_shard_receive(&sim->shard, &packet, 1, 0), 1);
	assert_false(sim->shard.worker.times_packets);
	spin_for(410 * SCAP_NS_PER_MS);
	sim_wait(sim, 250);
	finalize(sim, packet);
	assert_int_equal(scap_shard_receive(&sim->shard, &packet, 1, 0), 1);
	assert_true(sim->shard.worker.times_packets);
	assert_true(sim->shard.worker.batches_to_time >= 64);
	finalize(sim, packet);
	scap_shard_flush(&sim->shard);
	sim_destroy(sim);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(packets_may_be_held_across_receives_and_finalized_in_any_order),
		cmocka_unit_test(what_the_engine_has_not_read_counts_as_stopped),
		cmocka_unit_test(
			single_packets_are_timed_in_samples_after_a_slow_batch_and_under_backlog),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
