/* SPDX-License-Identifier: GPL-2.0-only */
/* Triage in the feed. The simulated engine finds no attack that spans a gap. */
#include <string.h>

#include "tests/unit/simulation.h"
#include "tests/unit/unit.h"

#define KIB 1024U
#define MIB (1024 * KIB)

/* Leaves flow 0 cut, with an engine that never catches up by itself. */
static struct sim *overloaded(const char *options)
{
	struct sim *sim = sim_create(options, 2 * MIB);

	sim_fetch(sim, 0, 3 * MIB);
	return sim;
}

TEST(an_attack_past_the_cutoff_is_rescued_wherever_it_is_divided)
{
	struct sim *sim = overloaded("triage,");
	const size_t count = sizeof(SIM_ATTACK) - 1;
	struct scap_status status;

	for (size_t at = 0; at < count; at += 3) {
		sim_attack(sim, 0, TO_CLIENT, at);
		sim_send(sim, 0, TO_CLIENT, 300 * KIB);
	}
	status = sim_status(sim);
	assert_int_equal(status.step, SCAP_STEP_TRIAGE);
	assert_int_equal(status.literals, 1);
	assert_int_equal(status.counters.rescues, (count + 2) / 3);
	assert_int_equal(scap_counters_total(&status.counters, SCAP_SHED),
			 status.counters.by_reason[SCAP_REASON_SCANNED]);
	sim_close(sim, 0);
	sim_drain(sim);
	assert_int_equal(sim->flows[0].attacks, (count + 2) / 3);
	assert_int_equal(sim->largest, SIM_MSS);
	assert_int_equal(sim->flows[0].fins, 2);
	sim_destroy(sim);
}

/* The bytes are a whole TLS record if they are framed. */
static void randomize(uint8_t *bytes, uint32_t len, uint64_t *seed, bool framed)
{
	for (size_t i = 0; i < len; i++)
		bytes[i] = (uint8_t)random_below(seed, 256);
	if (framed) {
		scap_put32(bytes, 0x17030300);
		scap_put16(bytes + 3, (uint16_t)(len - 5));
	}
}

static void plant(uint8_t *bytes, const char *text)
{
	for (size_t i = 0; text[i]; i++)
		bytes[i] = (uint8_t)text[i];
}

static void send_random(struct sim *sim, uint64_t *seed, bool framed, const char *text)
{
	uint8_t bytes[SIM_MSS];

	randomize(bytes, sizeof(bytes), seed, framed);
	plant(bytes + 700, text);
	sim_write(sim, 0, TO_CLIENT, bytes, sizeof(bytes));
}

TEST(ciphertext_is_spared_the_scan_but_an_attack_in_its_records_is_found)
{
	for (int framed = 0; framed < 2; framed++) {
		struct sim *sim = overloaded("triage,");
		int64_t credit = sim->shard.scan.scan_credit;
		uint64_t seed = 1;

		for (int i = 0; i < 200; i++)
			send_random(sim, &seed, framed, "");
		if (framed)
			assert_in_range(credit - sim->shard.scan.scan_credit, 50 * SIM_MSS,
					70 * SIM_MSS);
		else
			assert_int_equal(credit - sim->shard.scan.scan_credit, 200 * SIM_MSS);
		send_random(sim, &seed, framed, SIM_ATTACK);
		assert_int_equal(sim_shed(sim), sim_count(sim, SCAP_REASON_SCANNED));
		sim_drain(sim);
		assert_int_equal(sim->flows[0].attacks, 1);
		sim_destroy(sim);
	}
}

/* Sends a random segment, and returns true if it was charged less than a scan. */
static bool is_spared(struct sim *sim, int flow, uint64_t *seed, bool framed)
{
	int64_t credit = sim->shard.scan.scan_credit;
	uint8_t bytes[SIM_MSS];

	randomize(bytes, sizeof(bytes), seed, framed);
	sim_write(sim, flow, TO_CLIENT, bytes, sizeof(bytes));
	assert_true(sim->shard.scan.scan_credit < credit);
	return credit - sim->shard.scan.scan_credit < SIM_MSS;
}

static struct sim *overloaded_with_tls(uint64_t *seed)
{
	struct sim *sim = overloaded("triage,");

	for (int i = 0; i < 5; i++)
		send_random(sim, seed, true, "");
	assert_true(is_spared(sim, 0, seed, true));
	return sim;
}

/* Sends bytes that begin so far before where the server stands. */
static void write_behind(struct sim *sim, uint32_t behind, const uint8_t *bytes, uint32_t len)
{
	uint32_t *sent = &sim->flows[0].sent[TO_CLIENT], before = *sent;

	sim->flows[0].has_strays = true;
	*sent -= behind;
	sim_write(sim, 0, TO_CLIENT, bytes, len);
	*sent = SCAP_MAX(*sent, before);
}

TEST(no_stray_bytes_hide_an_attack_that_is_divided_inside_a_record)
{
	enum { REPEATED, CORRUPT, EARLY, EARLY_AND_DIFFERENT, TRICKS };
	const uint32_t last = 5 + sizeof(SIM_ATTACK) - 2;

	for (int trick = 0; trick < TRICKS; trick++) {
		uint64_t seed = 1;
		struct sim *sim = overloaded_with_tls(&seed);
		uint32_t early = trick >= EARLY;
		uint8_t record[200];

		randomize(record, sizeof(record), &seed, true);
		plant(record + 5, SIM_ATTACK);
		sim_write(sim, 0, TO_CLIENT, record, last);
		if (trick == REPEATED)
			write_behind(sim, 9, record + last - 9, 1);
		if (trick == CORRUPT)
			sim_stray(sim, (struct sim_stray){ .direction = TO_CLIENT,
							   .text = "\xff",
							   .corrupt = true });
		if (trick == EARLY_AND_DIFFERENT)
			record[last - 1] = 0xff;
		write_behind(sim, early, record + last - early, 64 + early);
		assert_int_equal(sim_status(sim).counters.rescues, 1);
		sim_destroy(sim);
	}
}

#define JOINED 4000

TEST(a_clear_run_costs_the_scan_of_only_its_part_of_a_joined_payload)
{
	uint64_t seed = 1;
	struct sim *sim = overloaded_with_tls(&seed);
	int64_t credit = sim->shard.scan.scan_credit;
	uint8_t record[JOINED];

	randomize(record, JOINED, &seed, true);
	plant(record + JOINED - 100, "a run that is no attack");
	sim_write(sim, 0, TO_CLIENT, record, JOINED);
	assert_in_range(credit - sim->shard.scan.scan_credit, JOINED / 4 + 1, JOINED / 2);
	sim_destroy(sim);
}

TEST(an_attack_is_found_wherever_the_slices_of_a_joined_payload_divide_it)
{
	for (uint32_t at = 1448 - sizeof(SIM_ATTACK); at <= 1448; at++) {
		uint64_t seed = 1;
		struct sim *sim = overloaded_with_tls(&seed);
		uint8_t record[JOINED];

		randomize(record, JOINED, &seed, true);
		plant(record + at, SIM_ATTACK);
		sim_write(sim, 0, TO_CLIENT, record, JOINED);
		assert_int_equal(sim_status(sim).counters.rescues, 1);
		sim_destroy(sim);
	}
}

static const uint8_t ssh_banner[] = "SSH-2.0-Example\r\n", ssh_new_keys[] = { 0, 0, 0, 12, 10, 21 };

TEST(an_ssh_banner_counts_neither_in_a_tail_nor_as_a_repeat_of_the_start)
{
	for (int repeats = 0; repeats < 2; repeats++) {
		struct sim *sim = sim_create("triage,", 2 * MIB);
		uint64_t seed = 1;

		/* The start then lies too far back for its distance to show a retransmission. */
		sim_fetch(sim, 0, 6 * MIB);
		write_behind(sim, repeats ? sim->flows[0].sent[TO_CLIENT] : 0, ssh_banner,
			     sizeof(ssh_banner));
		sim_write(sim, 0, TO_CLIENT, ssh_new_keys, sizeof(ssh_new_keys));
		for (int i = 0; i < 10; i++)
			assert_false(is_spared(sim, 0, &seed, false));
		sim_destroy(sim);
	}
}

TEST(an_ssh_banner_at_the_start_counts_unless_it_is_corrupt)
{
	for (int corrupt = 0; corrupt < 2; corrupt++) {
		struct sim *sim = overloaded("triage,");
		uint8_t bytes[SIM_MSS];
		uint64_t seed = 1;

		sim_open(sim, 1);
		if (corrupt)
			sim_stray(sim, (struct sim_stray){ .flow = 1,
							   .direction = TO_CLIENT,
							   .text = (const char *)ssh_banner,
							   .corrupt = true });
		sim_say(sim, 1, TO_CLIENT, corrupt ? "HTTP/1.1" : (const char *)ssh_banner, "");
		sim_write(sim, 1, TO_CLIENT, ssh_new_keys, sizeof(ssh_new_keys));
		for (int i = 0; i < 1000; i++) {
			randomize(bytes, sizeof(bytes), &seed, false);
			sim_write(sim, 1, TO_CLIENT, bytes, sizeof(bytes));
		}
		assert_int_equal(is_spared(sim, 1, &seed, false), !corrupt);
		sim_destroy(sim);
	}
}

TEST(a_corrupt_or_repeated_segment_does_not_end_the_records)
{
	for (int corrupt = 0; corrupt < 2; corrupt++) {
		uint64_t seed = 1;
		struct sim *sim = overloaded_with_tls(&seed);

		sim_stray(sim, (struct sim_stray){ .direction = TO_CLIENT,
						   .ahead = corrupt ? 0 : -1,
						   .text = "no header",
						   .corrupt = corrupt });
		assert_true(is_spared(sim, 0, &seed, true));
		sim_destroy(sim);
	}
}

TEST(without_triage_it_is_missed_and_said_to_be)
{
	struct sim *sim = overloaded("");

	sim_attack(sim, 0, TO_CLIENT, 0);
	assert_int_equal(sim_status(sim).step, SCAP_STEP_SHED);
	sim_drain(sim);
	assert_int_equal(sim->flows[0].attacks, 0);
	assert_int_equal(sim_count(sim, SCAP_REASON_SCANNED), 0);
	sim_destroy(sim);
}

TEST(no_attack_falls_between_what_is_delivered_and_what_is_scanned)
{
	for (uint32_t segments = 10; segments < 22; segments++) {
		struct sim *sim = sim_create("triage,max-delay=1s", 8 * MIB);

		sim_fetch(sim, 0, segments * SIM_MSS);
		sim_attack(sim, 0, TO_CLIENT, 9);
		sim_send(sim, 0, TO_CLIENT, 100 * KIB);
		sim_wait(sim, 250);
		sim_serve_heads(sim);
		sim_wait(sim, 1000);
		sim_drain(sim);
		assert_true(sim_count(sim, SCAP_REASON_SCANNED) > 0);
		assert_int_equal(sim->flows[0].attacks, 1);
		sim_destroy(sim);
	}
}

TEST(a_queued_tail_that_is_pushed_out_is_scanned_too)
{
	struct sim *sim = sim_create("triage,", 2 * MIB);

	sim_fetch(sim, 0, 500 * KIB);
	sim_attack(sim, 0, TO_CLIENT, 5);
	sim_send(sim, 0, TO_CLIENT, 3 * MIB);
	sim_attack(sim, 0, TO_CLIENT, 5);
	for (int flow = 1; flow < 60; flow++)
		sim_fetch(sim, flow, 14 * KIB);
	sim_attack(sim, 0, TO_CLIENT, 5);
	sim_drain(sim);
	assert_true(sim->flows[0].got[TO_CLIENT] < 100 * KIB);
	assert_int_equal(sim->flows[0].attacks, 3);
	sim_destroy(sim);
}

TEST(a_flow_full_of_hits_keeps_to_the_budget_and_leaves_room_for_others)
{
	struct sim *sim = sim_create("triage,", 4 * MIB);
	uint32_t before;

	sim_fetch(sim, 0, 5 * MIB);
	sim_fetch(sim, 1, MIB);
	sim_drain(sim);
	before = sim->flows[0].got[TO_CLIENT];
	sim_fetch(sim, 2, 5 * MIB);
	for (int i = 0; i < 2000; i++)
		sim_say(sim, 0, TO_CLIENT, SIM_ATTACK, "");
	sim_attack(sim, 1, TO_CLIENT, 0);
	sim_drain(sim);
	assert_true(sim->flows[0].got[TO_CLIENT] - before < 2000 * SIM_MSS / 5);
	assert_int_equal(sim->flows[1].attacks, 1);
	sim_destroy(sim);
}

TEST(beyond_its_rate_scanning_gives_way_to_the_cutoff_and_comes_back)
{
	struct sim *sim = overloaded("triage,triage-rate=1M");

	assert_int_equal(sim_status(sim).step, SCAP_STEP_SHED);
	assert_true(sim_count(sim, SCAP_REASON_OVERLOAD) > 0);
	sim_attack(sim, 0, TO_CLIENT, 0);
	sim_serve(sim, 40);
	sim_wait(sim, 1100);
	sim_attack(sim, 0, TO_CLIENT, 0);
	sim_drain(sim);
	assert_int_equal(sim->flows[0].attacks, 1);
	sim_destroy(sim);
}

TEST(a_hit_keeps_its_context_when_memory_is_full)
{
	for (uint32_t segments = 12; segments < 40; segments += 3) {
		struct sim *sim = sim_create("triage,cutoff-jitter=0,priority=1:22", 2 * MIB);

		sim_fetch(sim, 0, segments * SIM_MSS);
		sim_attack(sim, 0, TO_CLIENT, 9);
		sim_send(sim, 0, TO_CLIENT, 900 * KIB);
		for (int flow = 1; !sim_count(sim, SCAP_REASON_SCANNED); flow++) {
			sim->flows[flow].server_port = 22;
			sim_fetch(sim, flow, 14 * KIB);
		}
		sim_drain(sim);
		assert_int_equal(sim->flows[0].attacks, 1);
		sim_destroy(sim);
	}
}

TEST(a_dry_run_scans_but_changes_nothing)
{
	struct sim *sim = sim_create("triage,dry-run,max-delay=1s", 8 * MIB);

	sim_fetch(sim, 0, 100 * KIB);
	sim_wait(sim, 900);
	sim_send(sim, 0, TO_CLIENT, 100 * KIB);
	sim_drain(sim);
	sim_attack(sim, 0, TO_CLIENT, 4);
	sim_drain(sim);
	assert_int_equal(sim_status(sim).counters.rescues, 1);
	assert_int_equal(sim_count(sim, SCAP_REASON_ORIGINAL), sim->sent);
	sim_destroy(sim);
}

static void random_step(struct sim *sim, uint64_t *seed, int *planted)
{
	int flow = (int)random_below(seed, 12), direction = random_below(seed, 8) != 0;

	sim_send(sim, flow, direction, 1 + random_below(seed, 60000));
	if (!random_below(seed, 40)) {
		sim_attack(sim, flow, direction, random_below(seed, sizeof(SIM_ATTACK) - 1));
		++*planted;
	}
	if (!random_below(seed, 30))
		sim_say(sim, flow, TO_SERVER, "GET /", "");
	if (!random_below(seed, 200))
		sim->alert_flow = flow;
	if (!random_below(seed, 100)) {
		sim_close(sim, flow);
		sim_open(sim, flow);
	}
}

/* An attack is missed only if the counters own up to bytes that were not even scanned. */
TEST(random_overload_keeps_the_engine_in_step_and_finds_the_attacks)
{
	static const char *const options[] = { "triage,", "triage,max-delay=1s,head=3K",
					       "triage,spool-size=2M", "triage,renewed-heads=0",
					       "triage,deliver=streams,batch-timeout=50ms" };
	int complete_runs = 0;

	for (uint64_t seed = 0, run = 0; run < 15; seed = ++run) {
		struct sim *sim = sim_create(options[run % 5], 4 * MIB);
		int planted = 0, found = 0;

		for (int flow = 0; flow < 12; flow++)
			sim_open(sim, flow);
		for (int step = 0; step < 1000; step++) {
			random_step(sim, &seed, &planted);
			if (run % 2 || sim->alert_flow >= 0)
				sim_serve(sim, step % 500 < 450 ? 16 : 200);
			else if (step % 500 >= 450 || sim->served < 16 * (uint64_t)step)
				sim_read(sim, step % 500 < 450 ? 20 : 200);
			sim_wait(sim, random_below(&seed, step % 500 < 480 ? 10 : 300));
			sim_status(sim);
		}
		sim_drain(sim);
		for (int flow = 0; flow < 12; flow++)
			found += sim->flows[flow].attacks;
		assert_true(sim_count(sim, SCAP_REASON_SCANNED) > 0);
		if (sim_count(sim, SCAP_REASON_SCANNED) ==
		    scap_counters_total(&sim->shard.store.counters, SCAP_SHED)) {
			assert_true(found >= planted);
			complete_runs++;
		}
		sim_destroy(sim);
	}
	assert_true(complete_runs >= 5);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_attack_past_the_cutoff_is_rescued_wherever_it_is_divided),
		cmocka_unit_test(
			ciphertext_is_spared_the_scan_but_an_attack_in_its_records_is_found),
		cmocka_unit_test(no_stray_bytes_hide_an_attack_that_is_divided_inside_a_record),
		cmocka_unit_test(a_clear_run_costs_the_scan_of_only_its_part_of_a_joined_payload),
		cmocka_unit_test(
			an_attack_is_found_wherever_the_slices_of_a_joined_payload_divide_it),
		cmocka_unit_test(
			an_ssh_banner_counts_neither_in_a_tail_nor_as_a_repeat_of_the_start),
		cmocka_unit_test(an_ssh_banner_at_the_start_counts_unless_it_is_corrupt),
		cmocka_unit_test(a_corrupt_or_repeated_segment_does_not_end_the_records),
		cmocka_unit_test(without_triage_it_is_missed_and_said_to_be),
		cmocka_unit_test(no_attack_falls_between_what_is_delivered_and_what_is_scanned),
		cmocka_unit_test(a_queued_tail_that_is_pushed_out_is_scanned_too),
		cmocka_unit_test(
			a_flow_full_of_hits_keeps_to_the_budget_and_leaves_room_for_others),
		cmocka_unit_test(beyond_its_rate_scanning_gives_way_to_the_cutoff_and_comes_back),
		cmocka_unit_test(a_hit_keeps_its_context_when_memory_is_full),
		cmocka_unit_test(a_dry_run_scans_but_changes_nothing),
		cmocka_unit_test(random_overload_keeps_the_engine_in_step_and_finds_the_attacks),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
