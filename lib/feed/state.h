/* SPDX-License-Identifier: GPL-2.0-only */
/* A feed's state, shared by its life cycle and its two threads. */
#ifndef SCAP_FEED_STATE_H
#define SCAP_FEED_STATE_H

#include "lib/base/expression.h"
#include "lib/feed/lane.h"
#include "lib/feed/stats_file.h"

/* An overload episode, as the log tells it. */
struct scap_episode {
	enum scap_step step; /* the highest so far; calm between episodes */
	uint32_t start_ms;
	uint32_t last_ms;
	struct scap_counters before;
};

struct scap_feed {
	struct scap_options options;
	scap_log_fn *log;
	struct scap_hash_secret secret;
	struct scap_source *source;
	struct scap_rules rules; /* the filter, and the priorities as levels */
	bool source_filters;
	struct scap_classifier *classifier;
	struct scap_ledger *ledger;
	struct scap_stats_file *stats_file;
	struct scap_lane *lanes;
	unsigned int lane_count;

	pthread_mutex_t lock; /* serializes stop and finish */
	bool intake_runs;
	bool reporter_runs;
	pthread_t intake;
	struct scap_error failure; /* written by the intake before it ends the lanes */

	pthread_t reporter;
	sem_t report_now;
	atomic_bool reporter_stops;
	struct scap_counters carried_over;
	struct scap_episode episode;
	bool warned_of_truncation;
};

/* intake.c: drains the source into the lanes until it ends, however busy the engine is. */
void *scap_intake_run(void *argument);

/* reporter.c: does all file and log output, so that a slow disk delays nothing else. */
void *scap_reporter_run(void *argument);
void scap_report(struct scap_feed *feed, bool running);

#endif
