/* SPDX-License-Identifier: GPL-2.0-only */
/* The socket filter: drops this capture's copy of cut and bypassed flows' packets. */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#include "core/cut_entry.h"

#define SCAP_CONTEXT struct __sk_buff
typedef SCAP_CONTEXT scap_wire_t;

SCAP_INLINE bool scap_wire_read(scap_wire_t *wire, uint32_t at, void *to, uint32_t len)
{
	/* Or the verifier would demand CAP_PERFMON, as for a read of uninitialized stack. */
	__builtin_memset(to, 0, len);
	return bpf_skb_load_bytes(wire, at, to, len) == 0;
}

#include "core/layers.h"
#include "core/usual.h"
#include "lib/source/cut_hook.bpf.h"
#include "lib/source/members.h"
#include "lib/source/skb.bpf.h"

#define KEEP_WHOLE_PACKET 0x7fffffff
#define DROP_PACKET 0

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(uint32_t));
	__uint(value_size, sizeof(struct scap_members));
} scap_members SEC(".maps");

SCAP_INLINE bool is_member(struct __sk_buff *skb)
{
	uint32_t only = 0;
	const struct scap_members *members = bpf_map_lookup_elem(&scap_members, &only);

	return !members || !members->index[0] || scap_members_have(members, skb->ifindex);
}

__attribute__((noinline)) uint32_t scap_find(struct __sk_buff *wire, struct scap_cursor *cursor)
{
	struct scap_cut_table *table = scap_hook_table();

	if (!table || !cursor)
		return SCAP_CUT_SLOTS;
	scap_skb_decode(wire, wire->len, cursor, table, true);
	return scap_cut_table_find(table, &cursor->packet);
}

SEC("socket")
int scap_main(struct __sk_buff *skb)
{
	return !is_member(skb) || scap_hook_drops(skb) ? DROP_PACKET : KEEP_WHOLE_PACKET;
}

struct {
	__uint(type, BPF_MAP_TYPE_PROG_ARRAY);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(uint32_t));
	__array(values, int(struct __sk_buff *));
} scap_next SEC(".maps") = { .values = { scap_main } };

/*
 * What a socket holds must fit net.core.optmem_max, 20 KiB in Linux 6.1. A tail call need not, so
 * this is attached where the filter itself is too large.
 */
SEC("socket")
int scap_stub(struct __sk_buff *skb)
{
	bpf_tail_call(skb, &scap_next, 0);
	return KEEP_WHOLE_PACKET;
}
