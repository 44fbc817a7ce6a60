/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A lane's state, and the calls between the files that work on it. Time is passed in,
 * so a test can drive a lane without threads. Unless noted, the caller holds the lock.
 */
#ifndef SCAP_FEED_LANE_H
#define SCAP_FEED_LANE_H

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>

#include "core/arena.h"
#include "core/flow_table.h"
#include "lib/feed/ledger.h"
#include "lib/feed/priority.h"
#include "lib/feed/queue.h"
#include "lib/source/cut_filter.h"

/* Shared by the lanes of a feed, and constant while it runs. */
struct scap_lane_config {
	const struct scap_options *options;
	struct scap_decoder decoder;
	bool live;
	struct scap_classifier *classifier; /* used by the intake thread alone; may be NULL */
	struct scap_cut_filter *cut_filter; /* may be NULL */
	struct scap_ledger *ledger;	    /* may be NULL */
};

/* Each well-known port, the others in 1,024 ranges, and protocols without ports. */
#define SCAP_SERVICES 2049

/* The batch that is being grouped. Its packets are in their flows. */
struct scap_gathering {
	struct {
		struct scap_feed_flow *first, *last;
	} service[SCAP_SERVICES];
	uint64_t services_used[(SCAP_SERVICES + 63) / 64];
	uint64_t count;
	size_t bytes;
	uint32_t since_ms;
	uint64_t since_ns;
};

struct scap_lane {
	pthread_mutex_t lock;
	pthread_cond_t room; /* the intake waits here instead of shedding, for files and dry runs */
	sem_t work;
	atomic_bool woken;
	bool worker_sleeps;
	bool intake_waits;
	bool stopping; /* the intake must wait no longer */
	int end;       /* a SCAP_FEED_ code, once nothing more will come */
	struct scap_lane_config config;

	struct scap_flow_table flows;
	size_t flows_size;
	uint32_t next_serial;
	LIST_HEAD(, scap_feed_flow) kernel_flows;
	struct scap_pool packets;
	struct scap_pool skips;
	struct scap_queue queue;
	struct scap_gathering gathering;

	uint32_t now_ms;
	bool backlogged;
	enum scap_step peak_step; /* since the reporter last asked */
	struct {
		uint64_t bytes;
		uint32_t tail_age_ms; /* as of the last tick */
		int64_t cutoff;
	} level[SCAP_LEVELS];

	struct scap_counters counters;
	struct scap_span untracked; /* shed, and not yet in the ledger */
} __attribute__((aligned(64)));

/* A frame as the intake thread has prepared it. */
struct scap_arrival {
	struct scap_feed_packet view;
	struct scap_packet packet;
	uint32_t hash;
	bool follows; /* a later fragment, given the key and side of its first */
};

/* lane.c. These lock for themselves. */
bool scap_lane_init(struct scap_lane *lane, const struct scap_lane_config *config, size_t memory,
		    struct scap_error *error);
void scap_lane_destroy(struct scap_lane *lane);
void scap_lane_admit(struct scap_lane *lane, const struct scap_arrival *const *arrivals, int count,
		     uint32_t now_ms);
void scap_lane_count_unplaced(struct scap_lane *lane, enum scap_reason reason, uint64_t packets,
			      bool in_kernel);
void scap_lane_tick(struct scap_lane *lane, uint64_t now_ns, uint32_t now_ms);
void scap_lane_stop_waiting(struct scap_lane *lane);
void scap_lane_end(struct scap_lane *lane, int code);
void scap_lane_finish(struct scap_lane *lane);
enum scap_step scap_lane_take_peak(struct scap_lane *lane);

/* lane.c. Releases the lock while it waits. False if waiting cannot help. */
bool scap_lane_wait_for_room(struct scap_lane *lane);

/* admit.c */
void scap_admit(struct scap_lane *lane, const struct scap_arrival *arrival);

/* gather.c. add passes the packet straight on to the queue unless packets are being grouped. */
void scap_gather_add(struct scap_lane *lane, struct scap_held_packet *packet);
bool scap_gather_is_due(const struct scap_lane *lane, uint64_t packet_time_ns);
size_t scap_gather_limit(const struct scap_lane *lane);
void scap_gather_seal(struct scap_lane *lane);

/* plain.c. note comes before the packet advances its flow; reconsider, as it is taken. */
void scap_plain_note(struct scap_lane *lane, struct scap_held_packet *packet,
		     const struct scap_packet *layout);
void scap_plain_reconsider(struct scap_held_packet *packet);

/* flows.c. Returns NULL if the table has no record to spare. */
struct scap_feed_flow *scap_flows_track(struct scap_lane *lane, const struct scap_arrival *arrival,
					struct scap_segment *segment);
void scap_flows_expire(struct scap_lane *lane, uint64_t now_ns, uint32_t at_most);
void scap_flows_end_all(struct scap_lane *lane);

/* cut.c */
void scap_cut_if_past(struct scap_lane *lane, struct scap_feed_flow *flow,
		      const struct scap_segment *segment, int64_t limit, enum scap_reason reason);
enum scap_reason scap_cut_reason(const struct scap_feed_flow *flow, int side);
void scap_cut_reshape(struct scap_lane *lane, struct scap_held_packet *packet,
		      const struct scap_segment *wanted, enum scap_fate fate);
void scap_cut_withhold(struct scap_lane *lane, struct scap_feed_flow *flow,
		       enum scap_reason reason);
void scap_cut_doom(struct scap_lane *lane, const struct scap_held_packet *packet,
		   enum scap_reason reason);

/* shed.c */
void scap_shed_assess(struct scap_lane *lane);
void scap_shed_status(const struct scap_lane *lane, struct scap_status *status);
bool scap_shed_something(struct scap_lane *lane, int level);
bool scap_shed_admits_flow(struct scap_lane *lane, int level);
void scap_shed_overdue(struct scap_lane *lane);
void scap_shed_promote_tail(struct scap_lane *lane, struct scap_feed_flow *flow);

/* offload.c */
void scap_offload_add(struct scap_lane *lane, struct scap_feed_flow *flow);
void scap_offload_collect(struct scap_lane *lane, struct scap_feed_flow *flow, uint64_t now_ns);
void scap_offload_remove(struct scap_lane *lane, struct scap_feed_flow *flow);

/* account.c */
void scap_account_skip(struct scap_lane *lane, struct scap_feed_flow *flow, int side,
		       enum scap_reason reason, const struct scap_skip *skip);
void scap_account_segment(struct scap_lane *lane, struct scap_feed_flow *flow,
			  const struct scap_segment *segment, enum scap_reason reason,
			  bool whole_packet);
void scap_account_untracked(struct scap_lane *lane, uint64_t time_ns, enum scap_reason reason);
void scap_account_held(struct scap_lane *lane, struct scap_held_packet *packet,
		       enum scap_reason reason);
void scap_account_abandoned(struct scap_lane *lane, struct scap_held_packet *packet,
			    enum scap_reason otherwise);
void scap_account_flow_end(struct scap_lane *lane, struct scap_feed_flow *flow);

static inline size_t scap_lane_queued_bytes(const struct scap_lane *lane)
{
	return lane->packets.arena.used - lane->gathering.bytes;
}

#endif
