/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A capture without an engine. SIGTERM or its file's end ends it, and it prints what it has
 * counted.
 *
 * usage: feed_client copy|drop|feed OPTIONS
 *
 * feed takes every packet as an adapter does. copy only moves each frame out of the ring.
 * drop has a socket filter that drops every packet unseen, which no cutoff can beat.
 */
#include <err.h>
#include <inttypes.h>
#include <linux/if_ether.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/system.h"
#include "lib/feed/feed.h"
#include "lib/source/packet_socket.h"

/* It is the path of a packet that is measured, and no file is to be left on the machine. */
#define SETTINGS "backend=afpacket,threads=1,spool-size=0,ledger=none,stats-file=none"

enum { BATCH = 64, TIMEOUT_MS = 100, COPIES_SIZE = 512 * 1024, MOST_WORKERS = 2 };

static volatile sig_atomic_t stopping;

static void on_signal(int number)
{
	stopping = number;
}

static void announce(void)
{
	signal(SIGTERM, on_signal);
	puts("ready");
	fflush(stdout);
}

static void report(uint64_t delivered, uint64_t kernel_dropped, uint64_t lost)
{
	printf("{\"delivered\":%" PRIu64 ",\"kernel_dropped\":%" PRIu64 ",\"lost\":%" PRIu64 "}\n",
	       delivered, kernel_dropped, lost);
}

static void copy_all(const struct scap_options *options)
{
	static uint8_t copies[COPIES_SIZE];
	struct scap_source_config config = { .name = options->interface,
					     .backend = SCAP_BACKEND_AFPACKET,
					     .ring_size = scap_options_ring_size(options) };
	struct scap_error error;
	struct scap_source *source = scap_source_open(&config, &error);
	struct scap_frame frames[BATCH];
	uint64_t copied = 0;

	if (!source || !source->ops->start(source, &error))
		errx(1, "%s", error.text);
	announce();
	while (!stopping) {
		int count = source->ops->read(source, 0, frames, BATCH, TIMEOUT_MS, &error);
		size_t at = 0;

		if (count < 0)
			errx(1, "%s", error.text);
		/* A batch comes from one block of the ring, so it fits. */
		for (int i = 0; i < count; i++) {
			memcpy(copies + at, frames[i].data, frames[i].captured_len);
			at += frames[i].captured_len;
		}
		__asm__ volatile("" : : "r"(copies) : "memory");
		copied += (uint64_t)count;
	}
	report(copied, 0, source->losses[0].overflowed.packets);
	source->ops->close(source);
}

static void drop_all(const struct scap_options *options)
{
	int fd = scap_packet_socket_open();

	if (fd < 0 || !scap_packet_socket_mute(fd) ||
	    !scap_packet_socket_bind(fd, (int)if_nametoindex(options->interface), ETH_P_ALL))
		err(1, "%s", options->interface);
	announce();
	while (!stopping)
		sleep(1);
	report(0, 0, 0);
}

static void *work(void *shard)
{
	const struct scap_feed_packet *packet;

	for (int count; (count = scap_shard_receive(shard, &packet, 1, TIMEOUT_MS)) >= 0;)
		if (count)
			scap_shard_finalize(shard, packet, SCAP_VERDICT_INSPECTED);
	/* A file ends by itself, and the main thread waits for this. */
	kill(getpid(), SIGTERM);
	return NULL;
}

static void take_all(struct scap_options *options)
{
	pthread_t threads[MOST_WORKERS];
	size_t workers = SCAP_MIN(options->threads, MOST_WORKERS);
	struct scap_status status;
	struct scap_error error;
	struct scap_feed *feed = scap_feed_open(options, NULL, &error);

	if (!feed || !scap_feed_start(feed, &error))
		errx(1, "%s", error.text);
	announce();
	for (unsigned int i = 0; i < workers; i++)
		if (!scap_thread_start(&threads[i], "worker", work, scap_feed_shard(feed, i),
				       &error))
			errx(1, "%s", error.text);
	while (!stopping)
		sleep(1);
	scap_feed_stop(feed);
	for (unsigned int i = 0; i < workers; i++)
		pthread_join(threads[i], NULL);
	scap_feed_finish(feed);
	scap_feed_status(feed, &status);
	report(scap_counters_total(&status.counters, SCAP_DELIVERED),
	       status.counters.kernel_dropped,
	       scap_counters_total(&status.counters, SCAP_LOST) +
		       scap_counters_total(&status.counters, SCAP_SHED));
	scap_feed_close(feed);
}

int main(int argc, char **argv)
{
	struct scap_options options;
	struct scap_error error;

	if (argc != 3)
		errx(2, "usage: feed_client copy|drop|feed OPTIONS");
	scap_options_init(&options);
	if (!scap_options_parse(&options, SETTINGS, &error) ||
	    !scap_options_parse(&options, argv[2], &error))
		errx(1, "%s", error.text);
	if (strcmp(argv[1], "copy") == 0)
		copy_all(&options);
	else if (strcmp(argv[1], "drop") == 0)
		drop_all(&options);
	else
		take_all(&options);
	return 0;
}
