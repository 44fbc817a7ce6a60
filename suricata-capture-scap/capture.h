/* SPDX-License-Identifier: GPL-2.0-only */
/* What the files of the Suricata plugin share. */
#ifndef SCAP_SURICATA_CAPTURE_H
#define SCAP_SURICATA_CAPTURE_H

/* Suricata's other headers need this one first. */
#include "suricata-common.h"

#include "decode.h"
#include "suricata.h"
#include "threadvars.h"
#include "tm-threads.h"
#include "util-device.h"

#include <stdatomic.h>

#include "lib/feed/feed.h"

#define SCAP_MAX_CAPTURES 64
#define SCAP_RECEIVE_MODULE "ReceiveScap"
#define SCAP_DECODE_MODULE "DecodeScap"

/* clock.c has the reasons for these. */
struct scap_worker_clock {
	int thread_id, stand_in_id; /* in Suricata's table of threads */
	atomic_ullong time_ns;
	atomic_bool behind;
};

/* One interface or file. It lives until exit, because flows refer to it until then. */
struct scap_capture {
	struct scap_feed *feed;
	struct scap_worker_clock *clocks; /* one for each worker; NULL for a file */
	LiveDevice *device;		  /* NULL for a file */
	atomic_ullong sampled;
	atomic_uint workers_created;
	atomic_uint workers_running;
	bool live;
	atomic_bool finished;
	atomic_bool ignore_checksums;
	bool sample_checksums; /* checksum-checks: auto */
};

struct scap_counter_ids {
	uint16_t kernel_packets, kernel_drops, errors;
	uint16_t seen, queued, outcome[SCAP_OUTCOMES];
	uint16_t kernel_dropped, truncated, backlog_bytes;
	uint16_t paged, spool_bytes, deferred, flows_deferred;
};

struct scap_worker {
	struct scap_capture *capture;
	ThreadVars *thread;
	TmSlot *next_slot;
	struct scap_shard *shard;
	const struct scap_feed_packet *received; /* the one that Suricata is working on */
	const Packet *current;		 /* what Suricata has made of it; NULL between packets */
	enum scap_feed_verdict verdict;	 /* on it */
	struct scap_worker_clock *clock; /* NULL for a file */
	const void *detection;		 /* its rules, as of the last review */
	bool is_reviewed;
	struct scap_counter_ids ids;
	uint64_t device_packets, device_drops; /* as already added to the LiveDevice */
};

/* Only this has the command line: the file of -s or -S, and under -T the capture's arguments. */
extern SCInstance suricata;

extern __thread struct scap_worker *scap_this_worker;

static inline SCTime_t scap_engine_time(uint64_t ns)
{
	return (SCTime_t){ .secs = ns / SCAP_NS_PER_S, .usecs = ns % SCAP_NS_PER_S / 1000 };
}

/* build_check.c: fatal unless the plugin was compiled with the running Suricata's headers. */
void scap_require_same_build(void);

/* Only the events in the EVE log depend on this, so a capture can do without it. */
bool scap_has_same_log_files(void);

/* config.c: fills one set of options for each source, and returns how many. Errors are fatal. */
int scap_read_config(const char *arguments, struct scap_options *options);

/* stock.c: what suricata.yaml says for the capture that Scap takes the place of. */
void scap_stock_refuse_inline(void);
void scap_stock_warn_of_filter(const struct scap_options *options);
void scap_stock_follow_checksums(struct scap_capture *capture, struct scap_options *options);

/* receive.c and decoder.c */
void scap_receive_register(int slot);
void scap_decode_register(int slot);
bool scap_decode_supports(int datalink);

/* How Suricata's decoders are configured to open tunnels and to tell flows apart. */
struct scap_dialect scap_decode_dialect(void);

/* counters.c */
void scap_counters_register(struct scap_worker *worker);
void scap_counters_publish(struct scap_worker *worker);

/* bypass.c */
void scap_bypass_register(void);
void scap_bypass_count_on(LiveDevice *device);
void scap_bypass_offer(Packet *packet);

/* rules.c */
void scap_rules_find(struct scap_options *options);
void scap_rules_follow_reloads(struct scap_capture *captures, int count);

/* clock.c. Has the capture's workers keep time by their backlogs. */
void scap_clock_open(struct scap_capture *capture);
void scap_clock_add_worker(struct scap_worker_clock *clock, ThreadVars *thread);

/* Is for a worker that begins to take packets. */
void scap_clock_start(const struct scap_worker *worker);

/* Both enclose a packet's processing. */
void scap_clock_begin_packet(const struct scap_worker *worker);
void scap_clock_end_packet(const struct scap_worker *worker);

/* Both enclose the time for which a packet has its flow locked. */
void scap_clock_enter_flow(const struct scap_worker *worker, Flow *flow);
void scap_clock_leave_flow(const struct scap_worker *worker, Flow *flow);

/* Keeps the clock valid for a worker that works off its backlog after the capture has ended. */
void scap_clock_keep(const struct scap_worker *worker);
void scap_clock_close(struct scap_capture *capture);

/* eve.c. Registering comes before Suricata sets up its outputs, and following after. */
void scap_eve_register(void);
void scap_eve_follow(struct scap_capture *capture);

/* evidence.c */
void scap_evidence_read_outputs(void);

/* Tells the worker's shard whether packets are logged, if the worker has got new rules. */
void scap_evidence_review(struct scap_worker *worker);

/* flows.c */
void scap_flows_register(bool live);

/* Suricata skips a logger that has nothing to call at a thread's start. */
TmEcode scap_logger_begin_thread(ThreadVars *thread, const void *initial, void **data);

#endif
