/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The fanout program: names the socket that gets a packet. It cannot drop one, so what is cut or
 * is none of this capture's goes to the sink. Thus a packet is decoded once, and the rings need no
 * filter.
 */
#include <linux/bpf.h>
#include <linux/if_packet.h>

#include <bpf/bpf_helpers.h>

#include "core/cut_entry.h"
#include "lib/source/fanout_map.h"

#define SCAP_CONTEXT struct __sk_buff
typedef SCAP_CONTEXT scap_wire_t;

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(uint32_t));
	__uint(value_size, sizeof(struct scap_fanout_map));
} scap_fanout SEC(".maps");

SCAP_INLINE struct scap_fanout_map *fanout_map(void)
{
	uint32_t only = 0;

	return bpf_map_lookup_elem(&scap_fanout, &only);
}

/* Unlike a socket filter, this program sees an arriving frame without its link header. */
__attribute__((noinline)) uint32_t scap_pulled_len(struct __sk_buff *skb)
{
	const struct scap_fanout_map *map = fanout_map();

	return !map || skb->pkt_type == PACKET_OUTGOING ? 0 : map->link_header_len;
}

SCAP_INLINE bool scap_wire_read(scap_wire_t *wire, uint32_t at, void *to, uint32_t len)
{
	uint32_t pulled = scap_pulled_len(wire);

	/* Or the verifier would demand CAP_PERFMON, as for a read of uninitialized stack. */
	__builtin_memset(to, 0, len);
	/* This helper reaches the link header, but not the pages in which the rest may be. */
	if (at < pulled)
		return bpf_skb_load_bytes_relative(wire, at, to, len, BPF_HDR_START_MAC) == 0;
	return bpf_skb_load_bytes(wire, at - pulled, to, len) == 0;
}

#include "core/layers.h"
#include "core/usual.h"
#include "lib/source/cut_hook.bpf.h"
#include "lib/source/skb.bpf.h"

/* The caller sets the cursor's enters_fragments. */
__attribute__((noinline)) uint32_t scap_find(struct __sk_buff *wire, struct scap_cursor *cursor)
{
	struct scap_cut_table *table = scap_hook_map();

	if (!table || !cursor)
		return SCAP_CUT_SLOTS;
	scap_skb_decode(wire, wire->len + scap_pulled_len(wire), cursor, table,
			cursor->enters_fragments);
	return table->entries ? scap_cut_table_find(table, &cursor->packet) : SCAP_CUT_SLOTS;
}

/* These three are global for the same reason as scap_find. */
__attribute__((noinline)) uint32_t scap_bucket(const struct scap_packet *packet)
{
	struct scap_fanout_map *map = fanout_map();

	return map && packet ? scap_route_bucket(&map->routes, packet) : 0;
}

/*
 * The packet is a fragment, decoded no further than its own header. Unless its first fragment has
 * shown that the datagram will stay in this ring, the readers of the others are warned.
 */
__attribute__((noinline)) uint32_t scap_fragment_bucket(const struct scap_packet *packet)
{
	struct scap_fanout_map *map = fanout_map();
	uint32_t bucket;

	if (!map || !packet)
		return 0;
	bucket = scap_route_hash(&map->routes, packet);
	if (!scap_route_is_noted(&map->routes, packet, bucket))
		__sync_fetch_and_add(
			&map->doubtful_fragments[scap_route_shard(&map->routes, bucket)], 1);
	return bucket;
}

__attribute__((noinline)) int scap_drops(uint32_t slot, const struct scap_packet *packet)
{
	struct scap_cut_table *table = scap_hook_map();

	return table && packet && scap_cut_slot_drops(table, slot, packet);
}

SEC("socket")
int scap_main(struct __sk_buff *skb)
{
	const struct scap_fanout_map *map = fanout_map();
	struct scap_cursor cursor;
	uint32_t slot, bucket;

	/* No packet socket takes the copy that a multicast sender gets of its own packet. */
	if (!map || !scap_members_have(&map->members, skb->ifindex) ||
	    skb->pkt_type == PACKET_LOOPBACK ||
	    (skb->pkt_type == PACKET_OUTGOING && map->skips_outgoing))
		return SCAP_FANOUT_SINK;
	__builtin_memset(&cursor, 0, sizeof(cursor));
	cursor.enters_fragments = true;
	slot = scap_find(skb, &cursor);
	if (slot != SCAP_CUT_SLOTS && scap_drops(slot, &cursor.packet))
		return SCAP_FANOUT_SINK;
	bucket = scap_bucket(&cursor.packet);
	if (map->joins_fragments && cursor.packet.flags & SCAP_PACKET_FRAGMENT) {
		cursor.enters_fragments = false;
		scap_find(skb, &cursor);
		bucket = scap_fragment_bucket(&cursor.packet);
	}
	return (int)(SCAP_FANOUT_FIRST_RING + scap_route_shard(&map->routes, bucket));
}
