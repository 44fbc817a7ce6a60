/* SPDX-License-Identifier: GPL-2.0-only */
/* A feed's state, shared by its life cycle and its reporter. */
#ifndef SCAP_FEED_RUN_STATE_H
#define SCAP_FEED_RUN_STATE_H

#include "lib/base/expression.h"
#include "lib/feed/run/intake.h"
#include "lib/feed/shard/pager.h"
#include "lib/report/stats_file.h"
#include "lib/source/offloading.h"

/* An overload episode, as the log tells it. */
struct scap_episode {
	enum scap_step step; /* the highest so far; calm between episodes */
	uint64_t start_ns;   /* by the wall clock */
	uint32_t start_ms;
	uint32_t last_ms;
	struct scap_counters before;
};

/* A time in which the link was down or failed, until the ledger has it. */
struct scap_outage {
	struct scap_span span;
	uint64_t checked_ns, errors; /* as of the last report */
	bool was_down;
};

struct scap_feed {
	struct scap_options options;
	scap_log_fn *log;
	struct scap_hash_secret secret;
	struct scap_source *source;
	struct scap_rules rules; /* the filter, and the priorities as levels */
	char filter_text[SCAP_RUN_FILTER_SIZE];
	struct scap_classifier **classifiers; /* one for each shard, if there are priorities */
	struct scap_ledger *ledger;
	int ledger_claim; /* holds a default ledger's name; -1 without one */
	struct scap_stats_file *stats_file;
	struct scap_offloading offloading;
	atomic_uint ignored_checksums; /* flags that the intakes add to each frame */
	struct scap_shard *shards;
	unsigned int shard_count;
	bool source_filters;
	bool listens;
	struct scap_marks *marks;
	struct scap_triage *triage;
	struct scap_prefaulter prefaulter;

	struct scap_spool *spool;
	struct scap_pager *pagers; /* one for each shard, if there is a spool */
	unsigned int pager_count;
	bool disk_hangs;
	scap_watermark_fn *follow_watermark; /* may be NULL */
	void *watermark_context;

	struct scap_archive *archive; /* may be NULL */
	uint64_t misses_logged;
	uint32_t misses_logged_ms;

	struct scap_outbox *outbox; /* NULL unless the engine takes events */
	scap_feed_event_fn *follow_event;
	void *event_context;
	pthread_t event_writer;
	bool event_writer_runs;

	struct scap_intake *intakes; /* one for each ring */
	struct scap_intake_news news;
	struct scap_routes routes; /* for a source that has one ring for several shards */

	pthread_mutex_t lock; /* serializes stop and finish */
	unsigned int intakes_running;
	bool reporter_runs;

	pthread_t reporter;
	sem_t report_now;
	sem_t first_report; /* posted once it is written */
	struct scap_counters carried_over;
	struct scap_episode episode;
	uint64_t episodes;
	struct scap_outage outage;
	uint64_t deferrals_logged;
	uint32_t deferrals_logged_ms;
	bool warned_of_truncation;
	atomic_bool reporter_stops;
};

/* spooling.c: the spool and its threads, and the watchdog's marks. */
bool scap_spooling_open(struct scap_feed *feed, size_t *shard_memory, struct scap_error *error);
bool scap_spooling_start(struct scap_feed *feed, struct scap_error *error);
void scap_spooling_stop(struct scap_feed *feed);
void scap_spooling_close(struct scap_feed *feed);

/* archiving.c: each does nothing without archive-dir. */
bool scap_archiving_open(struct scap_feed *feed, struct scap_error *error);
bool scap_archiving_start(struct scap_feed *feed, struct scap_error *error);

/* Is for after the ledger has been flushed. It logs what the archive has missed. */
void scap_archiving_report(struct scap_feed *feed, const struct scap_report *report);

/* events.c: each does nothing without an outbox. Finishing waits for the last event's output. */
bool scap_events_start(struct scap_feed *feed, struct scap_error *error);
void scap_events_finish(struct scap_feed *feed);

/* reporter.c: does all file and log output, so that a slow disk delays nothing else. */
void *scap_reporter_run(void *argument);
void scap_report(struct scap_feed *feed, bool running);

#endif
