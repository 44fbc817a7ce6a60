/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/streams/handover.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/system.h"

/* The kernel counts a fragment just before it gives it a time and puts it in the ring. */
#define IN_FLIGHT_NS SCAP_NS_PER_MS

/* What one shard keeps about another. */
struct sender {
	struct scap_parcel *first, *last;
	uint32_t fragments;    /* the kernel's count for its ring, when last looked at */
	uint64_t fragments_ns; /* none of those is later than this; 0 once they have been read */
};

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): it keeps threads apart */
struct inbox {
	_Alignas(64) atomic_uint_least64_t reached_ns;
	_Alignas(64) atomic_uint_least64_t waiting;
	pthread_mutex_t lock; /* guards the senders' lists */
	struct sender senders[SCAP_MAX_RINGS];
};

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): it keeps threads apart */
struct scap_handover {
	const struct scap_source *source;
	unsigned int shards;
	size_t limit;
	atomic_bool lacks_a_shard;
	_Alignas(64) atomic_size_t bytes;
	struct inbox inboxes[];
};

static size_t size_for(unsigned int shards)
{
	return sizeof(struct scap_handover) + shards * sizeof(struct inbox);
}

struct scap_handover *scap_handover_create(const struct scap_source *source, size_t limit)
{
	struct scap_handover *handover = scap_memory_reserve_small(size_for(source->ring_count));

	if (!handover)
		return NULL;
	handover->source = source;
	handover->shards = source->ring_count;
	handover->limit = limit;
	for (unsigned int i = 0; i < handover->shards; i++)
		pthread_mutex_init(&handover->inboxes[i].lock, NULL);
	return handover;
}

void scap_handover_destroy(struct scap_handover *handover)
{
	if (!handover)
		return;
	for (unsigned int i = 0; i < handover->shards; i++) {
		struct scap_parcel *parcel;

		while ((parcel = scap_handover_receive(handover, i, SCAP_HANDOVER_END)))
			scap_handover_discard(handover, parcel);
		pthread_mutex_destroy(&handover->inboxes[i].lock);
	}
	scap_memory_release(handover, size_for(handover->shards));
}

unsigned int scap_handover_owner(const struct scap_handover *handover,
				 const struct scap_packet *packet)
{
	const struct scap_routes *routes = handover->source->routes;

	return scap_route_shard(routes, scap_route_hash(routes, packet));
}

static size_t size_of(const struct scap_datagram *datagram)
{
	return sizeof(struct scap_parcel) + datagram->frame.captured_len;
}

bool scap_handover_send(struct scap_handover *handover, unsigned int shard,
			const struct scap_datagram *datagram, unsigned int depth)
{
	unsigned int owner = datagram->packet.flags & SCAP_PACKET_HOSTS ?
				     scap_handover_owner(handover, &datagram->packet) :
				     shard;
	struct inbox *inbox = &handover->inboxes[owner];
	struct sender *sender = &inbox->senders[shard];
	size_t size = size_of(datagram), bytes = atomic_fetch_add(&handover->bytes, size) + size;
	/* A shard takes its own parcels within the same batch, which bounds them. */
	struct scap_parcel *parcel =
		bytes <= handover->limit || owner == shard ? malloc(size) : NULL;

	if (!parcel) {
		handover->bytes -= size;
		return false;
	}
	*parcel = (struct scap_parcel){ .datagram = *datagram, .depth = depth };
	parcel->datagram.frame.data =
		memcpy(parcel->bytes, datagram->frame.data, datagram->frame.captured_len);
	pthread_mutex_lock(&inbox->lock);
	*(sender->first ? &sender->last->next : &sender->first) = parcel;
	sender->last = parcel;
	inbox->waiting += datagram->wire_packets;
	pthread_mutex_unlock(&inbox->lock);
	return true;
}

/* One from the future was sent before the clock stepped back, and so is the oldest. */
static uint64_t time_of(const struct scap_parcel *parcel, uint64_t now_ns)
{
	uint64_t time_ns = parcel->datagram.frame.time_ns;

	return time_ns > now_ns + SCAP_NS_PER_S ? 0 : time_ns;
}

struct scap_parcel *scap_handover_receive(struct scap_handover *handover, unsigned int shard,
					  uint64_t before_ns)
{
	struct inbox *inbox = &handover->inboxes[shard];
	struct scap_parcel **oldest = NULL, *parcel = NULL;
	uint64_t now_ns;

	if (!inbox->waiting)
		return NULL;
	now_ns = scap_clock_ns(CLOCK_REALTIME);
	pthread_mutex_lock(&inbox->lock);
	for (unsigned int i = 0; i < handover->shards; i++) {
		struct scap_parcel **first = &inbox->senders[i].first;

		if (*first && time_of(*first, now_ns) < before_ns) {
			before_ns = time_of(*first, now_ns);
			oldest = first;
		}
	}
	if (oldest) {
		parcel = *oldest;
		*oldest = parcel->next;
		inbox->waiting -= parcel->datagram.wire_packets;
	}
	pthread_mutex_unlock(&inbox->lock);
	return parcel;
}

void scap_handover_discard(struct scap_handover *handover, struct scap_parcel *parcel)
{
	handover->bytes -= size_of(&parcel->datagram);
	free(parcel);
}

uint64_t scap_handover_waiting(const struct scap_handover *handover, unsigned int shard)
{
	return handover->inboxes[shard].waiting;
}

void scap_handover_reach(struct scap_handover *handover, unsigned int shard, uint64_t time_ns)
{
	atomic_store_explicit(&handover->inboxes[shard].reached_ns, time_ns, memory_order_release);
}

/* While no tunnel's fragments come, this reads nothing that another thread writes. */
uint64_t scap_handover_horizon(struct scap_handover *handover, unsigned int shard)
{
	uint64_t horizon_ns = SCAP_HANDOVER_END;

	for (unsigned int i = 0; i < handover->shards; i++) {
		struct sender *sender = &handover->inboxes[shard].senders[i];
		uint32_t fragments =
			__atomic_load_n(&handover->source->doubtful_fragments[i], __ATOMIC_ACQUIRE);
		uint64_t reached_ns;

		if (fragments != sender->fragments) {
			sender->fragments = fragments;
			sender->fragments_ns = scap_clock_ns(CLOCK_REALTIME) + IN_FLIGHT_NS;
		}
		if (i == shard || !sender->fragments_ns)
			continue;
		reached_ns = handover->inboxes[i].reached_ns;
		if (reached_ns >= sender->fragments_ns)
			sender->fragments_ns = 0;
		else
			horizon_ns = SCAP_MIN(horizon_ns, reached_ns);
	}
	return horizon_ns;
}

void scap_handover_withdraw(struct scap_handover *handover, unsigned int shard)
{
	handover->lacks_a_shard = true;
	scap_handover_reach(handover, shard, SCAP_HANDOVER_END);
}

bool scap_handover_is_over(const struct scap_handover *handover)
{
	for (unsigned int i = 0; i < handover->shards; i++)
		if (handover->inboxes[i].reached_ns != SCAP_HANDOVER_END)
			return false;
	return handover->bytes == 0 || handover->lacks_a_shard;
}
