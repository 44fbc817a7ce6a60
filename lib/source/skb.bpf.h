/* SPDX-License-Identifier: GPL-2.0-only */
/* Decodes a socket buffer. It follows core/usual.h and lib/source/cut_hook.bpf.h. */
#ifndef SCAP_SOURCE_SKB_BPF_H
#define SCAP_SOURCE_SKB_BPF_H

/*
 * eBPF moves what is not aligned in small pieces. With these bytes before the frame and without its
 * destination address, what is read and the IP header both begin at a word.
 */
#define ALIGNING_LEN 2
#define UNUSED_LEN 6

SCAP_INLINE void scap_skb_decode(struct __sk_buff *skb, uint32_t wire_len,
				 struct scap_cursor *cursor, const struct scap_cut_table *table,
				 bool enters_fragments)
{
	uint8_t room[ALIGNING_LEN + SCAP_USUAL_LEN] __attribute__((aligned(8)));
	uint8_t *headers = room + ALIGNING_LEN;
	bool tagged = skb->vlan_present && table->link == SCAP_LINK_ETHERNET;

	if (table->link == SCAP_LINK_ETHERNET && !tagged &&
	    scap_wire_read(skb, UNUSED_LEN, headers + UNUSED_LEN, SCAP_USUAL_LEN - UNUSED_LEN) &&
	    scap_decode_usual(headers, SCAP_USUAL_LEN, wire_len, &cursor->packet))
		return;
	scap_layers_begin(skb, cursor, table->link, &table->dialect, wire_len);
	cursor->enters_fragments = enters_fragments;
	/* User space sees this tag back in the frame, as one more layer. */
	if (tagged)
		scap_layer_push_vlan(cursor, (uint16_t)skb->vlan_tci);
	scap_hook_decode(skb, cursor, &table->dialect, tagged);
}

#endif
