/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A shard: one worker's flows, with the memory, queues and policy for them, under one lock.
 * Time is passed in, so a test can drive it without threads. The calls here lock for themselves.
 */
#ifndef SCAP_FEED_SHARD_SHARD_H
#define SCAP_FEED_SHARD_SHARD_H

#include "lib/archive/archive.h"
#include "lib/config/priority.h"
#include "lib/feed/shard/arrival.h"
#include "lib/feed/shard/worker.h"
#include "lib/feed/shed/shedder.h"
#include "lib/report/costliest.h"
#include <pthread.h>
#include <semaphore.h>

/* It is constant while the feed runs. */
struct scap_shard_config {
	const struct scap_options *options;
	struct scap_decoder decoder;
	struct scap_hash_secret secret;
	bool live;
	struct scap_classifier *classifier;   /* used under the shard's lock; may be NULL */
	struct scap_cut_filter *cut_filter;   /* may be NULL */
	struct scap_ledger *ledger;	      /* may be NULL */
	struct scap_archive *archive;	      /* may be NULL */
	const struct scap_archive_lane *lane; /* its ring's; may be NULL */
	struct scap_spool *spool;	      /* may be NULL */
	struct scap_marks *marks;	      /* NULL if the watchdog is off */
	struct scap_triage *triage;	      /* may be NULL */
	struct scap_prefaulter *prefaulter;   /* may be NULL */
};

#define SCAP_RECENT_FLOWS 1024

/* Spares a busy flow's packets the keyed hash. Whoever makes these collide only brings that back.
 */
struct scap_recent_flow {
	uint32_t tag;
	uint32_t number; /* of a record that may have gone to another flow since, or 0 */
};

#define SCAP_RECENT_DATAGRAMS 1024

/* What became of a datagram's fragments so far, which the rest must share. */
struct scap_datagram_decision {
	uint32_t datagram;
	uint32_t since_ms;
	bool known, shed;
};

/* The padding keeps what the worker writes off the intake's cache lines. */
/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding) */
struct scap_shard {
	pthread_mutex_t lock;
	pthread_cond_t room; /* the intake waits here instead of shedding, for files and dry runs */
	sem_t work;
	int bell; /* an eventfd that takes the place of work, or -1 */
	atomic_bool woken;
	bool worker_sleeps;
	bool intake_waits;
	atomic_bool is_contended; /* a copy for the worker, which then times each packet */
	int end;		  /* a SCAP_FEED_ code, once nothing more will come */

	struct scap_classifier *classifier;
	struct scap_archive *archive;
	uint32_t next_serial;
	uint64_t latest_untracked; /* the number of the last packet that had a flow, yet waits as
				      untracked */
	struct scap_fifo inbox;	   /* later than all that is queued, and empty under backlog */
	struct scap_arrivals arrivals;
	struct scap_recent_flow recent_flows[SCAP_RECENT_FLOWS];
	struct scap_datagram_decision datagrams[SCAP_RECENT_DATAGRAMS];
	struct scap_costliest costliest;

	/* Each of these modules uses only those above it. */
	struct scap_store store;
	struct scap_engine engine;
	struct scap_queue queue;
	struct scap_gathering gathering;
	struct scap_paging paging;
	struct scap_placement placement;
	struct scap_parking parking;
	struct scap_pressure pressure;
	struct scap_scan scan;
	struct scap_offload offload;
	struct scap_lookbacks lookbacks;
	struct scap_policy policy;
	struct scap_screen screen;
	struct scap_watchdog watchdog;
	struct scap_shedder shedder;

	struct scap_worker worker;
} __attribute__((aligned(64)));

/* Returns true if packets go to the inbox. The caller holds the lock. */
static inline bool scap_shard_is_calm(const struct scap_shard *shard)
{
	return !shard->store.backlogged && !shard->gathering.count &&
	       !shard->store.options->dry_run && !scap_options_always_group(shard->store.options);
}

bool scap_shard_init(struct scap_shard *shard, const struct scap_shard_config *config,
		     size_t memory, struct scap_error *error);
void scap_shard_destroy(struct scap_shard *shard);

#define SCAP_ADMIT_BATCH 64

/* Takes up to SCAP_ADMIT_BATCH packets, from one thread. Their numbers must rise. */
void scap_shard_admit(struct scap_shard *shard, const struct scap_feed_packet *packets, int count,
		      uint32_t now_ms);

/* Counts packets that never reached the shard. */
void scap_shard_count_unplaced(struct scap_shard *shard, enum scap_reason reason, uint64_t packets,
			       bool in_kernel);

/* Returns how many packets the kernel has dropped of its cut flows since the last call. */
uint64_t scap_shard_take_kernel_drops(struct scap_shard *shard);

/* Notes that the ring has overflowed, so that the intake has no time to scan. */
void scap_shard_pause_scanning(struct scap_shard *shard);

/* Takes the CPU time that the intake has spent on the shard since the last call. */
void scap_shard_note_intake_time(struct scap_shard *shard, uint64_t cost_ns, uint32_t now_ms);

struct scap_watermark scap_shard_tick(struct scap_shard *shard, uint64_t now_ns, uint32_t now_ms);

/* Keeps the intake from waiting for room, now and later. */
void scap_shard_stop_waiting(struct scap_shard *shard);

/* Notes that nothing more will come. code is a SCAP_FEED_ code. */
void scap_shard_end(struct scap_shard *shard, int code);

/* Sheds the backlog and ends every flow. The worker must have given all packets back. */
void scap_shard_finish(struct scap_shard *shard);

/* Returns the highest step of the ladder since the last call. */
enum scap_step scap_shard_take_peak(struct scap_shard *shard);
void scap_shard_add_costliest(struct scap_shard *shard, struct scap_costliest *sum);

#endif
