/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/archive/grader.h"

#include <string.h>

#include "lib/triage/ciphertext.h"

/* In each of the two tables. */
#define MOST_FLOWS (1U << 16)
#define LEAST_POSITION_BITS 8

/* A side may send this much without payload before it counts as having begun. */
#define HANDSHAKE_BYTES 512

/* Without a handshake, only a silence this long shows that a tuple has a new flow. */
#define IDLE_NS (600 * SCAP_NS_PER_S)

struct side {
	uint64_t bytes, empty_bytes;
	struct scap_ciphertext ciphertext;
	uint32_t base;
	uint8_t last_grade;
	bool is_based;
};

struct flow {
	union scap_flow_key key;
	struct side sides[2];
	uint64_t last_ns;
};

void scap_archive_grader_init(struct scap_archive_grader *grader)
{
	scap_key_map_init(&grader->recent, sizeof(struct flow), MOST_FLOWS);
	scap_key_map_init(&grader->older, sizeof(struct flow), MOST_FLOWS);
}

void scap_archive_grader_free(struct scap_archive_grader *grader)
{
	scap_key_map_free(&grader->recent);
	scap_key_map_free(&grader->older);
}

static unsigned int log2_of(uint64_t value)
{
	return 63 - (unsigned int)__builtin_clzll(value | 1);
}

uint8_t scap_archive_grade_of_position(uint64_t position)
{
	uint64_t shifted = position + (1U << LEAST_POSITION_BITS);
	unsigned int bits = log2_of(shifted);

	if (!position)
		return SCAP_GRADE_FIRST_PAYLOAD;
	return (uint8_t)SCAP_MIN(SCAP_GRADE_POSITIONS + 4 * (bits - LEAST_POSITION_BITS) +
					 (shifted >> (bits - 2) & 3),
				 SCAP_GRADE_CIPHERTEXT - 1);
}

uint64_t scap_archive_position_of_grade(unsigned int grade)
{
	grade -= SCAP_GRADE_POSITIONS;
	return ((uint64_t)(4 + grade % 4) << (LEAST_POSITION_BITS - 2 + grade / 4)) -
	       (1U << LEAST_POSITION_BITS);
}

static bool is_ciphertext(struct flow *flow, const struct scap_frame *frame,
			  const struct scap_packet *packet)
{
	struct side *side = &flow->sides[packet->side];
	uint32_t end_at = SCAP_MIN(packet->end_at, frame->captured_len);
	struct scap_slice slice;

	if (!(packet->flags & SCAP_PACKET_FLOW) || packet->payload_at >= end_at)
		return false;
	if (!side->is_based)
		side->base = packet->seq;
	side->is_based = true;
	slice = (struct scap_slice){ .data = frame->data + packet->payload_at,
				     .left = end_at - packet->payload_at };
	if (!scap_ciphertext_is_framed(&side->ciphertext, packet->key.protocol,
				       packet->seq - side->base, slice.data, slice.left))
		return false;
	while (scap_ciphertext_next_to_scan(&side->ciphertext, &slice))
		continue;
	return scap_ciphertext_is_likely(&side->ciphertext);
}

/* An engine needs the ACKs of the payload that is kept, and has no use for the others. */
static uint8_t grade_of_empty(struct flow *flow, const struct scap_frame *frame, int side)
{
	uint64_t before = flow->sides[side].empty_bytes;

	flow->sides[side].empty_bytes += frame->captured_len;
	return SCAP_MAX(flow->sides[!side].last_grade,
			scap_archive_grade_of_position(before - SCAP_MIN(before, HANDSHAKE_BYTES)));
}

static uint8_t follow(struct flow *flow, const struct scap_frame *frame,
		      const struct scap_packet *packet)
{
	struct side *side = &flow->sides[packet->side];
	bool is_tcp = packet->flags & SCAP_PACKET_FLOW && packet->key.protocol == SCAP_PROTO_TCP;
	uint32_t len = is_tcp ? scap_packet_payload_len(packet) : frame->captured_len;

	if (!len)
		return grade_of_empty(flow, frame, packet->side);
	if (is_ciphertext(flow, frame, packet))
		side->last_grade = (uint8_t)SCAP_MIN(
			SCAP_GRADE_CIPHERTEXT + log2_of(side->bytes >> 8), SCAP_ARCHIVE_GRADES - 1);
	else
		side->last_grade = scap_archive_grade_of_position(side->bytes);
	side->bytes += len;
	return side->last_grade;
}

static bool is_new(const struct flow *flow)
{
	return !(flow->sides[0].bytes | flow->sides[0].empty_bytes | flow->sides[1].bytes |
		 flow->sides[1].empty_bytes);
}

/* A flow that takes over a tuple has a head of its own. */
static bool takes_over(const struct flow *flow, const struct scap_frame *frame,
		       const struct scap_packet *packet)
{
	return (frame->time_ns > flow->last_ns + IDLE_NS &&
		!(frame->flags & SCAP_FRAME_STRAY_TIME)) ||
	       (packet->flags & SCAP_PACKET_FLOW && packet->key.protocol == SCAP_PROTO_TCP &&
		(packet->tcp_flags & (SCAP_TCP_SYN | SCAP_TCP_ACK)) == SCAP_TCP_SYN &&
		!scap_packet_payload_len(packet) && (flow->sides[0].bytes || flow->sides[1].bytes));
}

uint8_t scap_archive_grade(struct scap_archive_grader *grader, const struct scap_frame *frame,
			   const struct scap_packet *packet)
{
	const struct flow *older;
	struct flow *flow;
	bool is_first;
	uint8_t grade;

	if (grader->recent.count == MOST_FLOWS) {
		struct scap_key_map forgotten = grader->older;

		grader->older = grader->recent;
		grader->recent = forgotten;
		scap_key_map_clear(&grader->recent);
	}
	flow = scap_key_map_add(&grader->recent, &packet->key);
	if (!flow)
		return SCAP_GRADE_FIRST_PAYLOAD;
	if (is_new(flow) && (older = scap_key_map_find(&grader->older, &packet->key)))
		*flow = *older;
	if (takes_over(flow, frame, packet))
		memset(flow->sides, 0, sizeof(flow->sides));
	flow->last_ns = frame->flags & SCAP_FRAME_STRAY_TIME ? flow->last_ns : frame->time_ns;
	is_first = is_new(flow);
	grade = follow(flow, frame, packet);
	return is_first ? SCAP_GRADE_FIRST_PACKET : grade;
}
