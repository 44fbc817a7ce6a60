/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The feed: what an engine's adapter sees of the library. It is private to this
 * project, and adapters are built together with the library.
 *
 * open (with privileges, before any fork) -> start (after it) -> receive and finalize ->
 * stop -> finish -> close.
 */
#ifndef SCAP_FEED_FEED_H
#define SCAP_FEED_FEED_H

#include "lib/config/options.h"
#include "lib/report/counters.h"
#include "lib/report/event.h"
#include "lib/source/source.h"

struct scap_feed;

/* One worker's share of the flows, with its own lock, table, queues and memory. */
struct scap_shard;

struct scap_feed_packet {
	struct scap_frame frame;
	uint64_t number; /* rises in order of arrival; counts from 1 in a file */
};

/* Index 0 is the direction of the packet that led to the bypass. Bytes are those of payload. */
struct scap_bypass_totals {
	uint64_t packets[2];
	uint64_t bytes[2];
	uint64_t last_ns;
};

/*
 * An engine's record of a bypassed flow. The feed counts into it under the shard's lock, since
 * the engine logs the flow long after the feed has forgotten it.
 */
struct scap_bypass {
	struct scap_shard *shard;
	struct scap_feed_flow *flow;
	uint32_t serial;
	uint8_t side;
	struct scap_bypass_totals totals;
};

enum {
	SCAP_FEED_END = -1,
	SCAP_FEED_FAILED = -2, /* after everything before the failure; see scap_feed_error() */
};

/* What the engine has made of a packet. */
enum scap_feed_verdict {
	SCAP_VERDICT_INSPECTED,
	SCAP_VERDICT_REJECTED, /* a segment that its session for the connection has not taken */
	SCAP_VERDICT_NO_STATE, /* a segment for which it has no session, or no memory */
	SCAP_VERDICT_UNREAD,   /* it has stopped before it came to the packet */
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

/* Is called for one event after another, on a thread that does nothing else. It may block. */
typedef void scap_feed_event_fn(void *context, const struct scap_feed_event *event);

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

/*
 * Only before start, and once. There are no events for a file, or with eve-rate=0. The last call
 * has returned when scap_feed_finish() does.
 */
bool scap_feed_follow_events(struct scap_feed *feed, scap_feed_event_fn *follow, void *context,
			     struct scap_error *error);

/* Lets the ring fill ahead of start. It starts no thread, so the caller may still fork. */
bool scap_feed_listen(struct scap_feed *feed, struct scap_error *error);

/* Replaces the filter with a copy of this one, at any time. False if memory has run out. */
bool scap_feed_set_code(struct scap_feed *feed, const struct scap_filter *filter);

bool scap_feed_start(struct scap_feed *feed, struct scap_error *error);

/*
 * The engine has reloaded its rules. found are now its files, and settings what its configuration
 * says about them; either may be NULL. Any thread.
 */
void scap_feed_reload_rules(struct scap_feed *feed, const struct scap_paths *found,
			    const struct scap_paths *settings);

/* The engine has stopped testing checksums. Any thread. */
void scap_feed_ignore_checksums(struct scap_feed *feed);

/* Ends the capture. Workers may still take the backlog. Any thread may call it, repeatedly. */
void scap_feed_stop(struct scap_feed *feed);

/* Once every worker has flushed: sheds the backlog, and completes the ledger and statistics. */
void scap_feed_finish(struct scap_feed *feed);
void scap_feed_close(struct scap_feed *feed);

const struct scap_options *scap_feed_options(const struct scap_feed *feed);
const struct scap_source *scap_feed_source(const struct scap_feed *feed);

/* The table by which packets go to the workers, in the kernel or in the intake. */
struct scap_routes *scap_feed_routes(struct scap_feed *feed);
const char *scap_feed_error(const struct scap_feed *feed);
void scap_feed_status(struct scap_feed *feed, struct scap_status *status);
struct scap_shard *scap_feed_shard(struct scap_feed *feed, unsigned int worker);

/*
 * A shard has one worker thread, which alone makes the calls from here to scap_shard_bypass().
 *
 * Returns how many packets, 0 on a timeout, a wake-up or a signal, or a SCAP_FEED_ code. A verdict
 * cannot act on packets that have been received already, so an engine that finishes each packet
 * before the next does best with a max of 1. Most calls take no lock.
 */
int scap_shard_receive(struct scap_shard *shard, const struct scap_feed_packet **packets, int max,
		       unsigned int timeout_ms);

/*
 * Gives a packet back, in any order, and after any number of further receives. Its bytes stay until
 * the next receive. When single packets are timed, it is charged with the CPU time since the last
 * receive or finalize.
 */
void scap_shard_finalize(struct scap_shard *shard, const struct scap_feed_packet *packet,
			 enum scap_feed_verdict verdict);

/* Returns how many of the wire's packets a received one stands for. It is 1 unless merged. */
unsigned int scap_shard_wire_packets(const struct scap_shard *shard,
				     const struct scap_feed_packet *packet);

/* Returns true if the next receive has a packet at hand, and needs no lock. */
bool scap_shard_has_batch(const struct scap_shard *shard);

/* Books all that has been finalized. What is at hand and has not been received counts as unread. */
void scap_shard_flush(struct scap_shard *shard);

/* For an engine that does other work between packets: the next packet's time begins now. */
void scap_shard_begin_work(struct scap_shard *shard);

/* Ends a packet's time ahead of its finalize. Returns true if it has been timed, and was slow. */
bool scap_shard_end_work(struct scap_shard *shard, const struct scap_feed_packet *packet);

/* Charges no packet with the time that is running. */
void scap_shard_cancel_work(struct scap_shard *shard);

/* The engine has alerted on a received packet, so its flow is worth more. */
void scap_shard_promote(struct scap_shard *shard, const struct scap_feed_packet *packet);

/*
 * Keeps the rest of a received packet's flow from the engine. Returns false if the engine must skip
 * it by itself. Otherwise the record, which may be NULL, must stay until it is ended or released.
 */
bool scap_shard_bypass(struct scap_shard *shard, const struct scap_feed_packet *packet,
		       struct scap_bypass *bypass);

/* For an engine that expires flows by the wall clock when idle. False if that is not safe now,
 * because packets are late. waiting_since_ns is the time of one that the caller holds, or 0. */
bool scap_shard_may_idle(struct scap_shard *shard, uint64_t now_ns, uint64_t waiting_since_ns);

/* Before start, for a worker that polls: after a receive without packets, work rings this eventfd.
 */
void scap_shard_set_bell(struct scap_shard *shard, int fd);

/* Makes the current or next wait in receive return. Safe in a signal handler. */
void scap_shard_wake(struct scap_shard *shard);

/* Shard 0 also counts what never had a shard: packets that were lost or rejected by the filter. */
void scap_shard_status(struct scap_shard *shard, struct scap_status *status);

/* Limits that the host has, beside the options, from now on. packets is 0 for none. */
void scap_shard_set_limits(struct scap_shard *shard, uint32_t packets,
			   const struct scap_endpoints *never_cut);

/* Changes the host profile's logs_packets, as after a reload. */
void scap_shard_set_logs_packets(struct scap_shard *shard, bool logs_packets);

struct scap_bypass_totals scap_bypass_totals(const struct scap_bypass *bypass);

/* Takes the record back. The flow stays bypassed. */
void scap_bypass_release(const struct scap_bypass *bypass);

/* Takes the record back, and has the rest of the flow delivered again. */
void scap_bypass_end(const struct scap_bypass *bypass);

#endif
