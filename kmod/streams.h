/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Reassembled streams. A keyed hash of the flow picks a shard, which is a stream engine with a
 * lock, so both directions meet there from whichever CPUs. Its events go to the queue of the
 * connection's worker. A shard's lock is taken before a queue's, and never two of a kind.
 */
#ifndef SCAP_KMOD_STREAMS_H
#define SCAP_KMOD_STREAMS_H

#include "core/steering.h"
#include "core/streams.h"
#include "kmod/backlog.h"
#include "kmod/bell.h"
#include "kmod/instance.h"

#define SCAP_MAX_SHARDS 32
#define SCAP_LEAST_RING_SLOTS 2048

/* One packet or timer makes at most this many creations and terminations. */
#define SCAP_EVENTS_PER_STEP 4

struct scap_shard {
	struct scap_streams engine;
	struct scap_stream_set *set;
	u32 index;

	spinlock_t lock; /* guards the engine and the rest */
	struct scap_backlog backlog;
	u32 terminations; /* that have not been released */
	u32 budget;	  /* of timers and expiries, before the lock is let go */
	bool waits;	  /* for a creation callback */
	unsigned long waits_until;
	u64 lost, steered;
} ____cacheline_aligned;

/* What releasing an event takes, out of the process's reach. */
struct scap_receipt {
	u64 chunk_at, packets_at;
	u32 connection;
	u8 shard, type, side;
	bool has_chunk : 1, has_packets : 1;
};

struct scap_event_ring {
	struct scap_slot *slots; /* shared */
	struct scap_receipt *receipts;
	u32 filled, released;
};

struct scap_queue {
	spinlock_t lock;	/* guards the rings' positions and the load */
	struct mutex releasing; /* taken before any shard's lock */
	struct scap_event_ring rings[SCAP_KMOD_RINGS];
	struct scap_kmod_queue *positions; /* shared */
	struct scap_load *load;
	struct scap_bell bell;
	bool stuck; /* its worker has kept a shard waiting too long */
} ____cacheline_aligned;

struct scap_stream_set {
	struct scap_instance *instance;
	struct scap_shard *shards;
	struct scap_queue *queues;
	u32 shard_count, queue_count;
	u32 ring_slots;
	u32 numbers_per_shard; /* of connections */
	u32 priorities;	       /* that are in use in any shard */
	u8 *injected;	       /* a frame; under the instance's lock */
	struct delayed_work clock;
	wait_queue_head_t on_release;
	atomic_t releases;
	atomic_t busy_rings; /* while 0, no queue needs a look */
	struct scap_load loads[SCAP_KMOD_MAX_QUEUES] ____cacheline_aligned;
};

static inline struct scap_stream_set *scap_stream_set_of(const struct scap_instance *instance)
{
	return (struct scap_stream_set *)instance->hidden.bytes;
}

enum scap_progress_made {
	SCAP_CAUGHT_UP,
	SCAP_MORE_TO_DO,
	SCAP_BLOCKED, /* until the process releases something */
};

/* stream_layout.c */
int scap_stream_set_create(struct scap_instance *instance);

/* shard.c. Each takes the shard's lock, for a bounded time. */
extern const struct scap_streams_host scap_shard_host;
void scap_shard_receive(struct scap_shard *shard, const struct scap_datagram *datagram, u32 hash);
enum scap_progress_made scap_shard_drain(struct scap_shard *shard);
enum scap_progress_made scap_shard_advance(struct scap_shard *shard, u64 now_ns);
enum scap_progress_made scap_shard_finish(struct scap_shard *shard);
void scap_shard_release(struct scap_shard *shard, const struct scap_receipt *receipt,
			const struct scap_request *requests);

/* queue.c */
bool scap_queue_push(const struct scap_shard *shard, const struct scap_event *event);
bool scap_queue_holds(struct scap_queue *queue, int kind, u32 count);
void scap_queue_free_slots(struct scap_stream_set *set, struct scap_queue *queue, int kind,
			   u32 count);
bool scap_queue_is_empty(const struct scap_queue *queue);
bool scap_queues_have_room(const struct scap_stream_set *set);

/* How full the fullest queue of data is, in thousandths. */
u32 scap_queues_pressure(const struct scap_stream_set *set);

/* release.c */
int scap_queue_release(struct scap_stream_set *set, struct scap_queue *queue,
		       const struct scap_kmod_release *release);

#endif
