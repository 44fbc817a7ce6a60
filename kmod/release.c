/* SPDX-License-Identifier: GPL-2.0-only */
/* Takes events back from a worker, and lets the shards go on that have waited for that. */
#include "kmod/streams.h"

/* So that a flood cannot keep a worker in the kernel. */
#define DRAINS_PER_RELEASE 16

static int release_ring(struct scap_stream_set *set, struct scap_queue *queue, int kind, u32 done)
{
	struct scap_event_ring *ring = &queue->rings[kind];
	u32 count = done - ring->released;
	bool valid = scap_queue_holds(queue, kind, count);

	if (!valid || !count)
		return valid ? 0 : -EINVAL;
	for (u32 position = ring->released; position != done; position++) {
		u32 index = position & (set->ring_slots - 1);
		const struct scap_receipt *receipt = &ring->receipts[index];
		struct scap_request requests[2];

		/* Read once, since the process may still be writing them. */
		memcpy(requests, ring->slots[index].requests, sizeof(requests));
		barrier_data(requests);
		scap_shard_release(&set->shards[receipt->shard], receipt, requests);
		cond_resched();
	}
	scap_queue_free_slots(set, queue, kind, count);
	return 0;
}

int scap_queue_release(struct scap_stream_set *set, struct scap_queue *queue,
		       const struct scap_kmod_release *release)
{
	int error = 0;

	if (mutex_lock_killable(&queue->releasing))
		return -EINTR;
	for (int kind = 0; kind < SCAP_KMOD_RINGS && !error; kind++)
		error = release_ring(set, queue, kind, release->done[kind]);
	mutex_unlock(&queue->releasing);
	for (struct scap_shard *shard = set->shards; shard < set->shards + set->shard_count;
	     shard++)
		for (int i = 0; i < DRAINS_PER_RELEASE && READ_ONCE(shard->backlog.used) &&
				scap_shard_drain(shard) == SCAP_MORE_TO_DO;
		     i++)
			cond_resched();
	atomic_inc(&set->releases);
	if (wq_has_sleeper(&set->on_release))
		wake_up_interruptible(&set->on_release);
	return error;
}
