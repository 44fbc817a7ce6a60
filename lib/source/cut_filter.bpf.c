/* SPDX-License-Identifier: GPL-2.0-only */
/* The socket filter: drops this capture's copy of cut and bypassed flows' packets. */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#include "core/cut_entry.h"

typedef struct __sk_buff scap_wire_t;

SCAP_INLINE bool scap_wire_read(scap_wire_t *wire, uint32_t at, void *to, uint32_t len)
{
	return bpf_skb_load_bytes(wire, at, to, len) == 0;
}

#include "core/layers.h"

#define KEEP_WHOLE_PACKET 0x7fffffff
#define DROP_PACKET 0

/* Mapped into the process, so that adding a flow takes neither a system call nor a privilege. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(uint32_t));
	__uint(value_size, sizeof(struct scap_cut_table));
} scap_cuts SEC(".maps");

/* Global, so that the verifier walks it once rather than once for each path of the loop. */
__attribute__((noinline)) int scap_step(struct __sk_buff *skb, struct scap_cursor *cursor)
{
	return cursor && scap_layers_step(skb, cursor);
}

SEC("socket")
int scap_cut(struct __sk_buff *skb)
{
	uint32_t only = 0;
	struct scap_cut_table *table = bpf_map_lookup_elem(&scap_cuts, &only);
	struct scap_cursor cursor;
	int layers = 0;

	if (!table || !table->entries)
		return KEEP_WHOLE_PACKET;
	scap_layers_begin(skb, &cursor, table->link, skb->len);
	/* User space sees this tag back in the frame, as one more layer. */
	if (skb->vlan_present && table->link == SCAP_LINK_ETHERNET) {
		scap_layer_push_vlan(&cursor, (uint16_t)skb->vlan_tci);
		layers++;
	}
	while (layers < SCAP_MAX_LAYERS && scap_step(skb, &cursor))
		layers++;
	scap_layers_end(&cursor, table->track_vlans);
	return scap_cut_table_drops(table, &cursor.packet) ? DROP_PACKET : KEEP_WHOLE_PACKET;
}

char LICENSE[] SEC("license") = "GPL";
