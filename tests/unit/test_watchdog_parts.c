/* SPDX-License-Identifier: GPL-2.0-only */
/* The watchdog's timer, stopwatch and marks, each by itself. */
#include <sys/mman.h>
#include <unistd.h>

#include "lib/base/system.h"
#include "lib/watchdog/marks.h"
#include "lib/watchdog/stopwatch.h"
#include "tests/spin.h"
#include "tests/unit/unit.h"

#define US 1000ULL
#define MS (1000 * US)
#define MIB ((size_t)1 << 20)

static const struct scap_hash_secret secret = { { 5, 6 } };

/* Equation 6.2 of the dissertation: the chance that one interval lies within one packet. */
TEST(intervals_catch_packets_as_the_equation_says)
{
	const double low = 50, high = 1000;

	for (int d = 200; d <= 500; d += 150) {
		double chance = (d - low) * (d - low) / (2 * d * (high - low));
		struct scap_timer timer;
		int caught = 0;

		scap_timer_init(&timer, 50 * US, 1000 * US, &secret);
		for (int i = 0; i < 400000; i++)
			caught += scap_timer_catches(&timer, (uint64_t)d * US);
		/* Three expiries within one packet are two such intervals, and one catch. */
		assert_in_range(caught, 0.85 * chance * (double)timer.draws,
				1.03 * chance * (double)timer.draws);
		assert_in_range(400000ULL * (uint64_t)d / timer.draws, 520, 530);
	}
}

TEST(nothing_under_low_is_caught_and_everything_over_twice_high)
{
	struct scap_timer timer, other;

	scap_timer_init(&timer, MS, 0, &secret);
	for (int i = 0; i < 10000; i++) {
		assert_false(scap_timer_catches(&timer, MS - 1));
		assert_true(scap_timer_catches(&timer, 8 * MS));
	}
	scap_timer_init(&timer, MS, 0, &secret);
	scap_timer_init(&other, MS, 0, &(struct scap_hash_secret){ { 5, 7 } });
	assert_int_not_equal(timer.left_ns, other.left_ns);
}

TEST(low_is_learnt_within_its_bounds_unless_it_is_set)
{
	static const uint64_t usual[] = { 10 * US, 900 * US, 4 * MS },
			      least[] = { MS, 1800 * US, 5 * MS };

	for (int i = 0; i < 3; i++) {
		struct scap_timer learnt, set;

		scap_timer_init(&learnt, 0, 0, &secret);
		scap_timer_init(&set, 300 * US, 0, &secret);
		for (int packet = 0; packet < 10000; packet++) {
			uint64_t cost_ns = packet % 100 ? 5 * US : usual[i];

			scap_timer_learn_low(&learnt, cost_ns);
			scap_timer_learn_low(&set, cost_ns);
		}
		assert_in_range(learnt.low_ns, least[i], least[i] * 5 / 4);
		assert_int_equal(set.low_ns, 300 * US);
	}
}

TEST(the_stopwatch_counts_cpu_and_not_sleep)
{
	struct scap_stopwatch stopwatch = { 0 };
	uint64_t before_ns = scap_clock_ns(CLOCK_THREAD_CPUTIME_ID), measured_ns;

	scap_stopwatch_start(&stopwatch);
	usleep(50000);
	measured_ns = scap_stopwatch_stop(&stopwatch);
	assert_true(measured_ns <= scap_clock_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns);
	scap_stopwatch_start(&stopwatch);
	before_ns = scap_clock_ns(CLOCK_THREAD_CPUTIME_ID);
	while (scap_clock_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns < 5 * MS)
		continue;
	assert_true(scap_stopwatch_stop(&stopwatch) >= 5 * MS - SCAP_STOPWATCH_GRAIN_NS);
}

/* The kernel's time in page faults is the thread's CPU time, just as its own work is. */
TEST(the_stopwatch_tells_work_from_a_storm_of_page_faults)
{
	struct scap_stopwatch stopwatch = { 0 };
	void *pages;

	scap_stopwatch_start(&stopwatch);
	pages = mmap(NULL, 64 * MIB, PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
	assert_true(scap_stopwatch_stop(&stopwatch) > SCAP_STOPWATCH_GRAIN_NS);
	assert_true(stopwatch.may_be_pause);
	assert_int_equal(munmap(pages, 64 * MIB), 0);

	scap_stopwatch_start(&stopwatch);
	spin_for(200 * MS);
	scap_stopwatch_stop(&stopwatch);
	assert_false(stopwatch.may_be_pause);
}

/* As the first charge of another connection. */
static enum scap_mark charge_anew(struct scap_marks *marks, const struct scap_charge *charge,
				  struct scap_client *client)
{
	return scap_marks_charge(marks, charge, &(struct scap_liability){ 0 }, client);
}

TEST(marks_take_repeats_decay_and_outlast_a_crowd)
{
	union scap_flow_key key = { .address = { { 1 }, { 2 } }, .ip_version = 4 }, crowd = key;
	struct scap_error error;
	struct scap_marks *marks = scap_marks_create(60000, &secret, &error);
	struct scap_timer timer;
	struct scap_charge charge = { .flow = &key,
				      .effort = { 0, 1000 },
				      .offence_ns = 20 * MS,
				      .timer = &timer,
				      .contended = true };
	struct scap_client client;

	scap_timer_init(&timer, MS, 0, &secret);
	for (int i = 1; i <= 100; i++)
		assert_int_equal(charge_anew(marks, &charge, &client),
				 i == SCAP_OFFENCES_TO_MARK ? SCAP_MARK_OFFENDER : SCAP_MARK_NONE);
	assert_int_equal(client.offence_ns, SCAP_OFFENCES_TO_MARK * (20 * MS));
	charge = (struct scap_charge){
		.flow = &crowd, .effort = { 10 * US, 1000 }, .timer = &timer, .contended = true
	};
	for (uint64_t host = 3; host < 20ULL * SCAP_MARKS_SIZE; host++) {
		crowd.address[0][0] = host;
		assert_int_equal(charge_anew(marks, &charge, &client), SCAP_MARK_NONE);
	}
	assert_int_equal(scap_marks_look(marks, &key, 0, 119000), SCAP_MARK_OFFENDER);
	assert_int_equal(scap_marks_look(marks, &key, 1, 119000), SCAP_MARK_NONE);
	assert_int_equal(scap_marks_look(marks, &key, 0, 121000), SCAP_MARK_NONE);
	scap_marks_destroy(marks);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(intervals_catch_packets_as_the_equation_says),
		cmocka_unit_test(nothing_under_low_is_caught_and_everything_over_twice_high),
		cmocka_unit_test(low_is_learnt_within_its_bounds_unless_it_is_set),
		cmocka_unit_test(the_stopwatch_counts_cpu_and_not_sleep),
		cmocka_unit_test(the_stopwatch_tells_work_from_a_storm_of_page_faults),
		cmocka_unit_test(marks_take_repeats_decay_and_outlast_a_crowd),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
