/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Picks a packet's shard by its innermost flow. The eBPF fanout program, the module and an intake
 * that steers for itself all run this code. It takes no lock, and any value in the table is safe.
 */
#ifndef SCAP_CORE_ROUTING_H
#define SCAP_CORE_ROUTING_H

#include "core/hash.h"

#define SCAP_ROUTE_BITS 12
#define SCAP_ROUTE_BUCKETS (1U << SCAP_ROUTE_BITS)
#define SCAP_ROUTE_DATAGRAMS 4096

/* It marks a used place in first_fragment, so that datagram 0 does not match an empty one. */
#define SCAP_ROUTE_KNOWN SCAP_ROUTE_BUCKETS

struct scap_routes {
	struct scap_hash_secret secret;
	uint8_t by_hosts; /* all flows between two hosts share a bucket */
	uint8_t reserved[47];
	uint8_t shard[SCAP_ROUTE_BUCKETS];
	/* A datagram's number above its bucket. It is one word, so that CPUs need no lock for it.
	 */
	uint64_t first_fragment[SCAP_ROUTE_DATAGRAMS];
};

/* Gives each of up to 256 shards an equal run of the buckets. */
SCAP_INLINE void scap_routes_init(struct scap_routes *routes, const struct scap_hash_secret *secret,
				  bool by_hosts, uint32_t shards)
{
	routes->secret = *secret;
	routes->by_hosts = by_hosts;
	for (uint32_t bucket = 0; bucket < SCAP_ROUTE_BUCKETS; bucket++)
		routes->shard[bucket] = (uint8_t)(bucket * shards / SCAP_ROUTE_BUCKETS);
}

/* The high bits, since the low ones pick a place in the shard's flow table. */
SCAP_INLINE uint32_t scap_route_hash(const struct scap_routes *routes,
				     const struct scap_packet *packet)
{
	uint32_t hash = routes->by_hosts || !(packet->flags & SCAP_PACKET_FLOW) ?
				scap_hash_hosts(&routes->secret, &packet->key) :
				scap_hash_flow(&routes->secret, &packet->key);

	return hash >> (32 - SCAP_ROUTE_BITS);
}

/* Notes the bucket of a fragment that leads its datagram. Another gets the noted one, if any. */
SCAP_INLINE uint32_t scap_route_fragment(struct scap_routes *routes, uint32_t datagram, bool leads,
					 uint32_t bucket)
{
	volatile uint64_t *place = &routes->first_fragment[datagram % SCAP_ROUTE_DATAGRAMS];
	uint64_t mark = (uint64_t)datagram << 32 | SCAP_ROUTE_KNOWN, first;

	if (leads) {
		*place = mark | bucket;
		return bucket;
	}
	first = *place ^ mark;
	return first < SCAP_ROUTE_BUCKETS ? (uint32_t)first : bucket;
}

/*
 * Later fragments show no ports and no inner packet, so they follow their first. One that comes
 * before its first goes by its own two addresses. A tunnel's first fragment may itself have a later
 * one in it, and then both follows and leads.
 */
SCAP_INLINE uint32_t scap_route_bucket(struct scap_routes *routes, const struct scap_packet *packet)
{
	bool has_flow = packet->flags & SCAP_PACKET_FLOW;
	bool is_nested = packet->flags & SCAP_PACKET_NESTED;
	uint32_t bucket;

	if (!(packet->flags & SCAP_PACKET_HOSTS))
		return 0;
	bucket = scap_route_hash(routes, packet);
	if (!(packet->flags & SCAP_PACKET_FRAGMENT))
		return bucket;
	if (is_nested)
		bucket = scap_route_fragment(routes, packet->nested_datagram, has_flow, bucket);
	return scap_route_fragment(routes, packet->datagram, has_flow || is_nested, bucket);
}

/* Whether the first fragment of this one's datagram has come, and showed inner hosts or a flow in
 * that bucket. */
SCAP_INLINE bool scap_route_is_noted(const struct scap_routes *routes,
				     const struct scap_packet *packet, uint32_t bucket)
{
	const volatile uint64_t *place =
		&routes->first_fragment[packet->datagram % SCAP_ROUTE_DATAGRAMS];

	return *place == ((uint64_t)packet->datagram << 32 | SCAP_ROUTE_KNOWN | bucket);
}

SCAP_INLINE uint32_t scap_route_shard(const struct scap_routes *routes, uint32_t bucket)
{
	const uint8_t *shard = &routes->shard[bucket % SCAP_ROUTE_BUCKETS];

#ifdef __bpf__
	return *(const volatile uint8_t *)shard;
#else
	return __atomic_load_n(shard, __ATOMIC_RELAXED);
#endif
}

/* Any thread may, at any time. The new shard takes the bucket's flows for new ones. */
SCAP_INLINE void scap_route_move(struct scap_routes *routes, uint32_t bucket, uint32_t shard)
{
	__atomic_store_n(&routes->shard[bucket], (uint8_t)shard, __ATOMIC_RELAXED);
}

/* The packet has been decoded with enters_fragments. */
SCAP_INLINE uint32_t scap_route(struct scap_routes *routes, const struct scap_packet *packet)
{
	return scap_route_shard(routes, scap_route_bucket(routes, packet));
}

#endif
