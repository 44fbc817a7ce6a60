/* SPDX-License-Identifier: GPL-2.0-only */
/* What a feed tells its engine's own event log, which is Suricata's EVE (docs/formats.md). */
#ifndef SCAP_REPORT_EVENT_H
#define SCAP_REPORT_EVENT_H

#include "lib/report/ledger_record.h"

enum scap_feed_event_type {
	SCAP_FEED_EPISODE_START,
	SCAP_FEED_EPISODE_STEP,
	SCAP_FEED_EPISODE_END,
	SCAP_FEED_RING_LOSS,
	SCAP_FEED_FLOW,
	SCAP_FEED_LEFT_OUT,
};

/* An episode so far. Only its end has the counts, and only its start and steps have a cause. */
struct scap_episode_event {
	uint64_t number; /* as the statistics file counts them */
	enum scap_step step;
	const char *cause; /* a constant */
	uint64_t packets, shed, lost, paged;
	uint64_t would_shed; /* in a dry run */
};

/* Flow records that have no event. An ongoing one adds no bytes, since a later one includes it. */
struct scap_left_out {
	struct scap_span records; /* its packets are records, the ongoing ones among them */
	uint64_t flows, bytes;
	uint64_t others; /* events of the other types */
};

struct scap_feed_event {
	enum scap_feed_event_type type;
	uint64_t number; /* from 1, so that a reader can tell if the log has lost any */
	uint64_t time_ns;
	struct scap_span span; /* the time that it is about, and a ring's lost packets */
	union {
		struct scap_episode_event episode;
		struct scap_left_out left_out;
		struct {
			struct scap_flow_record flow;
			uint64_t run, record; /* where the ledger has it */
		};
	};
};

/* Counts a flow record that is owed a second look, and returns false for any other record. */
bool scap_left_out_add_record(struct scap_left_out *left_out,
			      const struct scap_ledger_record *record, bool dry_run);
void scap_left_out_add(struct scap_left_out *sum, const struct scap_left_out *more);

/* Writes an object with all but the time, the source and the flow's key, which are the host's. */
void scap_feed_event_describe(struct scap_json *json, const char *key,
			      const struct scap_feed_event *event,
			      const struct scap_options *options);

#endif
