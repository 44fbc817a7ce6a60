/* SPDX-License-Identifier: GPL-2.0-only */
#include <inttypes.h>

#include "lib/base/system.h"
#include "lib/feed/run/state.h"

#define REPORT_INTERVAL_MS 1000

/* Bursts that come closer together than this are logged as one episode. */
#define EPISODE_GAP_MS 5000

#define DEFERRALS_GAP_MS 60000

/* How late the intake may notice that a link has gone. */
#define LINK_NOTICE_NS SCAP_NS_PER_S

static uint64_t since(const struct scap_episode *episode, const struct scap_counters *now,
		      enum scap_outcome outcome)
{
	return scap_counters_total(now, outcome) - scap_counters_total(&episode->before, outcome);
}

static const char *cause_of(const struct scap_feed *feed, const struct scap_status *status,
			    enum scap_step step)
{
	if (step < SCAP_STEP_TRIAGE)
		return "backlog";
	if (!feed->spool || !scap_spool_state(feed->spool).works)
		return "overloaded";
	/* The spool's fill cannot tell, since much of it may have been read back by now. */
	if (status->spool_is_overdue)
		return "the backlog is too old";
	return status->spool_is_full ? "the spool is full" : "the spool's disk is too slow";
}

static const char *const remedies[] = {
	[SCAP_STEP_REORDER] = "serving priorities and flow heads first",
	[SCAP_STEP_PAGE] = "paging to disk",
	[SCAP_STEP_TRIAGE] = "scanning the tails of long flows for the rules' literals",
	[SCAP_STEP_SHED] = "cutting the tails of long flows",
};

static void log_deferrals(struct scap_feed *feed, const struct scap_counters *now)
{
	uint32_t now_ms = scap_clock_ms();

	if (now->flows_deferred == feed->deferrals_logged ||
	    (feed->deferrals_logged && now_ms - feed->deferrals_logged_ms < DEFERRALS_GAP_MS))
		return;
	feed->deferrals_logged = now->flows_deferred;
	feed->deferrals_logged_ms = now_ms;
	scap_log(feed->log, SCAP_LOG_WARNING,
		 "%s: costly flows that the watchdog has deferred so far: %" PRIu64
		 "; clients marked: %" PRIu64,
		 feed->options.interface, now->flows_deferred, now->sources_marked);
}

/* The next episode can begin no earlier than this, however late the next report is. */
static void await_episode(struct scap_episode *episode, const struct scap_counters *now,
			  uint32_t now_ms)
{
	*episode = (struct scap_episode){ .start_ns = scap_clock_ns(CLOCK_REALTIME),
					  .start_ms = now_ms,
					  .before = *now };
}

static uint64_t end_ns(const struct scap_episode *episode)
{
	return episode->start_ns + (episode->last_ms - episode->start_ms) * SCAP_NS_PER_MS;
}

/* Rounded up to the second, so that the range holds all of the episode. */
static const char *end_text(char text[SCAP_TIME_TEXT_SIZE], const struct scap_episode *episode)
{
	return scap_clock_text(text, end_ns(episode) + SCAP_NS_PER_S);
}

static struct scap_feed_event event_of(const struct scap_feed *feed, enum scap_feed_event_type type,
				       const struct scap_counters *now)
{
	const struct scap_episode *episode = &feed->episode;
	const struct scap_counters *before = &episode->before;

	return (struct scap_feed_event){
		.type = type,
		.time_ns = scap_clock_ns(CLOCK_REALTIME),
		.span = { .start_ns = episode->start_ns, .end_ns = end_ns(episode) },
		.episode = { .number = feed->episodes,
			     .step = episode->step,
			     .packets = now->seen - before->seen + before->queued,
			     .shed = since(episode, now, SCAP_SHED),
			     .lost = since(episode, now, SCAP_LOST),
			     .paged = now->paged - before->paged,
			     .would_shed = now->dry_run[SCAP_SHED] - before->dry_run[SCAP_SHED] },
	};
}

static void log_ring_loss(const struct scap_feed *feed, const struct scap_counters *now)
{
	const struct scap_episode *episode = &feed->episode;
	const struct scap_span lost = { since(episode, now, SCAP_LOST), episode->start_ns,
					end_ns(episode) };
	char start[SCAP_TIME_TEXT_SIZE], end[SCAP_TIME_TEXT_SIZE];

	scap_outbox_add_ring_loss(feed->outbox, &lost);
	scap_log(feed->log, SCAP_LOG_WARNING,
		 "%s: the ring lost %" PRIu64 " packets from %s to %s; raise memory",
		 feed->options.interface, lost.packets, scap_clock_text(start, episode->start_ns),
		 end_text(end, episode));
}

static void climb(struct scap_feed *feed, const struct scap_status *status, enum scap_step step)
{
	bool begins = feed->episode.step == SCAP_STEP_CALM;
	struct scap_feed_event event;

	feed->episode.step = step;
	event = event_of(feed, begins ? SCAP_FEED_EPISODE_START : SCAP_FEED_EPISODE_STEP,
			 &status->counters);
	event.episode.cause = cause_of(feed, status, step);
	scap_outbox_add_episode(feed->outbox, &event);
	scap_log(feed->log, step >= SCAP_STEP_TRIAGE ? SCAP_LOG_WARNING : SCAP_LOG_NOTICE,
		 "%s: %s; %s%s", feed->options.interface, event.episode.cause, remedies[step],
		 feed->options.dry_run ? " (dry run: not really)" : "");
}

static void log_episode_end(const struct scap_feed *feed, const struct scap_counters *now)
{
	const struct scap_episode *episode = &feed->episode;
	uint32_t lasted_ms = episode->last_ms - episode->start_ms;
	const struct scap_feed_event event = event_of(feed, SCAP_FEED_EPISODE_END, now);
	char start[SCAP_TIME_TEXT_SIZE], end[SCAP_TIME_TEXT_SIZE];

	scap_outbox_add_episode(feed->outbox, &event);
	scap_log(
		feed->log, SCAP_LOG_NOTICE,
		"%s: the backlog lasted about %u s, from %s to %s; of %" PRIu64 " packets, %" PRIu64
		" were shed and %" PRIu64 " lost; %" PRIu64 " were written to the spool",
		feed->options.interface, (lasted_ms + 500) / 1000,
		scap_clock_text(start, episode->start_ns), end_text(end, episode),
		event.episode.packets, event.episode.shed, event.episode.lost, event.episode.paged);
}

static void log_episodes(struct scap_feed *feed, const struct scap_status *status, bool running)
{
	struct scap_episode *episode = &feed->episode;
	const struct scap_counters *now = &status->counters;
	enum scap_step step = status->step;
	uint32_t now_ms = scap_clock_ms();

	for (unsigned int i = 0; i < feed->shard_count; i++) {
		enum scap_step peak = scap_shard_take_peak(&feed->shards[i]);

		step = SCAP_MAX(step, peak);
	}
	if (step == SCAP_STEP_CALM && episode->step == SCAP_STEP_CALM) {
		episode->last_ms = now_ms;
		if (since(episode, now, SCAP_LOST))
			log_ring_loss(feed, now);
		await_episode(episode, now, now_ms);
		return;
	}
	if (episode->step == SCAP_STEP_CALM)
		feed->episodes++;
	if (step != SCAP_STEP_CALM)
		episode->last_ms = now_ms;
	if (step > episode->step)
		climb(feed, status, step);
	if (running && now_ms - episode->last_ms < EPISODE_GAP_MS)
		return;
	log_episode_end(feed, now);
	await_episode(episode, now, now_ms);
}

static void read_link(const struct scap_source *source, struct scap_report *report)
{
	report->link_up = true;
	for (unsigned int i = 0; i < source->interface_count; i++) {
		scap_interface_count_blip(&source->interfaces[i]);
		report->link_up &= source->interfaces[i].state == SCAP_INTERFACE_UP;
	}
	report->link_errors = scap_source_link_errors(source);
}

static void note_outage(struct scap_feed *feed, const struct scap_report *report)
{
	struct scap_outage *outage = &feed->outage;
	struct scap_span *span = &outage->span;
	uint64_t now_ns = scap_clock_ns(CLOCK_REALTIME);
	uint64_t since_ns = outage->checked_ns ? outage->checked_ns - LINK_NOTICE_NS : 0;

	if (outage->was_down || !report->link_up || report->link_errors != outage->errors)
		scap_span_add(span, 1, SCAP_MAX(since_ns, feed->news.first_ns), now_ns);
	outage->checked_ns = now_ns;
	outage->errors = report->link_errors;
	outage->was_down = !report->link_up;
	if (!span->packets ||
	    (outage->was_down && report->running &&
	     now_ns - span->start_ns < feed->options.ledger_interval_ms * SCAP_NS_PER_MS))
		return;
	scap_ledger_add_outage(feed->ledger, span);
	span->packets = 0;
}

static void flush_ledger(struct scap_feed *feed, const struct scap_report *report)
{
	const struct scap_status *status = &report->status;
	struct scap_run run = {
		.source = feed->options.interface,
		.filter = feed->filter_text,
		.archive = report->archive.path,
		.start_ns = feed->news.first_ns,
		.end_ns = feed->news.last_ns,
		.truncated = status->counters.truncated,
		.rejected = status->counters.by_reason[SCAP_REASON_BPF],
		.live = feed->source->live,
		.running = report->running,
	};
	uint64_t settled_ns = status->settled_ns;

	if (run.live && !run.end_ns)
		run.end_ns = scap_clock_ns(CLOCK_REALTIME);
	if (feed->outage.span.packets)
		settled_ns = SCAP_MIN(settled_ns, feed->outage.span.start_ns);
	run.settled_ns = SCAP_MAX(settled_ns, run.start_ns);
	scap_ledger_flush(feed->ledger, &run);
}

static void write_statistics(struct scap_feed *feed, struct scap_report *report)
{
	if (!feed->stats_file)
		return;
	report->episodes = feed->episodes;
	scap_counters_add(&report->status.counters, &feed->carried_over);
	for (unsigned int i = 0; i < feed->shard_count; i++)
		scap_shard_add_costliest(&feed->shards[i], &report->costliest);
	scap_costliest_sort(&report->costliest);
	scap_stats_file_write(feed->stats_file, report);
}

void scap_report(struct scap_feed *feed, bool running)
{
	struct scap_report report = { .time_ns = scap_clock_ns(CLOCK_REALTIME),
				      .running = running };

	scap_feed_status(feed, &report.status);
	read_link(feed->source, &report);
	log_episodes(feed, &report.status, running);
	log_deferrals(feed, &report.status.counters);
	if (report.status.counters.truncated && !feed->warned_of_truncation) {
		feed->warned_of_truncation = true;
		scap_log(feed->log, SCAP_LOG_WARNING, "%s: some packets are truncated; %s",
			 feed->options.interface,
			 feed->source->live ? "turn off GRO, LRO and TSO with ethtool -K" :
					      "capture with a larger snap length");
	}
	note_outage(feed, &report);
	/* The ledger first: whoever sees the last statistics may rely on it being complete. */
	scap_archive_status(feed->archive, &report.archive);
	flush_ledger(feed, &report);
	scap_outbox_tick(feed->outbox, scap_clock_ns(CLOCK_REALTIME), scap_clock_ms());
	scap_archiving_report(feed, &report);
	write_statistics(feed, &report);
}

void *scap_reporter_run(void *argument)
{
	struct scap_feed *feed = argument;

	scap_report(feed, true);
	sem_post(&feed->first_report);
	for (;;) {
		scap_semaphore_wait(&feed->report_now, REPORT_INTERVAL_MS);
		if (feed->reporter_stops)
			return NULL;
		if (feed->options.disable_offloading)
			scap_offloading_disable(&feed->offloading, feed->source, feed->log);
		scap_report(feed, true);
	}
}
