/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Locality buffering: holds packets back for a batch, then queues them by service and flow.
 * The engine then runs one protocol's code and rules, on one flow's state, at a time.
 */
#ifndef SCAP_FEED_QUEUE_GATHER_H
#define SCAP_FEED_QUEUE_GATHER_H

#include "lib/feed/queue/queue.h"
#include "lib/feed/store/store.h"

/* Each well-known port, the others in 1,024 ranges, and protocols without ports. */
#define SCAP_SERVICES 2049

#define SCAP_GATHER_PREFETCHED 8192

/* The batch that is being grouped. Its packets are in their flows. */
struct scap_gathering {
	struct scap_store *store;
	struct scap_queue *queue;

	uint64_t count;
	size_t bytes;
	uint32_t since_ms;
	uint64_t since_ns;
	uint64_t services_used[(SCAP_SERVICES + 63) / 64];
	struct {
		struct scap_feed_flow *first, *last;
	} service[SCAP_SERVICES];
	const void *latest[SCAP_GATHER_PREFETCHED]; /* of its packets; only for a prefetch */
};

/* Passes the packet straight on to the queue unless packets are being grouped. */
void scap_gather_add(struct scap_gathering *gathering, struct scap_held_packet *packet);

bool scap_gather_is_due(const struct scap_gathering *gathering, uint64_t packet_time_ns);

/* Returns the most bytes that a batch may take. */
size_t scap_gather_limit(const struct scap_gathering *gathering);

/* Ends the batch, and queues its packets. */
void scap_gather_seal(struct scap_gathering *gathering);

/* Returns the bytes of the packets that the engine can work off without another arrival. */
static inline size_t scap_gather_bytes_outside(const struct scap_gathering *gathering)
{
	return scap_store_used(gathering->store) - gathering->bytes -
	       scap_store_bytes_in(gathering->store, SCAP_PLACE_LOOKBACK);
}

#endif
