/* SPDX-License-Identifier: GPL-2.0-only */
#include "core/track.h"

/* One packet moves a side on by at most this much, so that a forged one cannot wrap it. */
#define MAX_ADVANCE (1 << 24)

/* The most data that a SYN-ACK may acknowledge with the SYN (TCP Fast Open). */
#define MAX_SYN_DATA 4096

/* How far from a side's position a FIN or RST still closes it. A kernel cutoff makes it lag. */
#define CLOSE_BEHIND (1 << 16)
#define CLOSE_AHEAD (1 << 28)

/* It takes the peer's word, so that a sender cannot move its own data about. */
static bool confirms_reopening(const struct scap_flow *flow, const struct scap_packet *packet)
{
	const struct scap_half *other = &flow->half[!packet->side];

	if (flow->half[packet->side].flags & SCAP_HALF_REOPENING)
		return !other->packets && !(packet->tcp_flags & SCAP_TCP_SYN) &&
		       packet->seq == flow->reopen_base;
	return other->flags & SCAP_HALF_REOPENING && packet->tcp_flags & SCAP_TCP_ACK &&
	       packet->ack - flow->reopen_base <= MAX_SYN_DATA;
}

bool scap_track_reopens(struct scap_flow *flow, const struct scap_packet *packet, bool intact)
{
	struct scap_half *half = &flow->half[packet->side], *other = &flow->half[!packet->side];
	bool fits;

	if (packet->key.protocol != SCAP_PROTO_TCP || !intact || packet->tcp_flags & SCAP_TCP_RST)
		return false;
	if (confirms_reopening(flow, packet))
		return true;
	if (!(packet->tcp_flags & SCAP_TCP_SYN))
		return false;
	fits = !(half->flags & SCAP_HALF_BASED) || half->base == packet->seq + 1;
	/* Directions that arrive on different CPUs can overtake each other. */
	if (fits && !half->packets && other->flags & SCAP_HALF_SYN && half->flags & SCAP_HALF_BASED)
		return false;
	if (flow->state == SCAP_FLOW_CLOSED && (!fits || !(packet->tcp_flags & SCAP_TCP_ACK))) {
		half->flags &= ~SCAP_HALF_REOPENING;
		other->flags &= ~SCAP_HALF_REOPENING;
		return true;
	}
	if (!fits) {
		/* Anyone can send a SYN. The live connection stands until traffic follows it. */
		other->flags &= ~SCAP_HALF_REOPENING;
		half->flags |= SCAP_HALF_REOPENING;
		flow->reopen_base = packet->seq + 1;
	}
	return false;
}

void scap_track_restart(struct scap_flow *flow, uint64_t now_ns)
{
	for (uint8_t side = 0; side < 2; side++) {
		struct scap_half *half = &flow->half[side];
		bool opener = half->flags & SCAP_HALF_REOPENING;

		*half = (struct scap_half){ 0 };
		if (opener) {
			half->base = flow->reopen_base;
			half->flags = SCAP_HALF_BASED | SCAP_HALF_SYN;
			flow->client = side;
		}
	}
	flow->state = SCAP_FLOW_OPENING;
	flow->first_ns = now_ns;
}

static void learn_base(struct scap_half *half, uint32_t base)
{
	if (!(half->flags & SCAP_HALF_BASED))
		half->base = base;
	half->flags |= SCAP_HALF_BASED;
}

static void update_state(struct scap_flow *flow, const struct scap_packet *packet)
{
	struct scap_half *half = &flow->half[packet->side];
	const struct scap_half *other = &flow->half[!packet->side];
	int64_t ahead = scap_half_offset(half, packet->seq) - half->next;

	if (ahead < -CLOSE_BEHIND || ahead > CLOSE_AHEAD)
		return;
	if (packet->tcp_flags & SCAP_TCP_RST)
		half->flags |= SCAP_HALF_RST;
	else if (packet->tcp_flags & SCAP_TCP_SYN)
		half->flags |= SCAP_HALF_SYN;
	else if (packet->tcp_flags & SCAP_TCP_FIN)
		half->flags |= SCAP_HALF_FIN;

	/* Where only one side is visible, its FIN is all the close that there will be. */
	if (half->flags & SCAP_HALF_RST ||
	    (half->flags & SCAP_HALF_FIN && (other->flags & SCAP_HALF_FIN || !other->packets)))
		flow->state = SCAP_FLOW_CLOSED;
	else if (flow->state == SCAP_FLOW_OPENING && !(packet->tcp_flags & SCAP_TCP_SYN) &&
		 (half->packets > 1 || other->packets))
		flow->state = SCAP_FLOW_ESTABLISHED;
}

static void track_tcp(struct scap_flow *flow, const struct scap_packet *packet, bool intact,
		      struct scap_segment *segment)
{
	struct scap_half *half = &flow->half[packet->side], *other = &flow->half[!packet->side];
	bool syn = packet->tcp_flags & SCAP_TCP_SYN, ack = packet->tcp_flags & SCAP_TCP_ACK;
	int64_t end;

	if (syn && half->flags & SCAP_HALF_BASED && half->base != packet->seq + 1) {
		/* Not of this connection, or not yet: it has no place here. */
		segment->len = 0;
		segment->tcp_flags = SCAP_TCP_SYN;
		return;
	}
	if (intact) {
		if (syn && !((half->flags | other->flags) & SCAP_HALF_SYN))
			flow->client = ack ? !packet->side : packet->side;
		learn_base(half, packet->seq + syn);
		if (ack)
			learn_base(other, packet->ack);
		update_state(flow, packet);
	}
	if (half->flags & SCAP_HALF_BASED)
		segment->offset = scap_half_offset(half, packet->seq + syn);
	if (ack && other->flags & SCAP_HALF_BASED)
		segment->acked = scap_half_offset(other, packet->ack);
	end = segment->offset + segment->len;
	if (intact && segment->len && end > half->next)
		half->next = SCAP_MIN(end, half->next + MAX_ADVANCE);
}

void scap_track(struct scap_flow *flow, const struct scap_packet *packet, bool intact,
		struct scap_segment *segment)
{
	struct scap_half *half = &flow->half[packet->side];
	const struct scap_half *other = &flow->half[!packet->side];

	*segment = (struct scap_segment){
		.len = scap_packet_payload_len(packet),
		.side = packet->side,
		.tcp_flags = packet->tcp_flags,
		.tcp = packet->key.protocol == SCAP_PROTO_TCP,
		.fragment = packet->flags & SCAP_PACKET_FRAGMENT,
	};
	if (!half->packets && !other->packets && !((half->flags | other->flags) & SCAP_HALF_SYN))
		flow->client = packet->side;
	half->packets++;
	half->bytes += segment->len;
	if (segment->tcp) {
		track_tcp(flow, packet, intact, segment);
	} else {
		segment->offset = half->next;
		half->next += intact ? segment->len : 0;
	}
}
