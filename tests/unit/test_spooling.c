/* SPDX-License-Identifier: GPL-2.0-only */
/* Stopping a feed's pagers. */
#include "lib/feed/run/state.h"
#include "tests/unit/simulation.h"
#include "tests/unit/unit.h"

#define SHARDS 2

static void *wait_for_disk(void *disk)
{
	sem_wait(disk);
	return NULL;
}

TEST(a_pager_that_hangs_does_not_keep_the_others_running)
{
	static struct scap_feed feed;
	struct scap_pager pagers[SHARDS];
	struct sim *sims[SHARDS];
	struct scap_error error;
	sem_t disk;

	for (int i = 0; i < SHARDS; i++) {
		sims[i] = sim_create("spool-size=4M", (size_t)2 << 20);
		assert_true(scap_pager_init(&pagers[i], &sims[i]->shard, &error));
	}
	feed.pagers = pagers;
	feed.pager_count = SHARDS;

	sem_init(&disk, 0, 0);
	assert_int_equal(pthread_create(&pagers[0].threads[0], NULL, wait_for_disk, &disk), 0);
	pagers[0].running = 1;
	assert_true(scap_pager_start(&pagers[1], &error));
	scap_spooling_stop(&feed);
	assert_true(feed.disk_hangs);
	assert_true(pagers[1].stops);

	sem_post(&disk);
	for (int i = 0; i < SHARDS; i++) {
		assert_true(scap_pager_stop(&pagers[i]));
		scap_pager_destroy(&pagers[i]);
		sim_destroy(sims[i]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_pager_that_hangs_does_not_keep_the_others_running),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
