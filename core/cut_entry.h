/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The kernel's half of the cutoff: a table in shared memory that user space fills and a
 * receive hook consults. The hook drops only what user space would drop, and passes what
 * it is unsure of. It takes no lock: the counters are atomic, and a race on any other
 * field passes or drops one packet of a flow that is cut anyway.
 */
#ifndef SCAP_CORE_CUT_ENTRY_H
#define SCAP_CORE_CUT_ENTRY_H

#include "core/cutoff.h"
#include "core/packet.h"

#define SCAP_CUT_WAYS 4
#define SCAP_CUT_BUCKETS 8192
#define SCAP_CUT_SLOTS (SCAP_CUT_BUCKETS * SCAP_CUT_WAYS)

/* A segment further than this from the entry's position belongs to another connection. */
#define SCAP_CUT_WINDOW (1U << 25)

struct scap_cut_side {
	uint64_t packets; /* dropped; these two only ever grow, across a slot's owners */
	uint64_t bytes;
	uint32_t cut_seq;
	uint32_t keep; /* how many bytes before cut_seq still pass */
	uint32_t next_seq;
	uint32_t owed_ack; /* this side's news of ACKs pass until they reach this */
};

struct scap_cut_entry {
	union scap_flow_key key;
	uint8_t cut[2];
	uint8_t owes_ack[2];
	uint8_t last_sender;
	uint8_t suspended; /* by a SYN, until user space has looked at it */
	uint8_t turns;	   /* changes of direction whose first payload may still pass */
	uint8_t followed; /* the engine follows the connection, so its windows and its close pass */
	uint32_t passed_ack[2];
	uint32_t passed_edge[2]; /* of the last window that the side has got through */
	uint8_t window_shift[2];
	uint8_t gap[2];	   /* an enum scap_gap */
	uint8_t heartbeat; /* the next bare ACK passes, so that the engine keeps the connection */
	struct scap_cut_side side[2];
};

struct scap_cut_secret {
	uint32_t addend[2 * SCAP_KEY_WORDS];
	uint64_t multiplier; /* odd */
};

struct scap_cut_table {
	struct scap_cut_secret secret;
	uint32_t entries; /* while 0, the hook does not even decode */
	uint8_t link;
	struct scap_dialect dialect;
	uint8_t reserved[56];
	uint32_t tag[SCAP_CUT_SLOTS];
	struct scap_cut_entry entry[SCAP_CUT_SLOTS];
};

/*
 * NH, then multiply-shift: a universal hash, at a fraction of what SipHash costs in eBPF. That is
 * enough here, since a bucket is never longer than its ways, and a flow that finds it full is only
 * cut in user space.
 */
SCAP_INLINE uint32_t scap_cut_hash(const struct scap_cut_secret *secret,
				   const union scap_flow_key *key)
{
	uint64_t sum = 0;

	SCAP_UNROLLED
	for (size_t i = 0; i < SCAP_KEY_WORDS; i++)
		sum += (uint64_t)((uint32_t)key->word[i] + secret->addend[2 * i]) *
		       ((uint32_t)(key->word[i] >> 32) + secret->addend[2 * i + 1]);
	return (uint32_t)(sum * secret->multiplier >> 32);
}

/* Any odd tag is that of a flow. */
#define SCAP_CUT_FREE 0
#define SCAP_CUT_CLAIMED 2

SCAP_INLINE uint32_t scap_cut_tag(uint32_t hash)
{
	return hash | 1;
}

SCAP_INLINE uint32_t scap_cut_first_slot(uint32_t hash)
{
	return (uint32_t)((uint64_t)hash * SCAP_CUT_BUCKETS >> 32) * SCAP_CUT_WAYS;
}

SCAP_INLINE bool scap_cut_payload_passes(struct scap_cut_entry *entry,
					 const struct scap_packet *packet, uint32_t sender)
{
	const struct scap_cut_side *side = &entry->side[sender];
	uint32_t receiver = sender ^ 1;
	bool tcp = packet->key.protocol == SCAP_PROTO_TCP;
	bool turned = entry->last_sender != sender;

	entry->last_sender = (uint8_t)sender;
	if (!entry->cut[sender] || (tcp && side->cut_seq - packet->seq - 1 < side->keep)) {
		entry->side[receiver].owed_ack = packet->seq + scap_packet_payload_len(packet);
		entry->owes_ack[receiver] = tcp;
		return true;
	}
	if (!turned || !entry->turns)
		return false;
	entry->turns--;
	entry->gap[sender] = SCAP_GAP_UNOPENED;
	return true;
}

/*
 * User space keeps the last ACK at hand for whatever it delivers next, and a hook cannot.
 * So every move of a window passes while the other side is sending close to its edge.
 */
SCAP_INLINE bool scap_cut_window_passes(struct scap_cut_entry *entry,
					const struct scap_packet *packet, uint32_t sender)
{
	uint32_t size = (uint32_t)packet->window << (entry->window_shift[sender] & 15);
	uint32_t edge = entry->passed_edge[sender];
	bool is_near = (int32_t)(edge - entry->side[sender ^ 1].next_seq) <
		       (int32_t)(size / SCAP_STEPS_PER_WINDOW);

	if (is_near ? packet->ack + size == edge : !scap_window_has_moved(edge, packet->ack, size))
		return false;
	entry->passed_edge[sender] = packet->ack + size;
	return true;
}

/* Returns true if the engine needs a segment that the cut would otherwise take. */
SCAP_INLINE bool scap_cut_spares(struct scap_cut_entry *entry, const struct scap_packet *packet,
				 uint32_t sender)
{
	uint32_t len = scap_packet_payload_len(packet);

	if (!(packet->tcp_flags & SCAP_TCP_ACK))
		return false;
	if (entry->owes_ack[sender] && (int32_t)(packet->ack - entry->passed_ack[sender]) > 0) {
		entry->passed_ack[sender] = packet->ack;
		entry->owes_ack[sender] = (int32_t)(packet->ack - entry->side[sender].owed_ack) < 0;
		if (len)
			entry->gap[sender] = SCAP_GAP_UNOPENED;
		return true;
	}
	if (!entry->followed)
		return false;
	if (len && (entry->gap[sender] == SCAP_GAP_HIDDEN ||
		    packet->seq % SCAP_LONGEST_GAP + len >= SCAP_LONGEST_GAP)) {
		entry->gap[sender] = SCAP_GAP_SHOWN;
		return true;
	}
	if (len && entry->gap[sender] == SCAP_GAP_UNOPENED)
		entry->gap[sender] = SCAP_GAP_HIDDEN;
	if (!len && entry->heartbeat) {
		entry->heartbeat = 0;
		return true;
	}
	return scap_cut_window_passes(entry, packet, sender);
}

/* sender is packet->side, in a form that the eBPF verifier knows to be 0 or 1. */
SCAP_INLINE bool scap_cut_entry_drops(struct scap_cut_entry *entry,
				      const struct scap_packet *packet, uint32_t sender)
{
	struct scap_cut_side *side = &entry->side[sender];
	uint32_t len = scap_packet_payload_len(packet);

#ifdef __bpf__
	/*
	 * clang 19 would share the counting between both senders, and add the side's offset from a
	 * register. The verifier refuses that to a loader without CAP_PERFMON.
	 */
	__asm__("" : "+r"(side));
#endif
	if (packet->tcp_flags & SCAP_TCP_SYN)
		entry->suspended = 1;
	if (packet->tcp_flags & SCAP_TCP_FIN && entry->followed) {
		entry->side[sender ^ 1].owed_ack = packet->seq + len + 1;
		entry->owes_ack[sender ^ 1] = 1;
	}
	if (entry->suspended || packet->tcp_flags & SCAP_TCP_CONTROL ||
	    packet->flags & SCAP_PACKET_FRAGMENT)
		return false;
	if (packet->key.protocol == SCAP_PROTO_TCP) {
		if (packet->seq - side->next_seq + SCAP_CUT_WINDOW > 2 * SCAP_CUT_WINDOW)
			return false;
		if (len && (int32_t)(packet->seq + len - side->next_seq) > 0)
			side->next_seq = packet->seq + len;
	} else if (!len && !entry->cut[sender]) {
		return false;
	}
	if (len && scap_cut_payload_passes(entry, packet, sender))
		return false;
	if ((!len && !entry->cut[sender ^ 1]) || scap_cut_spares(entry, packet, sender))
		return false;
	if (len)
		__sync_fetch_and_add(&side->bytes, len);
	__sync_fetch_and_add(&side->packets, 1);
	return true;
}

/* The slot of a decoded packet's flow, or SCAP_CUT_SLOTS. */
SCAP_INLINE uint32_t scap_cut_table_find(const struct scap_cut_table *table,
					 const struct scap_packet *packet)
{
	uint32_t hash, first;

	if (!(packet->flags & SCAP_PACKET_FLOW))
		return SCAP_CUT_SLOTS;
	hash = scap_cut_hash(&table->secret, &packet->key);
	first = scap_cut_first_slot(hash);
	for (uint32_t way = 0; way < SCAP_CUT_WAYS; way++)
		if (*(const volatile uint32_t *)&table->tag[first + way] == scap_cut_tag(hash) &&
		    scap_key_equal(&table->entry[first + way].key, &packet->key))
			return first + way;
	return SCAP_CUT_SLOTS;
}

SCAP_INLINE bool scap_cut_slot_drops(struct scap_cut_table *table, uint32_t slot,
				     const struct scap_packet *packet)
{
	struct scap_cut_entry *entry = &table->entry[slot % SCAP_CUT_SLOTS];

	if (slot == SCAP_CUT_SLOTS)
		return false;
	return packet->side ? scap_cut_entry_drops(entry, packet, 1) :
			      scap_cut_entry_drops(entry, packet, 0);
}

/* Whether to drop a decoded packet. If so, it has been counted. */
SCAP_INLINE bool scap_cut_table_drops(struct scap_cut_table *table,
				      const struct scap_packet *packet)
{
	return scap_cut_slot_drops(table, scap_cut_table_find(table, packet), packet);
}

#endif
