/* SPDX-License-Identifier: GPL-2.0-only */
#include "kmod/wire.h"

#include <linux/if_vlan.h>
#include <linux/percpu.h>
#include <linux/slab.h>

#include "kmod/abi.h"

#define ADDRESSES_LEN (2 * ETH_ALEN)

/* Enough for the headers of all but odd packets. The payload stays where it is until needed. */
#define HEADERS_LEN 192

struct scratch {
	const struct sk_buff *skb;
	int origin;  /* past the addresses, byte n of the frame is byte origin + n of the skb */
	u32 present; /* what lies beyond is left from other packets, and must not be read */
	u8 frame[SCAP_KMOD_MAX_FRAME];
	u8 datagram[SCAP_DEFRAG_MAX_FRAME];
};

static DEFINE_PER_CPU(struct scratch *, scratches);

void scap_wire_exit(void)
{
	int cpu;

	for_each_possible_cpu (cpu)
		kvfree(per_cpu(scratches, cpu));
}

int scap_wire_init(void)
{
	int cpu;

	for_each_possible_cpu (cpu) {
		per_cpu(scratches, cpu) =
			kvzalloc_node(sizeof(struct scratch), GFP_KERNEL, cpu_to_node(cpu));
		if (!per_cpu(scratches, cpu)) {
			scap_wire_exit();
			return -ENOMEM;
		}
	}
	return 0;
}

u8 *scap_wire_datagram_buffer(void)
{
	return this_cpu_read(scratches)->datagram;
}

static void copy_out(const struct sk_buff *skb, int offset, u8 *to, u32 len)
{
	/* Payload in device memory cannot be read. */
	if (skb_copy_bits(skb, offset, to, len))
		memset(to, 0, len);
}

void scap_wire_gather(const struct scap_frame *frame, u32 at, u8 *to, u32 len)
{
	const struct scratch *scratch = this_cpu_read(scratches);
	u32 near = len;

	if (frame->flags & SCAP_FRAME_SCATTERED)
		near = at < scratch->present ? min(len, scratch->present - at) : 0;
	memcpy(to, frame->data + at, near);
	if (near < len)
		copy_out(scratch->skb, scratch->origin + (int)(at + near), to + near, len - near);
}

static void make_present(struct scratch *scratch, u32 len)
{
	if (len <= scratch->present)
		return;
	copy_out(scratch->skb, scratch->origin + (int)scratch->present,
		 scratch->frame + scratch->present, len - scratch->present);
	scratch->present = len;
}

void scap_wire_fetch(const struct scap_frame *frame)
{
	if (frame->flags & SCAP_FRAME_SCATTERED)
		make_present(this_cpu_read(scratches), frame->captured_len);
}

bool scap_wire_matches(const struct scap_filter *filter, const struct scap_frame *frame)
{
	if (!filter->count)
		return true;
	if (frame->flags & SCAP_FRAME_SCATTERED) {
		struct scap_frame headers = *frame;
		enum scap_verdict verdict;

		headers.captured_len = this_cpu_read(scratches)->present;
		verdict = scap_filter_run(filter, &headers, NULL);
		if (verdict != SCAP_VERDICT_BEYOND)
			return verdict == SCAP_VERDICT_ACCEPT;
		scap_wire_fetch(frame);
	}
	return scap_filter_matches(filter, frame);
}

static u32 checksum_flags(const struct sk_buff *skb)
{
	if (skb->ip_summed == CHECKSUM_PARTIAL)
		return SCAP_FRAME_CHECKSUM_UNFINISHED;
	return skb->pkt_type != PACKET_OUTGOING && skb_csum_unnecessary(skb) ?
		       SCAP_FRAME_CHECKSUM_VALID :
		       0;
}

static void restore_tag(struct scratch *scratch, struct scap_frame *frame)
{
	make_present(scratch, ADDRESSES_LEN);
	scap_put16(scratch->frame + ADDRESSES_LEN, ntohs(scratch->skb->vlan_proto));
	scap_put16(scratch->frame + ADDRESSES_LEN + 2, skb_vlan_tag_get(scratch->skb));
	scratch->present += SCAP_VLAN_TAG_LEN;
	scratch->origin -= SCAP_VLAN_TAG_LEN;
	frame->wire_len += SCAP_VLAN_TAG_LEN;
	frame->flags |= SCAP_FRAME_TAG_RESTORED;
}

static void decode(const struct scap_decoder *decoder, struct scap_datagram *datagram, u32 len)
{
	scap_decode(decoder, datagram->frame.data, len, datagram->frame.wire_len,
		    &datagram->packet);
}

static void decode_scattered(const struct sk_buff *skb, int origin, bool tagged,
			     const struct scap_decoder *decoder, struct scap_datagram *datagram)
{
	struct scratch *scratch = this_cpu_read(scratches);
	const struct scap_packet *packet = &datagram->packet;
	struct scap_frame *frame = &datagram->frame;

	scratch->skb = skb;
	scratch->origin = origin;
	scratch->present = 0;
	if (tagged)
		restore_tag(scratch, frame);
	frame->data = scratch->frame;
	frame->captured_len = min(frame->wire_len, SCAP_KMOD_MAX_FRAME);
	make_present(scratch, min_t(u32, frame->captured_len, HEADERS_LEN));
	decode(decoder, datagram, scratch->present);
	if (scratch->present == frame->captured_len)
		return;
	/* The decoder gives no flow if it lacks bytes that could change its mind. */
	if ((packet->flags & (SCAP_PACKET_FLOW | SCAP_PACKET_FRAGMENT)) == SCAP_PACKET_FLOW &&
	    packet->payload_at <= scratch->present) {
		frame->flags |= SCAP_FRAME_SCATTERED;
		return;
	}
	make_present(scratch, frame->captured_len);
	decode(decoder, datagram, scratch->present);
}

void scap_wire_decode(const struct sk_buff *skb, const struct scap_decoder *decoder,
		      struct scap_datagram *datagram)
{
	bool ethernet = decoder->link == SCAP_LINK_ETHERNET;
	/* On the way in, the link header has been stepped over. */
	int origin = decoder->link != SCAP_LINK_RAW && skb_mac_header_was_set(skb) ?
			     min(skb_mac_offset(skb), 0) :
			     0;
	u32 len = skb->len - origin;
	bool tagged = ethernet && skb_vlan_tag_present(skb) && len >= ETH_HLEN;

	datagram->frame = (struct scap_frame){
		.data = skb->data + origin,
		.time_ns = ktime_get_real_ns(),
		.captured_len = min(len, SCAP_KMOD_MAX_FRAME),
		.wire_len = len,
		.flags = checksum_flags(skb),
	};
	datagram->wire_packets = 1;
	datagram->conflict = false;
	if (tagged || skb_is_nonlinear(skb))
		decode_scattered(skb, origin, tagged, decoder, datagram);
	else
		decode(decoder, datagram, datagram->frame.captured_len);
}
