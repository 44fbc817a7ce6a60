/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Tells which worker of a feed gets which packet. SIGTERM ends the capture.
 *
 * usage: feed_placement OPTIONS FILE
 *
 * FILE gets a line "packet WORKER CRC" for each frame, and at the end "shard WORKER SEEN LOST" for
 * each shard. SIGUSR1 moves every bucket of worker 0 to worker 1, as parking it would.
 */
#include <err.h>
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <zlib.h>

#include "lib/feed/feed.h"

enum { MOST_WORKERS = 8 };

static struct scap_shard *shards[MOST_WORKERS];
static FILE *out;

static void say(enum scap_log_level level, const char *text)
{
	char thread[16] = "";

	(void)level;
	pthread_getname_np(pthread_self(), thread, sizeof(thread));
	if (strcmp(thread, "scap-intake") == 0)
		errx(1, "an intake has written to the log: %s", text);
	puts(text);
	fflush(stdout);
}

static void *work(void *argument)
{
	struct scap_shard **shard = argument;
	const struct scap_feed_packet *packet;
	int count;

	while ((count = scap_shard_receive(*shard, &packet, 1, 100)) >= 0) {
		if (!count)
			continue;
		fprintf(out, "packet %td %lu\n", shard - shards,
			crc32(0, packet->frame.data, packet->frame.captured_len));
		scap_shard_finalize(*shard, packet, SCAP_VERDICT_INSPECTED);
	}
	return NULL;
}

static void park_first_worker(struct scap_routes *routes)
{
	for (uint32_t bucket = 0; bucket < SCAP_ROUTE_BUCKETS; bucket++)
		if (scap_route_shard(routes, bucket) == 0)
			scap_route_move(routes, bucket, 1);
	say(SCAP_LOG_NOTICE, "the buckets have moved");
}

static void report(unsigned int worker)
{
	struct scap_status status;

	scap_shard_status(shards[worker], &status);
	fprintf(out, "shard %u %" PRIu64 " %" PRIu64 "\n", worker, status.counters.seen,
		scap_counters_total(&status.counters, SCAP_LOST));
}

int main(int argc, char **argv)
{
	pthread_t threads[MOST_WORKERS];
	struct scap_options options;
	struct scap_error error;
	struct scap_feed *feed;
	unsigned int workers;
	sigset_t signals;
	int number;

	sigemptyset(&signals);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGUSR1);
	pthread_sigmask(SIG_BLOCK, &signals, NULL);
	scap_options_init(&options);
	if (argc != 3 || !scap_options_parse(&options, argv[1], &error) ||
	    options.threads > MOST_WORKERS)
		errx(2, "usage: feed_placement OPTIONS FILE");
	out = fopen(argv[2], "w");
	if (!out)
		err(1, "%s", argv[2]);
	feed = scap_feed_open(&options, say, &error);
	if (!feed || !scap_feed_start(feed, &error))
		errx(1, "%s", error.text);
	workers = (unsigned int)scap_feed_options(feed)->threads;
	for (unsigned int i = 0; i < workers; i++) {
		shards[i] = scap_feed_shard(feed, i);
		pthread_create(&threads[i], NULL, work, &shards[i]);
	}
	say(SCAP_LOG_NOTICE, "ready");
	while (sigwait(&signals, &number) == 0 && number == SIGUSR1)
		park_first_worker(scap_feed_routes(feed));
	scap_feed_stop(feed);
	for (unsigned int i = 0; i < workers; i++)
		pthread_join(threads[i], NULL);
	scap_feed_finish(feed);
	for (unsigned int i = 0; i < workers; i++)
		report(i);
	scap_feed_close(feed);
	return fclose(out) != 0;
}
