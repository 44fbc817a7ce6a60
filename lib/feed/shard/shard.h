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
#include "lib/config/priority.h"
#include "lib/feed/policy/decide.h"
#include "lib/feed/policy/scan.h"
#include "lib/feed/queue/paging.h"
#include "lib/feed/queue/queue.h"
#include "lib/feed/store/epochs.h"
#include "lib/report/costliest.h"
#include "lib/report/ledger.h"
#include "lib/source/cut_filter.h"

/* Shared by the lanes of a feed, and constant while it runs. */
struct scap_lane_config {
	const struct scap_options *options;
	struct scap_decoder decoder;
	bool live;
	struct scap_classifier *classifier; /* used by the intake thread alone; may be NULL */
	struct scap_cut_filter *cut_filter; /* may be NULL */
	struct scap_ledger *ledger;	    /* may be NULL */
	struct scap_spool *spool;	    /* may be NULL */
	struct scap_marks *marks;	    /* NULL if the watchdog is off */
	struct scap_triage *triage;	    /* may be NULL */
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

/* Costly flows' packets. Those that are not at hand are in a spill. */
struct scap_deferral {
	struct scap_flow_list flows; /* with packets at hand, oldest first */
	size_t at_hand_bytes;
	uint64_t packets;
	uint32_t flow_count;
	uint32_t since_ms;
	uint32_t credited_ms;
	int64_t credit_ns; /* of the guaranteed share */
	struct scap_feed_flow *current;
	uint64_t turn_ns;
	bool charges_share; /* the packet that the engine has now */
};

/* The engine's clock, as the packets that it has been given have set it. Only the worker writes. */
struct scap_engine_clock {
	uint64_t now_ns, newest_ns;
	uint32_t era;
	/* When the engine would first forget a flow of the batch last taken. */
	uint64_t batch_expires_ns;
};

struct scap_parking {
	struct scap_pool pool;
	struct scap_flow_list flows; /* those that have parked packets, oldest first */
};

/* A hit is delivered with the packets that hold this much of the flow before it. */
#define SCAP_BYTES_BEFORE_HIT 2048

#define SCAP_RECENT_DATAGRAMS 1024

/* What became of a datagram's fragments so far, which the rest must share. */
struct scap_datagram_fate {
	uint32_t datagram;
	uint32_t since_ms;
	bool known, shed;
};

struct scap_lane {
	pthread_mutex_t lock;
	pthread_cond_t room; /* the intake waits here instead of shedding, for files and dry runs */
	sem_t work;
	int bell; /* an eventfd that takes the place of work, or -1 */
	atomic_bool woken;
	bool worker_sleeps;
	bool intake_waits;
	bool stopping; /* the intake must wait no longer */
	int end;       /* a SCAP_FEED_ code, once nothing more will come */
	uint32_t next_serial;
	struct scap_lane_config config;

	struct scap_flow_table flows;
	size_t flows_size;
	LIST_HEAD(, scap_feed_flow) kernel_flows;
	struct scap_pool packets;
	struct scap_pool skips;
	struct scap_queue queue;
	struct scap_gathering gathering;
	struct scap_paging paging;
	struct scap_deferral deferral;
	struct scap_flow_list lookbacks; /* the flows that may have packets in theirs */
	struct scap_parking parking;
	struct scap_fifo ready; /* to be served next, whatever else waits */
	struct scap_engine_clock engine_clock;
	atomic_bool engine_logs_packets; /* needs no lock */
	struct scap_timer timer;
	struct scap_rescuing rescuing;
	struct scap_datagram_fate datagrams[SCAP_RECENT_DATAGRAMS];
	struct {
		uint32_t packets; /* 0 for none */
		struct scap_endpoints never_cut;
	} host_limits;

	uint64_t now_ns; /* as of the last tick */
	uint32_t now_ms;
	bool backlogged;
	uint32_t backlogged_ms;	  /* when it last was */
	enum scap_step peak_step; /* since the reporter last asked */
	struct {
		size_t bytes[SCAP_PLACES];
		uint32_t tail_age_ms; /* as of the last tick */
		uint32_t swept_ms;
		size_t swept_to; /* the heads' bytes after the last sweep */
		int64_t cutoff;
		uint32_t pressed_ms; /* when it last had a cutoff, or lacked room */
		bool was_pressed;
	} level[SCAP_LEVELS];

	struct scap_counters counters;
	struct scap_span untracked;	/* shed, and not yet in the ledger */
	struct scap_flow_list unlisted; /* oldest first */
	uint64_t latest_number;
	uint64_t latest_untracked; /* the number of the last packet that found the table full */
	uint64_t latest_ns;	   /* 0 if no packet has arrived since the last tick */
	uint64_t decided_ns;	   /* earlier packets have had their outcome */
	struct scap_costliest costliest;
	struct scap_epochs epochs;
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
struct scap_watermark scap_lane_tick(struct scap_lane *lane, uint64_t now_ns, uint32_t now_ms);
void scap_lane_stop_waiting(struct scap_lane *lane);
void scap_lane_end(struct scap_lane *lane, int code);
void scap_lane_finish(struct scap_lane *lane);
enum scap_step scap_lane_take_peak(struct scap_lane *lane);
void scap_lane_add_costliest(struct scap_lane *lane, struct scap_costliest *sum);

/* lane.c. Releases the lock while it waits. False if waiting cannot help. */
bool scap_lane_wait_for_room(struct scap_lane *lane);

/* lane.c. The worker is woken after the unlock, or it would run straight into the lock. */
void scap_lane_unlock(struct scap_lane *lane);

/* worker.c; locks for itself. Keeps the taken packets that are not to be deferred after all. */
int scap_lane_review(struct scap_lane *lane, struct scap_feed_packet **packets, int count);

/* engine_view.c. Is for a packet that is about to be served, and for one that has been. */
void scap_engine_note_taken(struct scap_lane *lane, struct scap_held_packet *packet);
void scap_engine_note_inspected(const struct scap_lane *lane, struct scap_held_packet *packet);
void scap_engine_note_time(struct scap_lane *lane, uint64_t time_ns);
bool scap_engine_may_soon_forget(const struct scap_lane *lane,
				 const struct scap_held_packet *packet);

/* Returns how far heads may be served ahead of the tails of their level. */
uint64_t scap_engine_most_lead_ns(const struct scap_lane *lane);

/* watermark.c. Is for each tick. */
struct scap_watermark scap_watermark_advance(struct scap_lane *lane);

/* deferral.c. takes returns whether it has; pop, NULL if nothing is due. */
bool scap_deferral_takes(struct scap_lane *lane, struct scap_held_packet *packet);
void scap_deferral_keep_at_hand(struct scap_lane *lane, struct scap_held_packet *packet);
struct scap_held_packet *scap_deferral_pop(struct scap_lane *lane, bool spare);
void scap_deferral_charge(struct scap_lane *lane, uint32_t cost_ns);
void scap_deferral_leave(struct scap_lane *lane, struct scap_feed_flow *flow, uint32_t packets);
bool scap_deferral_shed(struct scap_lane *lane, enum scap_reason reason);

/* blame.c. rate is in nanoseconds a byte. */
void scap_blame_note_handshake(struct scap_watch *watch, const struct scap_packet *packet);
struct scap_watch scap_blame_inherit(const struct scap_feed_flow *flow);
void scap_blame_charge(struct scap_lane *lane, const struct scap_held_packet *packet);
bool scap_blame_defers(struct scap_lane *lane, const struct scap_held_packet *packet);
uint64_t scap_blame_rate(const struct scap_feed_flow *flow);

/* admit.c */
void scap_admit(struct scap_lane *lane, const struct scap_arrival *arrival);

/* place.c. layout may be NULL. A packet's flow, if it has one, must still be its connection. */
void scap_place(struct scap_lane *lane, struct scap_held_packet *packet,
		const struct scap_packet *layout);

/* Is for a packet that has come back from a spill. */
void scap_place_returning(struct scap_lane *lane, struct scap_held_packet *packet);

/* Queues a packet without moving its flow on. */
void scap_place_in_queue(struct scap_lane *lane, struct scap_held_packet *packet);

/* anchor.c. Is for each connection, and then first for each of its packets. */
void scap_anchor_begin(struct scap_feed_flow *flow);
void scap_anchor_note(const struct scap_lane *lane, struct scap_trial *trial);
uint8_t scap_anchor_window_shift(const struct scap_feed_flow *flow, int side);
void scap_anchor_note_shed(struct scap_feed_flow *flow, int side, unsigned int count);
void scap_anchor_note_served(struct scap_feed_flow *flow, int side);

/* Returns true if both directions may have run past the last windows that the engine has got. */
bool scap_anchor_both_are_lost(const struct scap_feed_flow *flow);

/* Returns how long a busy connection may go without an anchor. */
uint32_t scap_anchor_heartbeat_ms(const struct scap_lane *lane);
bool scap_anchor_is_overdue(const struct scap_lane *lane, const struct scap_feed_flow *flow,
			    uint64_t time_ns);

/* lookback.c. Returns true if a packet that lies in a cut is to be added, and not shed at once. */
bool scap_lookback_wants(struct scap_lane *lane, const struct scap_trial *trial,
			 struct scap_lookback *lookback);
void scap_lookback_add(struct scap_lane *lane, const struct scap_trial *trial,
		       struct scap_lookback *lookback, struct scap_held_packet *packet,
		       enum scap_reason reason);

/* Lets all that it holds go on to the engine. It must precede any later packet of the flow. */
void scap_lookback_release(struct scap_lane *lane, struct scap_feed_flow *flow,
			   struct scap_lookback *lookback);

/* Is for a packet that is wanted. Returns false if the lookback has taken it, to pass it on later.
 */
bool scap_lookback_makes_way(struct scap_lane *lane, const struct scap_trial *trial,
			     struct scap_lookback *lookback, struct scap_held_packet *packet);

void scap_lookback_release_all(struct scap_lane *lane);
void scap_lookback_expire(struct scap_lane *lane, uint64_t now_ns);

/* parking.c */
bool scap_parking_init(struct scap_lane *lane, size_t lane_memory);

/* Returns the parked copy of a packet that is not to be queued, or NULL if it is to be shed. */
struct scap_held_packet *scap_park(struct scap_lane *lane, const struct scap_held_packet *model,
				   enum scap_reason reason, bool engine_has_begun);

/* Gives up a waiting packet, for the reason of its purge if it has one. */
void scap_park_or_shed(struct scap_lane *lane, struct scap_held_packet *packet,
		       enum scap_reason otherwise);

/* Makes ready what the packet's flow has parked before it. */
void scap_parking_release_before(struct scap_lane *lane, const struct scap_held_packet *packet);

/* Makes one flow's packets ready. Nothing may be queued, gathered or paged. */
void scap_parking_release_next(struct scap_lane *lane);
void scap_parking_release_overdue(struct scap_lane *lane);
/* Is for a packet that is ready. Returns true if it has been shed after all. */
bool scap_parking_withholds(struct scap_lane *lane, struct scap_held_packet *packet);
void scap_parking_shed_all(struct scap_lane *lane);

/* head.c. note comes first for each segment, and returns whether its payload is tail. */
void scap_head_begin(struct scap_lane *lane, struct scap_feed_flow *flow);
bool scap_head_note(struct scap_lane *lane, const struct scap_trial *trial);
void scap_head_renew(struct scap_feed_flow *flow, const struct scap_segment *segment);
int64_t scap_head_end(const struct scap_feed_flow *flow, int side);
int64_t scap_head_cutoff(const struct scap_lane *lane, const struct scap_feed_flow *flow, int side);

/* screen.c. note is for each arrival. passes_over returns whether it has; sweep looks through the
 * queue. */
void scap_screen_note(struct scap_lane *lane, struct scap_trial *trial);
bool scap_screen_passes_over(struct scap_lane *lane, struct scap_held_packet *packet);
void scap_screen_sweep(struct scap_lane *lane, int level);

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

/* tails.c */

/* Keeps of the flow's queued tail only what is head or a hit. */
void scap_tails_shed(struct scap_lane *lane, struct scap_feed_flow *flow, enum scap_reason reason);

/* Makes heads of the flow's queued tail, unless it takes more than so many bytes. */
void scap_tails_promote(struct scap_lane *lane, struct scap_feed_flow *flow, size_t most_bytes);

/* Frees at once what a purge covers of the flow's queued tail. */
void scap_tails_drop_purged(struct scap_lane *lane, struct scap_feed_flow *flow);

/* shed.c */
void scap_shed_assess(struct scap_lane *lane);
void scap_shed_status(const struct scap_lane *lane, struct scap_status *status);
bool scap_shed_something(struct scap_lane *lane, int level);
bool scap_shed_admits_flow(struct scap_lane *lane, int level);
void scap_shed_overdue(struct scap_lane *lane);

/* shed.c. Whether the heads leave the engine time for something that is worth this much. */
enum scap_worth {
	SCAP_WORTH_NO_SCREENING,
	SCAP_WORTH_SPARE_TIME,
	SCAP_WORTH_A_WAIT,
	SCAP_WORTH_NO_HIT, /* this and the next are flows that have been screened */
	SCAP_WORTH_A_COMMON_HIT,
	SCAP_WORTH_NO_SWEEP,
	SCAP_WORTH_A_SCAN,
	SCAP_WORTH_A_DATAGRAMS_REST,
};
bool scap_shed_affords(const struct scap_lane *lane, int level, enum scap_worth worth);

/* shed.c. The same, whatever their age. */
bool scap_shed_has_room_for(const struct scap_lane *lane, int level, enum scap_worth worth);

/* shed.c. Whether one more packet would take more than its share of the last of the memory.
 * Without a flow, or in one that is refused, it has no share. */
bool scap_shed_is_crowding(const struct scap_lane *lane, int level,
			   const struct scap_feed_flow *flow);

/* shed.c. Whether heads are scanned, since there may come to be no time for them all. */
bool scap_shed_screens(const struct scap_lane *lane, int level);

/* shed.c. Whether it has been calm for long enough to resume what was cut. */
bool scap_shed_has_lifted(const struct scap_lane *lane);

/* shed.c. Whether that long has passed since the level's last cutoff, and since the given time. */
bool scap_shed_is_relieved(const struct scap_lane *lane, int level, uint32_t since_ms);

/* offload.c. review takes back a flow that user space has a use for again. */
void scap_offload_review(struct scap_lane *lane, struct scap_feed_flow *flow);
void scap_offload_add(struct scap_lane *lane, struct scap_feed_flow *flow);
void scap_offload_collect(struct scap_lane *lane, struct scap_feed_flow *flow, uint64_t now_ns);
void scap_offload_remove(struct scap_lane *lane, struct scap_feed_flow *flow);

/* Does what scap_track() does, for a packet that the flow's kernel entry has let through. */
void scap_offload_track(struct scap_lane *lane, struct scap_feed_flow *flow,
			const struct scap_packet *packet, bool intact,
			struct scap_segment *segment);

/* account.c */
void scap_account_skip(struct scap_lane *lane, struct scap_feed_flow *flow, int side,
		       enum scap_reason reason, const struct scap_skip *skip);
void scap_account_segment(struct scap_lane *lane, struct scap_feed_flow *flow,
			  const struct scap_segment *segment, enum scap_reason reason);
void scap_account_untracked(struct scap_lane *lane, uint64_t time_ns, enum scap_reason reason);
void scap_account_held(struct scap_lane *lane, struct scap_held_packet *packet,
		       enum scap_reason reason);
void scap_account_flow_end(struct scap_lane *lane, struct scap_feed_flow *flow);
void scap_account_ongoing(struct scap_lane *lane);

/* account.c. Earlier packets have been inspected, or handed to the ledger. */
uint64_t scap_account_settled_ns(const struct scap_lane *lane);

/* memory.c. Both kinds of copy return NULL without room. */
struct scap_held_packet *scap_lane_copy(struct scap_lane *lane, const struct scap_feed_packet *view,
					int level, enum scap_place place);
struct scap_held_packet *scap_lane_copy_to_park(struct scap_lane *lane,
						const struct scap_held_packet *model);
void scap_lane_move(struct scap_lane *lane, struct scap_held_packet *packet, enum scap_place place);
void scap_lane_free(struct scap_lane *lane, struct scap_held_packet *packet);
bool scap_lane_pool_init(struct scap_pool *pool, size_t size);
void scap_lane_pool_destroy(struct scap_pool *pool);
size_t scap_lane_bytes_in(const struct scap_lane *lane, enum scap_place place);

static inline enum scap_wait scap_wait_in(enum scap_place place)
{
	if (place == SCAP_PLACE_LOOKBACK || place == SCAP_PLACE_PARKED)
		return SCAP_WAIT_ASIDE;
	return place == SCAP_PLACE_DEFERRED ? SCAP_WAIT_DEFERRED : SCAP_WAIT_QUEUED;
}

static inline struct scap_packet scap_held_layout(const struct scap_lane *lane,
						  const struct scap_held_packet *packet)
{
	struct scap_packet layout;

	scap_decode(&lane->config.decoder, packet->data, packet->view.frame.captured_len,
		    packet->view.frame.wire_len, &layout);
	return layout;
}

/* With deliver=auto, what an engine logs as evidence must be the wire's own packets. */
static inline bool scap_lane_forbids_merging(const struct scap_lane *lane)
{
	return lane->config.options->deliver == SCAP_DELIVER_AUTO && lane->engine_logs_packets;
}

static inline size_t scap_lane_queued_bytes(const struct scap_lane *lane)
{
	return lane->packets.arena.used - lane->gathering.bytes -
	       scap_lane_bytes_in(lane, SCAP_PLACE_LOOKBACK);
}

#endif
