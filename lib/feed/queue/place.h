/* SPDX-License-Identifier: GPL-2.0-only */
/* Puts a packet that the engine is to get into its queue, or into the spill behind that. */
#ifndef SCAP_FEED_QUEUE_PLACE_H
#define SCAP_FEED_QUEUE_PLACE_H

#include "lib/feed/queue/gather.h"
#include "lib/feed/queue/paging.h"
#include "lib/feed/tcp/engine_view.h"

struct scap_placement {
	struct scap_store *store;
	struct scap_engine *engine;
	struct scap_gathering *gathering;
	struct scap_paging *paging;
};

/* layout may be NULL. A packet's flow, if it has one, must still be its connection. */
void scap_place(struct scap_placement *placement, struct scap_held_packet *packet,
		const struct scap_packet *layout);

/* Moves the packet's flow on, and queues it whatever is paged. layout may be NULL. */
void scap_place_in_flow(struct scap_placement *placement, struct scap_held_packet *packet,
			const struct scap_packet *layout);

/* Queues a packet without moving its flow on. */
void scap_place_in_queue(struct scap_placement *placement, struct scap_held_packet *packet);

#endif
