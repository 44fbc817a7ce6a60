/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The feed: what an engine's adapter sees of the library. It is private to this
 * project, and adapters are built together with the library.
 *
 * open (with privileges, before any fork) -> start (after it) -> take and release ->
 * stop -> finish -> close.
 */
#ifndef SCAP_FEED_FEED_H
#define SCAP_FEED_FEED_H

#include "lib/config/options.h"
#include "lib/report/counters.h"
#include "lib/source/source.h"

struct scap_feed;

/* One worker's share of the flows, with its own lock, table, queues and memory. */
struct scap_lane;

struct scap_feed_packet {
	struct scap_frame frame;
	uint64_t number; /* from 1, in order of arrival */
};

/* Index 0 is the direction of the packet that led to the bypass. Bytes are those of payload. */
struct scap_bypass_totals {
	uint64_t packets[2];
	uint64_t bytes[2];
	uint64_t last_ns;
};

/*
 * An engine's record of a bypassed flow. The feed counts into it under the lane's lock, since
 * the engine logs the flow long after the feed has forgotten it.
 */
struct scap_bypass {
	struct scap_lane *lane;
	struct scap_feed_flow *flow;
	uint32_t serial;
	uint8_t side;
	struct scap_bypass_totals totals;
};

enum {
	SCAP_FEED_END = -1,
	SCAP_FEED_FAILED = -2, /* after everything before the failure; see scap_feed_error() */
};

/* What an engine has made of a TCP segment. */
enum scap_reception {
	SCAP_RECEPTION_ACCEPTED,
	SCAP_RECEPTION_REJECTED, /* by the session that it has for the connection */
	SCAP_RECEPTION_NO_STATE, /* it has no session, or no memory */
};

/* How far an engine's clock may go without expiring state that a waiting packet still needs. */
struct scap_watermark {
	uint64_t time_ns;
	uint64_t served_ns; /* the newest packet that it has been given, or time_ns if later */
	bool behind;	    /* if not, the wall clock is as good */
};

/* Is called for each worker four times a second, also while the engine is stuck. It must not block.
 */
typedef void scap_watermark_fn(void *context, unsigned int worker,
			       const struct scap_watermark *watermark);

/*
 * Takes over the options, also on failure. Returns NULL on failure.
 * With checks_only the feed can be asked and given a filter, but must not be started.
 */
struct scap_feed *scap_feed_open(struct scap_options *options, scap_log_fn *log,
				 struct scap_error *error);

/* These three only before start. earlier is added to the totals in the statistics file. */
bool scap_feed_set_filter(struct scap_feed *feed, const char *expression, struct scap_error *error);
void scap_feed_carry_over(struct scap_feed *feed, const struct scap_counters *earlier);
void scap_feed_follow_watermarks(struct scap_feed *feed, scap_watermark_fn *follow, void *context);

/* Lets the ring fill ahead of start. It starts no thread, so the caller may still fork. */
bool scap_feed_listen(struct scap_feed *feed, struct scap_error *error);

/* Replaces the filter with a copy of this one, at any time. False if memory has run out. */
bool scap_feed_set_code(struct scap_feed *feed, const struct scap_filter *filter);

bool scap_feed_start(struct scap_feed *feed, struct scap_error *error);

/* The engine has reloaded its rules. found, which may be NULL, are now its files. Any thread. */
void scap_feed_reload_rules(struct scap_feed *feed, const struct scap_paths *found);

/* The engine has stopped testing checksums. Any thread. */
void scap_feed_ignore_checksums(struct scap_feed *feed);

/* Ends the capture. Workers may still take the backlog. Any thread may call it, repeatedly. */
void scap_feed_stop(struct scap_feed *feed);

/* Once every packet is released: gives up the backlog, and completes the ledger and statistics. */
void scap_feed_finish(struct scap_feed *feed);
void scap_feed_close(struct scap_feed *feed);

const struct scap_options *scap_feed_options(const struct scap_feed *feed);
const struct scap_source *scap_feed_source(const struct scap_feed *feed);
const char *scap_feed_error(const struct scap_feed *feed);
void scap_feed_status(struct scap_feed *feed, struct scap_status *status);
struct scap_lane *scap_feed_lane(struct scap_feed *feed, unsigned int worker);

/* Returns how many packets, 0 on a timeout, a wake-up or a signal, or a SCAP_FEED_ code. */
int scap_lane_take(struct scap_lane *lane, struct scap_feed_packet **packets, int max,
		   unsigned int timeout_ms);

/* In any order. Packets that were not inspected are counted and recorded as such. */
void scap_lane_release(struct scap_lane *lane, struct scap_feed_packet *const *packets, int count,
		       bool inspected);

/* For an engine that expires flows by the wall clock when idle. False if that is not safe now,
 * because packets are late. waiting_since_ns is the time of one that the caller holds, or 0. */
bool scap_lane_may_idle(struct scap_lane *lane, uint64_t now_ns, uint64_t waiting_since_ns);

/* Before start, for a worker that polls: after a take without packets, work rings this eventfd. */
void scap_lane_set_bell(struct scap_lane *lane, int fd);

/* Makes the current or next wait in take return. Safe in a signal handler. */
void scap_lane_wake(struct scap_lane *lane);

/* Lane 0 also counts what never had a lane: packets that were lost or rejected by the filter. */
void scap_lane_status(struct scap_lane *lane, struct scap_status *status);

/* Limits that the host has, beside the options, from now on. packets is 0 for none. */
void scap_lane_set_limits(struct scap_lane *lane, uint32_t packets,
			  const struct scap_endpoints *never_cut);

/* Says whether the engine logs packets as evidence, so that deliver=auto must merge none. */
void scap_lane_set_logs_packets(struct scap_lane *lane, bool logs_packets);

/* The engine has alerted on a taken packet, so its flow is worth more. */
void scap_lane_promote(struct scap_lane *lane, const struct scap_feed_packet *packet);

/*
 * Withholds the rest of a taken packet's flow. False if the engine must skip it by itself.
 * Otherwise the record, which may be NULL, must stay in place until it is ended or released.
 */
bool scap_lane_bypass(struct scap_lane *lane, const struct scap_feed_packet *packet,
		      struct scap_bypass *bypass);

/* Whether a packet that was taken earlier falls under the bypass that cause has led to. */
bool scap_bypass_covers(const struct scap_feed_packet *cause,
			const struct scap_feed_packet *packet);

struct scap_bypass_totals scap_bypass_totals(const struct scap_bypass *bypass);

/* Takes the record back. The flow stays bypassed. */
void scap_bypass_release(const struct scap_bypass *bypass);

/* Takes the record back, and has the rest of the flow delivered again. */
void scap_bypass_end(const struct scap_bypass *bypass);

#endif
