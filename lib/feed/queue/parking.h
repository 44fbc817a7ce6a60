/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A connection that is refused or passed over must be inspected again after the load, and the
 * engine takes it up only from its real handshake and windows. So its anchors are parked in a
 * pool of their own, and served ahead of its next packet, or when the engine has nothing else to
 * do. One that ends before the engine has begun it costs the engine nothing. While there is
 * room, so is each side's first segment, by which the engine tells the protocol.
 */
#ifndef SCAP_FEED_QUEUE_PARKING_H
#define SCAP_FEED_QUEUE_PARKING_H

#include "lib/feed/store/store.h"

struct scap_parking {
	struct scap_store *store;
	struct scap_flow_list flows; /* those that have parked packets, oldest first */
	uint32_t flow_count;
	struct scap_fifo ready; /* to be served next, whatever else waits */
};

/* Returns the parked copy of a packet that is not to be queued, or NULL if it is to be shed. */
struct scap_held_packet *scap_park(struct scap_parking *parking,
				   const struct scap_held_packet *model, enum scap_reason reason,
				   bool engine_has_begun);

/* Is for a waiting packet that has to go. The reason of its purge counts, if it has one. */
void scap_park_or_shed(struct scap_parking *parking, struct scap_held_packet *packet,
		       enum scap_reason otherwise);

/* The same, for a caller that knows whether the engine gets some of the connection's payload. */
void scap_park_or_shed_as(struct scap_parking *parking, struct scap_held_packet *packet,
			  enum scap_reason reason, bool engine_has_begun);

/* Makes ready what the packet's flow has parked before it. */
void scap_parking_release_before(struct scap_parking *parking,
				 const struct scap_held_packet *packet);

/* Makes one flow's packets ready. Nothing may be queued, gathered or paged. */
void scap_parking_release_next(struct scap_parking *parking);
void scap_parking_release_overdue(struct scap_parking *parking);

/* Sheds what the flow that has waited longest has parked. Returns false if there is none. */
bool scap_parking_evict(struct scap_parking *parking);
void scap_parking_shed_all(struct scap_parking *parking);

#endif
