/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * pager_feed TRACE LOOPS MBPS OPTIONS
 *
 * The pager alone, at rates that no replayer reaches: a whole feed whose source is memory and whose
 * engine never takes a packet. Prints one JSON object. Link with --wrap=scap_source_open.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/system.h"
#include "lib/feed/feed.h"

#define NAP_US 200

static struct {
	struct scap_source source;
	struct scap_frame *frames;
	size_t count;
	uint64_t sent, wanted; /* packets */
	double bytes, bytes_per_ns, ring_size;
	uint64_t start_ns, end_ns;
	sem_t ended;
} wire;

static void die(const char *why)
{
	fprintf(stderr, "pager_feed: %s\n", why);
	exit(1);
}

static void *need(void *memory)
{
	if (!memory)
		die("out of memory");
	return memory;
}

static void load(const char *path)
{
	struct scap_source_config config = { .name = path };
	struct scap_error error;
	struct scap_source *file = scap_file_open(&config, path, &error);
	struct scap_frame frame;
	size_t room = 0;
	int got;

	if (!file || !file->ops->start(file, &error))
		die(error.text);
	while ((got = file->ops->read(file, 0, &frame, 1, 1000, &error)) >= 0) {
		if (!got)
			continue;
		if (wire.count == room) {
			room = 2 * room + 1024;
			wire.frames = need(reallocarray(wire.frames, room, sizeof(frame)));
		}
		frame.data = memcpy(need(malloc(frame.captured_len + 1)), frame.data,
				    frame.captured_len);
		wire.frames[wire.count++] = frame;
	}
	if (got != SCAP_SOURCE_END || !wire.count)
		die(got == SCAP_SOURCE_END ? "the trace is empty" : error.text);
	scap_source_set_link(&wire.source, file->datalink, 0);
	file->ops->close(file);
}

static bool start(struct scap_source *source, struct scap_error *error)
{
	(void)source;
	(void)error;
	wire.start_ns = scap_clock_ns(CLOCK_MONOTONIC);
	return true;
}

/* Hands out what is due. As on a real link, whatever lags by more than the ring is lost. */
static int read_due(struct scap_source *source, unsigned int ring, struct scap_frame *frames,
		    int max, int timeout_ms, struct scap_error *error)
{
	uint64_t now_ns = scap_clock_ns(CLOCK_MONOTONIC), time_ns = scap_clock_ns(CLOCK_REALTIME);
	double due = (double)(now_ns - wire.start_ns) * wire.bytes_per_ns;
	int count = 0;

	(void)ring;
	(void)timeout_ms;
	(void)error;
	if (wire.sent == wire.wanted) {
		if (wire.end_ns) {
			sem_post(&wire.ended);
			return SCAP_SOURCE_END;
		}
		wire.end_ns = now_ns;
		return 0; /* so that the feed books the last losses */
	}
	while (count < max && wire.sent < wire.wanted && wire.bytes < due) {
		frames[count] = wire.frames[wire.sent++ % wire.count];
		frames[count].time_ns = time_ns;
		wire.bytes += frames[count].captured_len;
		if (due - wire.bytes > wire.ring_size)
			scap_span_add(&source->losses[0].overflowed, 1, time_ns, time_ns);
		else
			count++;
	}
	if (count < max)
		usleep(NAP_US);
	return count;
}

static void do_nothing(struct scap_source *source)
{
	(void)source;
}

/* NOLINTBEGIN(*-reserved-identifier,cert-dcl*): the linker chooses the name. */
struct scap_source *__wrap_scap_source_open(const struct scap_source_config *config,
					    struct scap_error *error);

struct scap_source *__wrap_scap_source_open(const struct scap_source_config *config,
					    struct scap_error *error)
{
	static const struct scap_source_ops ops = {
		.start = start, .read = read_due, .interrupt = do_nothing, .close = do_nothing
	};

	(void)error;
	wire.ring_size = (double)config->ring_size;
	wire.source.ops = &ops;
	wire.source.backend = "memory";
	wire.source.live = true;
	wire.source.ring_count = 1;
	return &wire.source;
}
/* NOLINTEND(*-reserved-identifier,cert-dcl*) */

static void report(struct scap_feed *feed)
{
	struct scap_status status;

	scap_feed_status(feed, &status);
	printf("{\"seen\":%llu,\"shed\":%llu,\"lost\":%llu,\"spool_bytes\":%llu,\"mbps\":%.1f}\n",
	       (unsigned long long)status.counters.seen,
	       (unsigned long long)scap_counters_total(&status.counters, SCAP_SHED),
	       (unsigned long long)scap_counters_total(&status.counters, SCAP_LOST),
	       (unsigned long long)status.spool_bytes,
	       wire.bytes * 8000 / (double)(wire.end_ns - wire.start_ns));
}

int main(int argc, char **argv)
{
	struct scap_options options;
	struct scap_error error;
	struct scap_feed *feed;

	if (argc != 5 || strtol(argv[2], NULL, 10) <= 0 || !(strtod(argv[3], NULL) > 0))
		die("usage: pager_feed TRACE LOOPS MBPS OPTIONS");
	load(argv[1]);
	wire.wanted = wire.count * strtoull(argv[2], NULL, 10);
	wire.bytes_per_ns = strtod(argv[3], NULL) / 8000;
	sem_init(&wire.ended, 0, 0);
	scap_options_init(&options);
	if (!scap_options_parse(&options, "interface=memory,threads=1", &error) ||
	    !scap_options_parse(&options, argv[4], &error))
		die(error.text);
	feed = scap_feed_open(&options, NULL, &error);
	if (!feed || !scap_feed_start(feed, &error))
		die(error.text);
	while (sem_wait(&wire.ended) != 0)
		continue;
	report(feed);
	scap_feed_close(feed);
	return 0;
}
