/* SPDX-License-Identifier: GPL-2.0-only */
/* Joins a feed to its engine's event log. A thread of its own writes, since that log may block. */
#include <unistd.h>

#include "lib/base/system.h"
#include "lib/feed/run/state.h"

#define US_PER_S 1000000
#define LONGEST_PAUSE_US 1000
#define PATIENCE_MS 5000

bool scap_feed_follow_events(struct scap_feed *feed, scap_feed_event_fn *follow, void *context,
			     struct scap_error *error)
{
	const struct scap_options *options = &feed->options;

	if (!feed->source->live || !options->eve_rate)
		return true;
	feed->outbox =
		scap_outbox_create((uint32_t)options->eve_rate, options->dry_run, scap_clock_ms());
	if (!feed->outbox)
		return scap_fail(error, "out of memory");
	feed->follow_event = follow;
	feed->event_context = context;
	if (feed->ledger)
		scap_ledger_copy_to(feed->ledger, feed->outbox);
	else
		scap_log(feed->log, SCAP_LOG_NOTICE,
			 "%s: without a ledger, the event log tells of episodes but names no flows",
			 options->interface);
	return true;
}

/*
 * Records come in bursts, and an engine drops what its log's socket has no room for, alerts too.
 * So events keep a distance, which still lets a whole burst pass in about a second.
 */
static void *write_events(void *argument)
{
	struct scap_feed *feed = argument;
	useconds_t pause_us = (useconds_t)(US_PER_S / feed->options.eve_rate);
	struct scap_feed_event event;

	while (scap_outbox_take(feed->outbox, &event, true)) {
		feed->follow_event(feed->event_context, &event);
		usleep(SCAP_MIN(pause_us, LONGEST_PAUSE_US));
	}
	return NULL;
}

bool scap_events_start(struct scap_feed *feed, struct scap_error *error)
{
	if (!feed->outbox)
		return true;
	feed->event_writer_runs =
		scap_thread_start(&feed->event_writer, "scap-events", write_events, feed, error);
	return feed->event_writer_runs;
}

void scap_events_finish(struct scap_feed *feed)
{
	if (!feed->event_writer_runs)
		return;
	feed->event_writer_runs = false;
	scap_outbox_end(feed->outbox, scap_clock_ns(CLOCK_REALTIME));
	if (scap_thread_join(feed->event_writer, PATIENCE_MS))
		return;
	/* The thread cannot be left behind, since the engine is about to free what it writes to. */
	scap_log(feed->log, SCAP_LOG_WARNING,
		 "%s: waiting for the event log to take the last events", feed->options.interface);
	pthread_join(feed->event_writer, NULL);
}
