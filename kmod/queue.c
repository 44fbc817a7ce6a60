/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A worker's events. No creation or termination may be dropped, and the softirq cannot wait, so
 * a filling ring turns things away in stages: data by priority, then whole packets and expiries,
 * then the data of the steps in progress. What is left is for those steps' other events.
 */
#include "kmod/streams.h"

/* In sixteenths of a ring. */
#define BUSY 1
#define FULL_PRESSURE 12
#define NO_NEW_STEPS 14
#define NO_DATA 15

static_assert(SCAP_LEAST_RING_SLOTS / 16 * (16 - NO_DATA) >=
	      SCAP_MAX_SHARDS * SCAP_EVENTS_PER_STEP);

#define WAKE_AT_EVENTS 32

static u32 mark(const struct scap_stream_set *set, u32 sixteenths)
{
	return set->ring_slots / 16 * sixteenths;
}

/* Without the lock it may be too high, never too low. */
static u32 backlog_of(const struct scap_event_ring *ring)
{
	u32 released = smp_load_acquire(&ring->released);

	return READ_ONCE(ring->filled) - released;
}

bool scap_queue_is_empty(const struct scap_queue *queue)
{
	return !backlog_of(&queue->rings[SCAP_KMOD_CREATIONS]) &&
	       !backlog_of(&queue->rings[SCAP_KMOD_OTHERS]);
}

static u32 fullest(const struct scap_stream_set *set, int kind)
{
	u32 most = 0;

	if (!atomic_read(&set->busy_rings))
		return 0;
	for (u32 i = 0; i < set->queue_count; i++)
		most = max(most, backlog_of(&set->queues[i].rings[kind]));
	return most;
}

bool scap_queues_have_room(const struct scap_stream_set *set)
{
	return fullest(set, SCAP_KMOD_CREATIONS) < mark(set, NO_NEW_STEPS) &&
	       fullest(set, SCAP_KMOD_OTHERS) < mark(set, NO_NEW_STEPS);
}

u32 scap_queues_pressure(const struct scap_stream_set *set)
{
	u32 backlog = fullest(set, SCAP_KMOD_OTHERS);

	return backlog ? backlog * 1000 / mark(set, FULL_PRESSURE) : 0;
}

static void fill(const struct scap_shard *shard, struct scap_event_ring *ring,
		 const struct scap_event *event)
{
	u64 chunks_at = shard->index * shard->engine.config.chunk_memory;
	u32 index = ring->filled & (shard->set->ring_slots - 1);
	struct scap_slot *slot = &ring->slots[index];

	ring->receipts[index] = (struct scap_receipt){
		.chunk_at = event->chunk.at,
		.packets_at = event->packets.at,
		.connection = event->connection,
		.shard = shard->index,
		.type = event->type,
		.side = event->side,
		.has_chunk = event->chunk.size,
		.has_packets = event->packets.size,
	};
	slot->event = *event;
	slot->event.chunk.at = chunks_at + event->chunk.at;
	slot->event.packets.at = chunks_at + event->packets.at;
	slot->event.connection = shard->index * shard->set->numbers_per_shard + event->connection;
	slot->requests[0].changed = slot->requests[1].changed = 0;
	WRITE_ONCE(ring->filled, ring->filled + 1);
}

bool scap_queue_push(const struct scap_shard *shard, const struct scap_event *event)
{
	int kind = event->type == SCAP_EVENT_CREATION ? SCAP_KMOD_CREATIONS : SCAP_KMOD_OTHERS;
	struct scap_stream_set *set = shard->set;
	struct scap_queue *queue = &set->queues[event->worker];
	struct scap_event_ring *ring = &queue->rings[kind];
	u32 backlog;

	spin_lock(&queue->lock);
	backlog = backlog_of(ring);
	if (event->type == SCAP_EVENT_DATA ? backlog >= mark(set, NO_DATA) :
					     WARN_ON_ONCE(backlog == set->ring_slots)) {
		spin_unlock(&queue->lock);
		return false;
	}
	fill(shard, ring, event);
	if (backlog + 1 == mark(set, BUSY))
		atomic_inc(&set->busy_rings);
	queue->load->backlog += kind == SCAP_KMOD_OTHERS;
	queue->load->connections -= event->type == SCAP_EVENT_TERMINATION;
	smp_store_release(&queue->positions->filled[kind], ring->filled);
	spin_unlock(&queue->lock);
	scap_bell_ring(&queue->bell, kind == SCAP_KMOD_CREATIONS || backlog >= WAKE_AT_EVENTS ||
					     scap_instance_has(set->instance, SCAP_KMOD_INJECTED));
	return true;
}

void scap_queue_free_slots(struct scap_stream_set *set, struct scap_queue *queue, int kind,
			   u32 count)
{
	struct scap_event_ring *ring = &queue->rings[kind];
	u32 backlog;

	spin_lock_bh(&queue->lock);
	backlog = backlog_of(ring);
	if (backlog >= mark(set, BUSY) && backlog - count < mark(set, BUSY))
		atomic_dec(&set->busy_rings);
	smp_store_release(&ring->released, ring->released + count);
	if (kind == SCAP_KMOD_OTHERS)
		queue->load->backlog -= count;
	else
		WRITE_ONCE(queue->stuck, false);
	spin_unlock_bh(&queue->lock);
}

bool scap_queue_holds(struct scap_queue *queue, int kind, u32 count)
{
	bool holds;

	spin_lock_bh(&queue->lock);
	holds = count <= backlog_of(&queue->rings[kind]);
	spin_unlock_bh(&queue->lock);
	return holds;
}
