/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/feed/store/unpaired.h"

#include <string.h>

#include "core/checksum.h"

/* No engine opens a wrapping that hides the IP header, so one is looked for, this far in. */
#define LONGEST_WRAPPING 256
#define LONGEST_TRAILER 32
#define STRIDE 16

/* The longest packet that is looked for in a tunnel's first fragment. */
#define JUMBO_LEN 9216

static void add_pair(struct scap_host_pairs *pairs, const void *one, const void *other, size_t len)
{
	uint64_t address[2][2] = { 0 }, sum = 0;

	memcpy(address[0], one, len);
	memcpy(address[1], other, len);
	/* A sum is the same for both directions. */
	for (int side = 0; side < 2; side++) {
		uint64_t mixed = (address[side][0] + address[side][1] * 31) * 0x9e3779b97f4a7c15ULL;

		sum += (mixed ^ mixed >> 32) * 0x9e3779b97f4a7c15ULL;
	}
	if (pairs->count < SCAP_MOST_HOST_PAIRS)
		pairs->slot[pairs->count++] = (sum >> 40) % SCAP_HOST_PAIR_SLOTS;
}

static bool looks_like_ipv4(const uint8_t *at, uint32_t captured, uint32_t on_wire)
{
	uint32_t header_len = (at[0] & 0x0fU) * 4;

	/* An offload may leave the checksum out, and a fragment holds less than the length. */
	return at[0] >> 4 == 4 && header_len >= SCAP_IPV4_HEADER_LEN && header_len <= captured &&
	       (scap_get16(at + 2) == on_wire || scap_sum(at, header_len) == 0xffff);
}

static bool looks_like_ipv6(const uint8_t *at, uint32_t captured, uint32_t on_wire)
{
	return at[0] >> 4 == 6 && captured >= SCAP_IPV6_HEADER_LEN &&
	       on_wire - SCAP_IPV6_HEADER_LEN - scap_get16(at + 4) <= LONGEST_TRAILER;
}

typedef uint8_t stride_t __attribute__((vector_size(STRIDE)));

/* Rules out most places at once, by the version and the length's high byte. It reads 20 bytes. */
static bool may_begin_in_stride(const uint8_t *at, uint32_t on_wire)
{
	uint8_t most_ipv6 = (uint8_t)(SCAP_MIN(on_wire, UINT16_MAX) >> 8);
	uint8_t most_ipv4 = SCAP_MAX(most_ipv6, JUMBO_LEN >> 8);
	stride_t first, third, fifth, found;
	uint64_t words[2];

	memcpy(&first, at, STRIDE);
	memcpy(&third, at + 2, STRIDE);
	memcpy(&fifth, at + 4, STRIDE);
	found = (stride_t)((((first & 0xf0) == 0x40) & (third <= most_ipv4)) |
			   (((first & 0xf0) == 0x60) & (fifth <= most_ipv6)));
	memcpy(words, &found, sizeof(words));
	return words[0] || words[1];
}

static void add_wrapped(struct scap_host_pairs *pairs, const struct scap_frame *frame,
			uint32_t from)
{
	uint32_t wire_len = SCAP_MAX(frame->wire_len, frame->captured_len);

	for (uint32_t at = from;
	     at < from + LONGEST_WRAPPING && at + SCAP_IPV4_HEADER_LEN <= frame->captured_len;
	     at++) {
		const uint8_t *header = frame->data + at;

		if ((at - from) % STRIDE == 0 && !may_begin_in_stride(header, wire_len - at))
			at += STRIDE - 1;
		else if (looks_like_ipv4(header, frame->captured_len - at, wire_len - at))
			add_pair(pairs, header + 12, header + 16, 4);
		else if (looks_like_ipv6(header, frame->captured_len - at, wire_len - at))
			add_pair(pairs, header + 8, header + 24, 16);
	}
}

struct scap_host_pairs scap_host_pairs_of(const struct scap_decoder *decoder,
					  const struct scap_frame *frame)
{
	struct scap_host_pairs pairs = { 0 };
	struct scap_packet layout;

	scap_decode(decoder, frame->data, frame->captured_len, frame->wire_len, &layout);
	if (layout.flags & SCAP_PACKET_HOSTS)
		add_pair(&pairs, layout.key.address[0], layout.key.address[1],
			 sizeof(layout.key.address[0]));
	if (!(layout.flags & SCAP_PACKET_FLOW))
		add_wrapped(&pairs, frame, layout.flags & SCAP_PACKET_HOSTS ? layout.ip_at + 1 : 0);
	else if (layout.key.protocol != SCAP_PROTO_TCP)
		add_wrapped(&pairs, frame, layout.payload_at);
	else
		pairs.is_syn = (layout.tcp_flags & (SCAP_TCP_SYN | SCAP_TCP_ACK)) == SCAP_TCP_SYN;
	return pairs;
}

bool scap_flow_is_half_connection(const struct scap_feed_flow *flow)
{
	return !flow->two_way && flow->core.state != SCAP_FLOW_OPENING &&
	       (flow->core.half[0].flags | flow->core.half[1].flags) & SCAP_HALF_SYN;
}

bool scap_flow_is_partial(const struct scap_feed_flow *flow, const struct scap_decoder *decoder,
			  const struct scap_frame *frame)
{
	if (flow->core.key.protocol == SCAP_PROTO_TCP)
		return scap_flow_is_half_connection(flow);
	return !flow->two_way && scap_host_pairs_of(decoder, frame).count > 1;
}

struct scap_fifo scap_fifo_merge(struct scap_fifo one, struct scap_fifo other)
{
	struct scap_fifo both = { 0 }, *rest;

	while (one.first && other.first)
		scap_fifo_append(&both,
				 scap_fifo_pop(one.first->view.number <= other.first->view.number ?
						       &one :
						       &other));
	rest = one.first ? &one : &other;
	if (!both.first)
		return *rest;
	both.last->next = rest->first;
	both.last = rest->last;
	return both;
}

void scap_fifo_sort(struct scap_fifo *fifo)
{
	/* Each holds twice as many sorted runs as the one before, or none. */
	struct scap_fifo bins[32] = { 0 };

	while (fifo->first) {
		struct scap_fifo run = { 0 };
		size_t bin = 0;

		do
			scap_fifo_append(&run, scap_fifo_pop(fifo));
		while (fifo->first && fifo->first->view.number >= run.last->view.number);
		for (; bins[bin].first; bin++) {
			run = scap_fifo_merge(bins[bin], run);
			bins[bin].first = NULL;
		}
		bins[bin] = run;
	}
	for (size_t bin = 0; bin < SCAP_COUNT_OF(bins); bin++)
		*fifo = scap_fifo_merge(bins[bin], *fifo);
}
