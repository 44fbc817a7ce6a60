/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/archive/rank.h"

#include <string.h>

#include "core/hash.h"

/* A rank is a step, and then a lot that decides among the flows of that step. */
#define LOT_BITS 9
#define LOTS (1U << LOT_BITS)

/* After the first two steps, the position in the flow doubles with every four. */
enum { STEP_FIRST_PACKET, STEP_FIRST_PAYLOAD, STEP_POSITIONS };
#define STEP_CIPHERTEXT (SCAP_RANK_CIPHERTEXT >> LOT_BITS)
#define STEPS (SCAP_ARCHIVE_WHOLE >> LOT_BITS)
#define LEAST_POSITION_BITS 8

/* A side may send this much without payload before it counts as having begun. */
#define HANDSHAKE_BYTES 512

/* About what a flow's first packet takes, and its first payload. */
#define FIRST_PACKET_DEPTH 64.0
#define FIRST_PAYLOAD_DEPTH 1024.0

/* What a sample of all counts for, beside segments that were aged by cutoff. */
#define SAMPLE_DEPTH 1048576.0

static unsigned int log2_of(uint64_t value)
{
	return 63 - (unsigned int)__builtin_clzll(value | 1);
}

static uint8_t step_of(uint64_t position)
{
	uint64_t shifted = position + (1U << LEAST_POSITION_BITS);
	unsigned int bits = log2_of(shifted);

	if (!position)
		return STEP_FIRST_PAYLOAD;
	return (uint8_t)SCAP_MIN(STEP_POSITIONS + 4 * (bits - LEAST_POSITION_BITS) +
					 (shifted >> (bits - 2) & 3),
				 STEP_CIPHERTEXT - 1);
}

/* Returns the least position of a step from STEP_POSITIONS up. */
static uint64_t position_of(unsigned int step)
{
	step -= STEP_POSITIONS;
	return ((uint64_t)(4 + step % 4) << (LEAST_POSITION_BITS - 2 + step / 4)) -
	       (1U << LEAST_POSITION_BITS);
}

static bool is_ciphertext(struct scap_archive_ranking *flow, const struct scap_frame *frame,
			  const struct scap_packet *packet)
{
	typeof(flow->sides[0]) *side = &flow->sides[packet->side];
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
static uint8_t step_of_empty(struct scap_archive_ranking *flow, const struct scap_frame *frame,
			     int side)
{
	uint64_t before = flow->sides[side].empty_bytes;

	flow->sides[side].empty_bytes += frame->captured_len;
	return SCAP_MAX(flow->sides[!side].last_step,
			step_of(before - SCAP_MIN(before, HANDSHAKE_BYTES)));
}

static uint8_t take_step(struct scap_archive_ranking *flow, const struct scap_frame *frame,
			 const struct scap_packet *packet)
{
	typeof(flow->sides[0]) *side = &flow->sides[packet->side];
	bool is_tcp = packet->flags & SCAP_PACKET_FLOW && packet->key.protocol == SCAP_PROTO_TCP;
	uint32_t len = is_tcp ? scap_packet_payload_len(packet) : frame->captured_len;

	/* A connection that takes over the tuple has a head of its own. */
	if (is_tcp && (packet->tcp_flags & (SCAP_TCP_SYN | SCAP_TCP_ACK)) == SCAP_TCP_SYN &&
	    (flow->sides[0].bytes || flow->sides[1].bytes))
		memset(flow->sides, 0, sizeof(flow->sides));
	if (!len)
		return step_of_empty(flow, frame, packet->side);
	if (is_ciphertext(flow, frame, packet))
		side->last_step =
			(uint8_t)SCAP_MIN(STEP_CIPHERTEXT + log2_of(side->bytes >> 8), STEPS - 1);
	else
		side->last_step = step_of(side->bytes);
	side->bytes += len;
	return side->last_step;
}

static uint32_t lot_of_packet(uint64_t salt, uint32_t flow_lot, const struct scap_frame *frame)
{
	struct scap_sip hash = scap_sip_begin(&(struct scap_hash_secret){ { salt, flow_lot } });

	scap_sip_add(&hash, frame->time_ns);
	scap_sip_add(&hash, frame->captured_len);
	return (uint32_t)scap_sip_end(&hash, 2);
}

uint16_t scap_archive_rank(struct scap_archive_ranking *flow, enum scap_archive_strategy strategy,
			   uint64_t salt, const struct scap_frame *frame,
			   const struct scap_packet *packet)
{
	uint32_t step = take_step(flow, frame, packet), lot;

	if (!flow->has_begun) {
		flow->lot = scap_hash_flow(&(struct scap_hash_secret){ { salt } }, &packet->key);
		step = STEP_FIRST_PACKET;
	}
	flow->has_begun = true;
	if (strategy == SCAP_AGEING_CUTOFF || step >= STEP_CIPHERTEXT)
		return (uint16_t)(step << LOT_BITS | flow->lot % LOTS);
	lot = strategy == SCAP_AGEING_FLOWS ? flow->lot : lot_of_packet(salt, flow->lot, frame);
	return (uint16_t)(lot % SCAP_RANK_CIPHERTEXT);
}

uint32_t scap_archive_level_of_cutoff(uint64_t bytes)
{
	return (uint32_t)step_of(bytes) << LOT_BITS;
}

double scap_archive_depth(enum scap_archive_strategy strategy, uint32_t level)
{
	unsigned int step = level >> LOT_BITS;
	double part = (double)(level % LOTS) / LOTS;

	if (level > SCAP_RANK_CIPHERTEXT)
		return (double)position_of(STEP_CIPHERTEXT) * level;
	if (strategy != SCAP_AGEING_CUTOFF)
		return SAMPLE_DEPTH * level / SCAP_RANK_CIPHERTEXT;
	if (step == STEP_FIRST_PACKET)
		return FIRST_PACKET_DEPTH * part;
	if (step == STEP_FIRST_PAYLOAD)
		return FIRST_PACKET_DEPTH + (FIRST_PAYLOAD_DEPTH - FIRST_PACKET_DEPTH) * part;
	return FIRST_PAYLOAD_DEPTH + (double)position_of(step) * (1 - part) +
	       (double)position_of(step + 1) * part;
}

struct scap_error scap_archive_level_text(enum scap_archive_strategy strategy, uint32_t level)
{
	unsigned int step = level >> LOT_BITS;
	double percent = 100.0 * (level % LOTS) / LOTS;
	struct scap_error words;

	if (level >= SCAP_ARCHIVE_WHOLE)
		scap_fail(&words, "everything");
	else if (level >= SCAP_RANK_CIPHERTEXT)
		scap_fail(&words, "all but ciphertext");
	else if (strategy != SCAP_AGEING_CUTOFF)
		scap_fail(&words, "%.2g%% of the %s", 100.0 * level / SCAP_RANK_CIPHERTEXT,
			  strategy == SCAP_AGEING_FLOWS ? "flows" : "packets");
	else if (step == STEP_FIRST_PACKET)
		scap_fail(&words, "the first packet of %.0f%% of the flows", percent);
	else if (step == STEP_FIRST_PAYLOAD)
		scap_fail(&words, "each flow's first packet, and the first payload of %.0f%%",
			  percent);
	else if (step == STEP_POSITIONS)
		scap_fail(&words, "each flow's first payload, each way");
	else
		scap_fail(&words, "each flow's first %llu bytes, each way",
			  (unsigned long long)position_of(step));
	return words;
}
