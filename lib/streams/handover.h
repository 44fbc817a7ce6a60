/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Carries reassembled datagrams between the shards of a live capture. The kernel gives a fragment
 * to the shard of its own two hosts, but a tunnel's datagram belongs to that of the hosts inside.
 * It must be taken there at its place in time, so each shard says how far it has read its ring.
 */
#ifndef SCAP_STREAMS_HANDOVER_H
#define SCAP_STREAMS_HANDOVER_H

#include "core/defrag.h"
#include "lib/source/source.h"

struct scap_handover;

/* A datagram with a copy of its frame. */
struct scap_parcel {
	struct scap_parcel *next;
	struct scap_datagram datagram;
	unsigned int depth; /* how often it has been reassembled */
	uint8_t bytes[];
};

/* For a source with a ring for each shard. limit is in bytes. Returns NULL without memory. */
struct scap_handover *scap_handover_create(const struct scap_source *source, size_t limit);
void scap_handover_destroy(struct scap_handover *handover);

/* In all that follow, shard is the caller's own. */

/* The shard that the kernel would have given this packet to. */
unsigned int scap_handover_owner(const struct scap_handover *handover,
				 const struct scap_packet *packet);

/* Queues a copy for its owner, which may be the caller. Returns false if there is no room. */
bool scap_handover_send(struct scap_handover *handover, unsigned int shard,
			const struct scap_datagram *datagram, unsigned int depth);

/* Removes the oldest parcel from before that time, or returns NULL. Discard it after use. */
struct scap_parcel *scap_handover_receive(struct scap_handover *handover, unsigned int shard,
					  uint64_t before_ns);
void scap_handover_discard(struct scap_handover *handover, struct scap_parcel *parcel);

/* How many wire packets are in the parcels that wait for the shard. */
uint64_t scap_handover_waiting(const struct scap_handover *handover, unsigned int shard);

/* Says that the shard has sent all that its ring held up to that time. */
void scap_handover_reach(struct scap_handover *handover, unsigned int shard, uint64_t time_ns);

/* The time up to which the others have sent all, or SCAP_HANDOVER_END if they have no more. */
uint64_t scap_handover_horizon(struct scap_handover *handover, unsigned int shard);

#define SCAP_HANDOVER_END UINT64_MAX

/* For a shard that will never run, so that none waits for it or for what was sent to it. */
void scap_handover_withdraw(struct scap_handover *handover, unsigned int shard);

/* Whether every shard has reached SCAP_HANDOVER_END, and every parcel has been discarded. */
bool scap_handover_is_over(const struct scap_handover *handover);

#endif
