/* SPDX-License-Identifier: GPL-2.0-only */
/* When a shard of the library gives a new connection to another shard's worker. */
#include <string.h>

#include "lib/streams/dispatch.h"
#include "tests/unit/unit.h"

enum { WORKERS = 16, RING_SIZE = 16384, TRIES = 2 * WORKERS };

static struct scap_worker workers[WORKERS];
static struct scap_dispatch dispatch;

/* The shard's own worker, the first, is far behind, but its long ring is mostly empty. */
static int set_up(void **state)
{
	const struct scap_crew crew = {
		.workers = workers, .count = WORKERS, .own_count = 1, .ring_size = RING_SIZE
	};

	(void)state;
	memset(workers, 0, sizeof(workers));
	memset(&dispatch, 0, sizeof(dispatch));
	assert_true(scap_dispatch_open(&dispatch, NULL, &crew));
	dispatch.channels[0].others.filled = RING_SIZE / 4;
	return 0;
}

static int tear_down(void **state)
{
	(void)state;
	scap_dispatch_close(&dispatch);
	return 0;
}

static unsigned int given_to(unsigned int worker)
{
	unsigned int count = 0;

	for (uint32_t hash = 0; hash < TRIES; hash++)
		count += scap_dispatch_choose(&dispatch, hash) == worker;
	return count;
}

TEST(an_idle_worker_takes_its_turn)
{
	assert_int_equal(given_to(WORKERS - 1), TRIES / (WORKERS - 1));
}

TEST(a_short_ring_that_is_half_full_gets_no_more_connections)
{
	struct scap_channel *channel = &dispatch.channels[WORKERS - 1];

	channel->others.filled = channel->others.size / 2;
	assert_int_equal(given_to(WORKERS - 1), 0);
	channel->others.filled = 0;
	channel->creations.filled = channel->creations.size / 2;
	assert_int_equal(given_to(WORKERS - 1), 0);
}

TEST(a_worker_that_is_stuck_in_a_creation_gets_no_more_connections)
{
	dispatch.channels[WORKERS - 1].stuck = true;
	assert_int_equal(given_to(WORKERS - 1), 0);
}

#define FRESH(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		FRESH(an_idle_worker_takes_its_turn),
		FRESH(a_short_ring_that_is_half_full_gets_no_more_connections),
		FRESH(a_worker_that_is_stuck_in_a_creation_gets_no_more_connections),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
