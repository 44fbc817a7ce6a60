/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/feed/shard/watermark.h"

/* Between the wire and the shard. */
#define RING_WAIT_NS SCAP_NS_PER_S

/* On a calm shard the last arrival can be a tick old, and the engine keeps its own time. */
#define BEHIND_FROM_NS (500 * SCAP_NS_PER_MS)

static uint64_t oldest_ns(const struct scap_shard *shard, enum scap_wait wait)
{
	const struct scap_epoch *epoch = scap_epochs_oldest(&shard->store.epochs, wait);

	return epoch ? epoch->start_ns : UINT64_MAX;
}

struct scap_watermark scap_watermark_advance(struct scap_shard *shard)
{
	uint64_t most_deferral_ns = shard->store.options->max_delay_ms * SCAP_NS_PER_MS;
	uint64_t deferred_ns = oldest_ns(shard, SCAP_WAIT_DEFERRED);
	uint64_t aside_ns = oldest_ns(shard, SCAP_WAIT_ASIDE);
	/* While packets come, the intake may be any way behind the wall clock. */
	uint64_t read_ns =
		SCAP_MIN(shard->store.latest_ns ?: shard->store.now_ns, shard->store.now_ns);
	uint64_t queued_ns = SCAP_MIN(oldest_ns(shard, SCAP_WAIT_QUEUED), read_ns);
	uint64_t all_ns = SCAP_MIN(queued_ns, SCAP_MIN(deferred_ns, aside_ns));
	/* What waits without end must not keep the engine from forgetting anything. */
	uint64_t time_ns = SCAP_MAX(all_ns, queued_ns - SCAP_MIN(most_deferral_ns, queued_ns));

	shard->store.latest_ns = 0;
	shard->store.decided_ns = all_ns - SCAP_MIN(RING_WAIT_NS, all_ns);
	scap_epochs_tick(&shard->store.epochs);
	return (struct scap_watermark){
		.time_ns = time_ns,
		.served_ns = SCAP_MAX(SCAP_MIN(shard->engine.clock.newest_ns, shard->store.now_ns),
				      time_ns),
		.behind = shard->store.now_ns - SCAP_MIN(queued_ns, deferred_ns) >= BEHIND_FROM_NS,
	};
}
