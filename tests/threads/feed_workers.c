/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Uses a live feed from many threads at once, as Suricata does: workers that alert, bypass and are
 * slow, and a manager that reads counters, reloads rules and follows bypassed flows.
 *
 * usage: feed_workers OPTIONS
 *
 * The workers stand still until SIGUSR1. SIGTERM ends the capture.
 */
#include <err.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "lib/feed/feed.h"
#include "tests/spin.h"

enum { MOST_WORKERS = 8, BATCH = 4, MOST_BYPASSES = 64, ROUNDS_PER_RELOAD = 50 };

#define SLOW_NS (45 * SCAP_NS_PER_MS)

static struct scap_feed *feed;

static atomic_bool released;

static pthread_mutex_t bypass_lock = PTHREAD_MUTEX_INITIALIZER;
static struct scap_bypass bypasses[MOST_BYPASSES];
static int bypass_count;

static bool says(const struct scap_feed_packet *packet, const char *word)
{
	return memmem(packet->frame.data, packet->frame.captured_len, word, strlen(word)) != NULL;
}

static void inspect(struct scap_shard *shard, const struct scap_feed_packet *packet)
{
	if (says(packet, "SLOW"))
		spin_for(SLOW_NS);
	if (says(packet, "MARKER"))
		scap_shard_promote(shard, packet);
	if (says(packet, "VERDICT")) {
		pthread_mutex_lock(&bypass_lock);
		if (bypass_count < MOST_BYPASSES)
			bypass_count += scap_shard_bypass(shard, packet, &bypasses[bypass_count]);
		else
			scap_shard_bypass(shard, packet, NULL);
		pthread_mutex_unlock(&bypass_lock);
	}
}

static void *work(void *shard)
{
	const struct scap_feed_packet *packets[BATCH];
	int count;

	while (!released)
		usleep(10000);
	while ((count = scap_shard_receive(shard, packets, BATCH, 100)) >= 0)
		for (int i = 0; i < count; i++) {
			inspect(shard, packets[i]);
			scap_shard_finalize(shard, packets[i], SCAP_VERDICT_INSPECTED);
		}
	return NULL;
}

static void follow_bypasses(void)
{
	pthread_mutex_lock(&bypass_lock);
	for (int i = 0; i < bypass_count; i++)
		if (scap_bypass_totals(&bypasses[i]).packets[1])
			scap_bypass_end(&bypasses[i]);
	pthread_mutex_unlock(&bypass_lock);
}

static void manage(const sigset_t *signals)
{
	const struct timespec round = { .tv_nsec = 10 * SCAP_NS_PER_MS };
	struct scap_status status;
	int number;

	for (int rounds = 1; (number = sigtimedwait(signals, NULL, &round)) != SIGTERM; rounds++) {
		if (number == SIGUSR1)
			released = true;
		scap_feed_status(feed, &status);
		scap_shard_status(scap_feed_shard(feed, 0), &status);
		follow_bypasses();
		if (rounds % ROUNDS_PER_RELOAD == 0)
			scap_feed_reload_rules(feed, NULL, NULL);
	}
}

int main(int argc, char **argv)
{
	pthread_t threads[MOST_WORKERS];
	struct scap_options options;
	struct scap_error error;
	unsigned int workers;
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGUSR1);
	pthread_sigmask(SIG_BLOCK, &signals, NULL);
	scap_options_init(&options);
	if (argc != 2 || !scap_options_parse(&options, argv[1], &error))
		errx(2, "usage: feed_workers OPTIONS");
	feed = scap_feed_open(&options, NULL, &error);
	if (!feed)
		errx(1, "%s", error.text);
	workers = (unsigned int)scap_feed_options(feed)->threads;
	if (workers > MOST_WORKERS)
		errx(2, "at most %d threads", MOST_WORKERS);
	if (!scap_feed_start(feed, &error))
		errx(1, "%s", error.text);
	for (unsigned int i = 0; i < workers; i++)
		pthread_create(&threads[i], NULL, work, scap_feed_shard(feed, i));
	puts("ready");
	fflush(stdout);
	manage(&signals);
	released = true;
	scap_feed_stop(feed);
	for (unsigned int i = 0; i < workers; i++)
		pthread_join(threads[i], NULL);
	scap_feed_finish(feed);
	scap_feed_close(feed);
	return 0;
}
