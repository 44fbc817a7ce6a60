/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/feed/introduction.h"

#include <string.h>

#include "core/checksum.h"
#include "core/rewrite.h"

#define ETHERNET_ADDRESS_LEN 6
#define DONT_FRAGMENT 0x4000

/* The largest window scale, so that whatever follows is inside the window. */
static const uint8_t syn_options[] = { 1, 3, 3, 14 };

#define SYN_LEN (SCAP_TCP_HEADER_LEN + sizeof(syn_options))

struct step {
	bool reversed; /* it goes the other way than the model */
	uint8_t flags;
	uint32_t seq, ack;
};

static void copy_pair(uint8_t *to, const uint8_t *from, size_t half_len, bool reversed)
{
	memcpy(to, from + (reversed ? half_len : 0), half_len);
	memcpy(to + half_len, from + (reversed ? 0 : half_len), half_len);
}

/* Returns the header's length. */
static uint32_t put_ip(uint8_t *ip, const uint8_t *model, bool reversed, uint32_t tcp_len)
{
	if (model[0] >> 4 == 6) {
		memcpy(ip, model, 8);
		scap_put16(ip + 4, (uint16_t)tcp_len);
		ip[6] = SCAP_PROTO_TCP;
		copy_pair(ip + 8, model + 8, 16, reversed);
		return SCAP_IPV6_HEADER_LEN;
	}
	memcpy(ip, model, 12);
	ip[0] = 0x45;
	scap_put16(ip + 6, scap_get16(ip + 6) & DONT_FRAGMENT);
	ip[9] = SCAP_PROTO_TCP;
	scap_put16(ip + 2, (uint16_t)(SCAP_IPV4_HEADER_LEN + tcp_len));
	scap_put16(ip + 10, 0);
	copy_pair(ip + 12, model + 12, 4, reversed);
	scap_put16(ip + 10, (uint16_t)~scap_sum(ip, SCAP_IPV4_HEADER_LEN));
	return SCAP_IPV4_HEADER_LEN;
}

/* Returns the packet's length. */
static uint32_t put_packet(uint8_t *ip, const uint8_t *model, const struct scap_packet *layout,
			   const struct step *step)
{
	uint32_t tcp_len = step->flags & SCAP_TCP_SYN ? SYN_LEN : SCAP_TCP_HEADER_LEN;
	uint8_t *tcp = ip + put_ip(ip, model + layout->ip_at, step->reversed, tcp_len);
	uint32_t sum;

	memset(tcp, 0, SCAP_TCP_HEADER_LEN);
	copy_pair(tcp, model + layout->transport_at, 2, step->reversed);
	scap_put32(tcp + 4, step->seq);
	scap_put32(tcp + 8, step->ack);
	tcp[12] = (uint8_t)(tcp_len / 4 << 4);
	tcp[13] = step->flags;
	scap_put16(tcp + 14, 0xffff);
	memcpy(tcp + SCAP_TCP_HEADER_LEN, syn_options, tcp_len - SCAP_TCP_HEADER_LEN);
	sum = (uint32_t)scap_sum_pseudo_header(layout, tcp_len) + scap_sum(tcp, tcp_len);
	scap_put16(tcp + SCAP_TCP_CHECKSUM_AT, (uint16_t)~scap_sum_fold(sum));
	return (uint32_t)(tcp - ip) + tcp_len;
}

/* Returns the frame's length. A tunnel keeps its direction, which is no part of a flow. */
static uint32_t put_frame(uint8_t *frame, const struct scap_frame *model,
			  const struct scap_packet *layout, enum scap_link link,
			  const struct step *step)
{
	bool enclosed = layout->flags & SCAP_PACKET_ENCLOSED;
	uint8_t ip[SCAP_IPV6_HEADER_LEN + SYN_LEN];
	uint32_t len = put_packet(ip, model->data, layout, step);

	memcpy(frame, model->data, enclosed ? model->captured_len : layout->ip_at);
	if (link == SCAP_LINK_ETHERNET)
		copy_pair(frame, model->data, ETHERNET_ADDRESS_LEN, step->reversed);
	if (layout->ethernet_at)
		copy_pair(frame + layout->ethernet_at, model->data + layout->ethernet_at,
			  ETHERNET_ADDRESS_LEN, step->reversed);
	if (enclosed) {
		scap_rewrite_enclosed(frame, model->captured_len, layout, ip, len);
		return model->captured_len;
	}
	memcpy(frame + layout->ip_at, ip, len);
	return layout->ip_at + len;
}

bool scap_introduction_is_sure(const struct scap_packet *layout)
{
	return layout->ip_at + SCAP_IPV6_HEADER_LEN + SYN_LEN <= SCAP_INTRODUCTION_MAX_FRAME &&
	       (layout->flags & (SCAP_PACKET_ENCLOSED | SCAP_PACKET_FLOW)) == SCAP_PACKET_FLOW;
}

/* One of the options may be an IPv4 AH, behind which no engine follows a connection. */
static bool fits_enclosure(const struct scap_frame *model, const struct scap_packet *layout)
{
	uint8_t telling = SCAP_PACKET_ENCLOSED | SCAP_PACKET_FLOW | SCAP_PACKET_FRAGMENT |
			  SCAP_PACKET_IP_OPTIONS;

	return (layout->flags & telling) == (SCAP_PACKET_ENCLOSED | SCAP_PACKET_FLOW) &&
	       layout->transport_at + SYN_LEN + SCAP_REWRITE_PADDING <= layout->end_at &&
	       model->wire_len <= model->captured_len &&
	       model->captured_len <= SCAP_INTRODUCTION_MAX_FRAME;
}

bool scap_introduction_build(struct scap_introduction *introduction,
			     const struct scap_feed_packet *model, const struct scap_packet *layout,
			     enum scap_link link, bool from_client, uint32_t seq, uint32_t ack)
{
	uint32_t client = from_client ? seq : ack, server = from_client ? ack : seq;
	/* The engine may remember the connection after all, and then it would refuse the SYN. */
	const struct step steps[SCAP_INTRODUCTION_PACKETS] = {
		{ !from_client, SCAP_TCP_RST | SCAP_TCP_ACK, client, server },
		{ !from_client, SCAP_TCP_SYN, client - 1, 0 },
		{ from_client, SCAP_TCP_SYN | SCAP_TCP_ACK, server - 1, client },
		{ !from_client, SCAP_TCP_ACK, client, server },
	};

	if (!scap_introduction_is_sure(layout) && !fits_enclosure(&model->frame, layout))
		return false;
	for (int i = 0; i < SCAP_INTRODUCTION_PACKETS; i++) {
		uint8_t *frame = introduction->data[i];
		uint32_t len = put_frame(frame, &model->frame, layout, link, &steps[i]);

		introduction->views[i] =
			(struct scap_feed_packet){ { frame, model->frame.time_ns, len, len,
						     SCAP_FRAME_VERIFIED },
						   model->number };
	}
	return true;
}
