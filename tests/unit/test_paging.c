/* SPDX-License-Identifier: GPL-2.0-only */
/* A shard with a real spool file, on a simulated clock. */
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/spool/survey.h"
#include "tests/unit/simulation.h"
#include "tests/unit/unit.h"

#define KIB 1024U
#define MIB (1024 * KIB)
#define HEAD (16 * KIB)
#define MEMORY (2 * (size_t)MIB)

static off_t spool_size(const struct sim *sim)
{
	struct stat status;

	assert_int_equal(stat(sim->spool_path, &status), 0);
	assert_int_equal(status.st_mode & 0777, 0600);
	return status.st_size;
}

static void burst(struct sim *sim, int first, int flows, uint32_t bytes)
{
	for (int flow = first; flow < first + flows; flow++) {
		sim_fetch(sim, flow, bytes);
		sim_close(sim, flow);
	}
}

static void assert_got(const struct sim *sim, int first, int flows, uint32_t at_least)
{
	for (const struct sim_flow *flow = sim->flows + first; flows--; flow++) {
		assert_int_equal(flow->got[TO_SERVER], flow->sent[TO_SERVER]);
		assert_true(flow->got[TO_CLIENT] >= SCAP_MIN(flow->sent[TO_CLIENT], at_least));
		assert_int_equal(flow->fins, 2);
	}
}

TEST(calm_and_a_small_backlog_write_nothing)
{
	struct sim *sim = sim_create("spool-size=64M", MEMORY);

	for (int flow = 0; flow < 50; flow++) {
		burst(sim, flow, 1, flow % 10 ? 50 * KIB : 500 * KIB);
		sim_drain(sim);
	}
	assert_got(sim, 0, 50, ~0U);
	assert_int_equal(spool_size(sim), 0);
	sim_destroy(sim);
}

TEST(a_burst_of_twenty_times_the_memory_costs_only_delay)
{
	struct sim *sim = sim_create("spool-size=64M", MEMORY);

	burst(sim, 0, 60, 500 * KIB);
	burst(sim, 60, 1000, 10 * KIB);
	sim_wait(sim, 20 * 60 * 1000);
	assert_int_equal(sim_status(sim).step, SCAP_STEP_PAGE);
	assert_true(sim_status(sim).spool_bytes > 19 * MEMORY);
	sim_drain(sim);
	assert_int_equal(sim->served, sim->sent);
	assert_got(sim, 0, 1060, ~0U);
	sim_wait(sim, 1);
	assert_int_equal(sim_status(sim).step, SCAP_STEP_CALM);
	scap_spool_shrink(sim->shard.paging.spool);
	assert_int_equal(spool_size(sim), 0);
	sim_destroy(sim);
}

TEST(heads_and_high_priorities_are_paged_last_and_served_first)
{
	struct sim *sim = sim_create("spool-size=64M,priority=1:port 10021", MEMORY);
	const struct scap_spill *spills = sim->shard.paging.spills;

	burst(sim, 0, 20, 500 * KIB);
	burst(sim, 20, 2, 150 * KIB);
	assert_true(spills[scap_spill_of(SCAP_DEFAULT_LEVEL, true)].blocks > 30);
	assert_int_equal(spills[scap_spill_of(SCAP_DEFAULT_LEVEL, false)].blocks, 0);
	assert_int_equal(spills[scap_spill_of(SCAP_DEFAULT_LEVEL + 1, true)].blocks, 0);
	while (sim->flows[21].fins < 2)
		sim_serve(sim, 1);
	assert_int_equal(sim->flows[0].syns, 0);
	while (sim->flows[20].got[TO_CLIENT] < HEAD)
		sim_serve(sim, 1);
	assert_true(sim->flows[0].got[TO_CLIENT] < HEAD * 3 / 2 + SIM_MSS);
	sim_drain(sim);
	assert_got(sim, 0, 22, ~0U);
	sim_destroy(sim);
}

TEST(a_full_spool_cuts_tails_and_keeps_heads)
{
	struct sim *sim = sim_create("spool-size=8M", MEMORY);

	burst(sim, 0, 40, 500 * KIB);
	assert_int_equal(sim_status(sim).step, SCAP_STEP_SHED);
	assert_true(spool_size(sim) <= 8 * (off_t)MIB);
	sim_drain(sim);
	assert_got(sim, 0, 12, ~0U);
	assert_got(sim, 12, 28, HEAD);
	assert_true(sim_count(sim, SCAP_REASON_OVERLOAD) > 0);
	sim_destroy(sim);
}

TEST(the_status_says_what_has_closed_the_spool_until_the_overload_is_over)
{
	for (int is_overdue = 0; is_overdue < 2; is_overdue++) {
		struct sim *sim = sim_create(
			is_overdue ? "spool-size=64M,spool-delay=2s" : "spool-size=4M", MEMORY);

		burst(sim, 0, 5, 500 * KIB);
		assert_false(sim_status(sim).spool_is_full);
		sim_wait(sim, 1500);
		burst(sim, 5, 15, 500 * KIB);
		assert_true(sim_status(sim).spool_is_full);
		assert_int_equal(sim_status(sim).spool_is_overdue, is_overdue);
		sim_drain(sim);
		sim_calm_down(sim);
		assert_false(sim_status(sim).spool_is_full || sim_status(sim).spool_is_overdue);
		sim_destroy(sim);
	}
}

TEST(a_stalled_disk_cuts_tails_and_keeps_heads)
{
	struct sim *sim = sim_create("spool-size=64M", MEMORY);

	burst(sim, 0, 10, 500 * KIB);
	sim->disk_stalls = true;
	burst(sim, 10, 34, 500 * KIB);
	sim->disk_stalls = false;
	sim_drain(sim);
	assert_true(sim_shed(sim) > 0);
	assert_got(sim, 0, 8, ~0U);
	assert_got(sim, 8, 36, HEAD);
	sim_destroy(sim);
}

/* The disk pauses again and again, each time while under a tenth of the memory arrives. */
static void send_between_pauses(const char *options, size_t memory, int flows)
{
	struct sim *sim = sim_create(options, memory);
	uint32_t size = (uint32_t)(memory / 16);

	for (int flow = 0; flow < flows; flow++) {
		sim->flows[flow].server_port = (uint16_t)(81 + flow % 4);
		sim->disk_stalls = true;
		sim_fetch(sim, flow, flow % 3 ? HEAD : size);
		sim->disk_stalls = false;
		sim_close(sim, flow);
	}
	assert_int_equal(scap_shard_take_peak(&sim->shard), SCAP_STEP_PAGE);
	sim_drain(sim);
	assert_got(sim, 0, flows, ~0U);
	sim_destroy(sim);
}

TEST(blocks_that_are_not_yet_whole_leave_the_disk_its_buffer)
{
	send_between_pauses("spool-size=256M", MEMORY * 5 / 4, 1700);
	send_between_pauses("spool-size=256M,priority=1:81,priority=2:82,priority=-1:83",
			    4 * MEMORY, 300);
}

TEST(a_failed_write_loses_nothing_that_was_paged)
{
	struct sim *sim = sim_create("spool-size=64M", MEMORY);
	struct rlimit limit;

	signal(SIGXFSZ, SIG_IGN);
	getrlimit(RLIMIT_FSIZE, &limit);
	assert_int_equal(
		setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 4 * (rlim_t)MIB, limit.rlim_max }), 0);
	burst(sim, 0, 40, 500 * KIB);
	setrlimit(RLIMIT_FSIZE, &limit);
	assert_false(scap_spool_state(sim->shard.paging.spool).works);
	sim_drain(sim);
	assert_got(sim, 0, 7, ~0U);
	assert_got(sim, 7, 33, HEAD);
	assert_int_equal(sim_count(sim, SCAP_REASON_SPOOL), 0);
	sim_destroy(sim);
}

TEST(a_damaged_block_is_never_delivered_and_the_count_stays_exact)
{
	struct sim *sim = sim_create("spool-size=64M", MEMORY);
	int fd = open(sim->spool_path, O_WRONLY);

	burst(sim, 0, 20, 500 * KIB);
	assert_int_equal(pwrite(fd, "damage", 6, 5 * MIB + 70000), 6);
	close(fd);
	sim_drain(sim);
	assert_got(sim, 0, 5, ~0U);
	assert_true(sim_count(sim, SCAP_REASON_SPOOL) > 3000);
	assert_int_equal(sim_count(sim, SCAP_REASON_SPOOL) + sim->served, sim->sent);
	burst(sim, 20, 5, 10 * KIB);
	sim_drain(sim);
	assert_got(sim, 20, 5, ~0U);
	sim_destroy(sim);
}

TEST(a_stop_leaves_exactly_the_unread_blocks)
{
	struct sim *sim = sim_create("spool-size=64M", MEMORY);
	int fd = open(sim->spool_path, O_RDONLY);
	struct scap_spool_survey survey;
	struct scap_error error;
	uint64_t on_disk;

	burst(sim, 0, 20, 500 * KIB);
	sim_serve(sim, 4000);
	on_disk = sim_status(sim).spool_packets;
	assert_in_range(on_disk, 1, sim_status(sim).counters.paged - 1);
	sim_destroy(sim);
	assert_true(scap_spool_survey(fd, "spool", &survey, &error));
	assert_int_equal(survey.packets.packets, on_disk);
	close(fd);
}

TEST(heads_lead_tails_by_no_more_than_the_engine_remembers)
{
	struct sim *sim = sim_create("spool-size=64M,engine-timeout=30s", MEMORY);

	burst(sim, 0, 20, 500 * KIB);
	/* For two minutes, heads alone would keep the engine busy. */
	for (int flow = 20; flow < 1220; flow++) {
		burst(sim, flow, 1, 2 * KIB);
		sim_wait(sim, 100);
		sim_serve(sim, 10);
	}
	while (sim_serve(sim, 10))
		sim_wait(sim, 100);
	assert_got(sim, 0, 1220, ~0U);
	assert_int_equal(sim_count(sim, SCAP_REASON_UNREASSEMBLED), 0);
	sim_destroy(sim);
}

TEST(a_flow_that_the_engine_has_forgotten_is_delivered_and_listed)
{
	struct sim *sim = sim_create(
		"spool-size=64M,engine-timeout=5s,priority=1:portrange 10010-20000", MEMORY);

	for (int flow = 0; flow < 3; flow++)
		sim_fetch(sim, flow, 0);
	sim_drain(sim);
	for (int flow = 0; flow < 3; flow++)
		sim_send(sim, flow, flow % 2, 2 * MIB);
	for (int flow = 10; flow < 110; flow++) {
		burst(sim, flow, 1, 2 * KIB);
		sim_wait(sim, 100);
		sim_serve(sim, 10);
	}
	sim_drain(sim);
	assert_int_equal(sim_count(sim, SCAP_REASON_UNREASSEMBLED), 3 * (2 * MIB / SIM_MSS + 1));
	for (int flow = 0; flow < 3; flow++)
		assert_int_equal(sim->flows[flow].got_in_all, 200 + 2 * MIB);
	sim_destroy(sim);
}

TEST(a_flow_that_was_idle_on_the_wire_is_not)
{
	struct sim *sim = sim_create("engine-timeout=5s", MEMORY);

	sim_fetch(sim, 0, 100);
	for (int flow = 1; flow < 10; flow++) {
		sim_drain(sim);
		sim_wait(sim, 1000);
		sim_fetch(sim, flow, 100);
	}
	sim_send(sim, 0, TO_SERVER, 100);
	sim_drain(sim);
	assert_int_equal(sim_count(sim, SCAP_REASON_UNREASSEMBLED), 0);
	sim_destroy(sim);
}

TEST(the_engine_may_not_idle_past_the_timeout_of_a_flow_in_its_batch)
{
	struct sim *sim = sim_create("engine-timeout=30s", MEMORY);
	struct scap_feed_packet *packet;
	uint64_t time_ns;

	sim_fetch(sim, 0, 10);
	sim_drain(sim);
	sim_wait(sim, 27000);
	sim_ack(sim, 0, TO_SERVER);
	assert_int_equal(scap_serve_take(&sim->shard, &packet, 1, 0), 1);
	time_ns = packet->frame.time_ns;
	assert_true(scap_shard_may_idle(&sim->shard, time_ns + 3 * SCAP_NS_PER_S, time_ns));
	assert_false(scap_shard_may_idle(&sim->shard, time_ns + 4 * SCAP_NS_PER_S, time_ns));
	sim_release(sim, packet, true);
	sim->served++;

	sim_ack(sim, 0, TO_SERVER);
	assert_int_equal(scap_serve_take(&sim->shard, &packet, 1, 0), 1);
	assert_true(scap_shard_may_idle(&sim->shard, time_ns + 4 * SCAP_NS_PER_S, time_ns));
	sim_release(sim, packet, true);
	sim->served++;
	sim_destroy(sim);
}

TEST(a_full_table_and_a_full_spool_keep_the_order)
{
	struct sim *sim = sim_create("spool-size=2M,max-flows=16", 8 * MEMORY);

	for (int flow = 0; flow < 300; flow++)
		sim_fetch(sim, flow, 20 * KIB);
	for (int flow = 0; flow < 300; flow++)
		sim_send(sim, flow, TO_CLIENT, 8 * KIB);
	for (int flow = 0; flow < 300; flow++) {
		sim_serve(sim, 20);
		sim_close(sim, flow);
	}
	sim_drain(sim);
	assert_true(sim_status(sim).counters.paged > 0);
	assert_got(sim, 0, 300, HEAD);
	sim_destroy(sim);
}

/* Whatever happens, the engine's view stays valid TCP and the counters add up. */
TEST(random_overload_with_a_spool_keeps_every_promise)
{
	static const char *const options[] = {
		"spool-size=64M",
		"spool-size=3M,cutoff=200K",
		"spool-size=6M,head=3K,spool-delay=4s",
		"spool-size=4M,priority=1:port 10001 or port 10002,priority=-2:ip6",
		"spool-size=8M,deliver=streams,batch-timeout=50ms",
		"spool-size=3M,watchdog-low=1ms",
	};
	struct scap_counters all = { 0 };

	for (uint64_t seed = 0, run = 0; run < 12; seed = ++run) {
		struct sim *sim = sim_create(options[run % 6], MEMORY);
		struct scap_status status;

		sim->segment_size = run % 2 ? SIM_MSS : SIM_FULL;
		for (int flow = 0; flow < 40; flow++) {
			sim->flows[flow].cost_ns = run % 6 == 5 && flow % 4 == 0 ? 20000000 : 0;
			sim->flows[flow].host = (uint32_t)flow % 8;
			sim_open(sim, flow);
		}
		for (int step = 0; step < 1500; step++) {
			sim_random_step(sim, &seed, 40);
			sim->disk_stalls = run >= 6 && step % 600 >= 400;
			if (run % 2)
				sim_serve(sim, (int)random_below(&seed, step % 500 < 400 ? 8 : 90));
			else if (step % 500 >= 400 || !random_below(&seed, 16))
				sim_read(sim, 60);
			sim_wait(sim, random_below(&seed, 20));
			sim_status(sim);
		}
		sim->disk_stalls = false;
		if (run % 4 < 2) {
			sim_calm_down(sim);
			assert_int_equal(sim_status(sim).counters.queued, 0);
		}
		status = sim_status(sim);
		assert_true(status.counters.paged > 0);
		scap_counters_add(&all, &status.counters);
		sim_destroy(sim);
	}
	assert_true(all.deferred && all.by_reason[SCAP_REASON_MEMORY] &&
		    all.by_reason[SCAP_REASON_OVERLOAD] && all.by_reason[SCAP_REASON_MERGED]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(calm_and_a_small_backlog_write_nothing),
		cmocka_unit_test(a_burst_of_twenty_times_the_memory_costs_only_delay),
		cmocka_unit_test(heads_and_high_priorities_are_paged_last_and_served_first),
		cmocka_unit_test(a_full_spool_cuts_tails_and_keeps_heads),
		cmocka_unit_test(
			the_status_says_what_has_closed_the_spool_until_the_overload_is_over),
		cmocka_unit_test(a_stalled_disk_cuts_tails_and_keeps_heads),
		cmocka_unit_test(blocks_that_are_not_yet_whole_leave_the_disk_its_buffer),
		cmocka_unit_test(a_failed_write_loses_nothing_that_was_paged),
		cmocka_unit_test(a_damaged_block_is_never_delivered_and_the_count_stays_exact),
		cmocka_unit_test(a_stop_leaves_exactly_the_unread_blocks),
		cmocka_unit_test(heads_lead_tails_by_no_more_than_the_engine_remembers),
		cmocka_unit_test(a_flow_that_the_engine_has_forgotten_is_delivered_and_listed),
		cmocka_unit_test(a_flow_that_was_idle_on_the_wire_is_not),
		cmocka_unit_test(the_engine_may_not_idle_past_the_timeout_of_a_flow_in_its_batch),
		cmocka_unit_test(a_full_table_and_a_full_spool_keep_the_order),
		cmocka_unit_test(random_overload_with_a_spool_keeps_every_promise),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
