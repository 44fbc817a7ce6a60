/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/triage/choice.h"

#include <string.h>

#include "core/port.h"

/* Bits of surprise. */
#define USABLE 9
#define STRONG 20
#define SELECTIVE 40

/* Above any count of bits. */
#define RANK_ON_WIRE 0x1000
#define RANK_FAST_PATTERN 0x2000

static enum scap_reason reason_of(enum scap_form form)
{
	switch (form) {
	case SCAP_FORM_WIRE:
	case SCAP_FORM_DNS_NAME:
	case SCAP_FORM_HEADER_NAMES:
		return SCAP_REASON_ON_WIRE;
	case SCAP_FORM_URI:
		return SCAP_REASON_URI;
	case SCAP_FORM_NORMALIZED:
	case SCAP_FORM_COMPRESSED_DNS_NAME:
	case SCAP_FORM_DISTINGUISHED_NAME:
	case SCAP_FORM_UTF16:
		return SCAP_REASON_NORMALIZED;
	case SCAP_FORM_BODY:
		return SCAP_REASON_BODY;
	case SCAP_FORM_DECODED:
		return SCAP_REASON_DECODED;
	case SCAP_FORM_PACKET_HEADER:
		return SCAP_REASON_PACKET_HEADER;
	default:
		return SCAP_REASON_UNKNOWN_BUFFER;
	}
}

void scap_choice_refuse(struct scap_choice *choice, enum scap_reason obstacle)
{
	if (obstacle > choice->obstacle)
		choice->obstacle = obstacle;
}

static void note_candidate(struct scap_candidate *best, struct scap_candidate candidate)
{
	if (candidate.bits > best[0].bits) {
		best[1] = best[0];
		best[0] = candidate;
	} else if (candidate.bits > best[1].bits) {
		best[1] = candidate;
	}
}

static void consider(struct scap_choice *choice, const struct scap_content *content, bool fast)
{
	struct scap_literal literal;
	unsigned int bits = scap_literal_choose(content, fast ? content->fast_offset : 0,
						fast ? content->fast_len : content->len, &literal);
	unsigned int rank = bits;

	if (!fast)
		note_candidate(choice->best[content->buffer.form],
			       (struct scap_candidate){ literal, bits });
	if (bits < USABLE) {
		scap_choice_refuse(choice, literal.len ? SCAP_REASON_COMMON : SCAP_REASON_SHORT);
		return;
	}
	/* The rule's author knows best what is rare, but often had only poor contents to mark. */
	if (bits >= SELECTIVE && fast)
		rank += RANK_FAST_PATTERN;
	if (bits >= SELECTIVE && reason_of(content->buffer.form) == SCAP_REASON_ON_WIRE)
		rank += RANK_ON_WIRE;
	if (rank > choice->rank) {
		choice->literal = literal;
		choice->buffer = content->buffer;
		choice->bits = bits;
		choice->rank = rank;
	}
}

void scap_choice_offer(struct scap_choice *choice, struct scap_content *content)
{
	if (content->negated) {
		scap_choice_refuse(choice, SCAP_REASON_NEGATED);
	} else if (content->buffer.form >= SCAP_FORM_DECODED) {
		scap_choice_refuse(choice, reason_of(content->buffer.form));
	} else {
		scap_content_to_wire(content);
		if (content->fast_len)
			consider(choice, content, true);
		consider(choice, content, false);
	}
}

enum scap_reason scap_choice_reason(const struct scap_choice *choice)
{
	enum scap_reason reason = reason_of(choice->buffer.form);

	if (!choice->literal.len)
		return SCAP_MAX(choice->obstacle, SCAP_REASON_NO_CONTENT);
	return reason == SCAP_REASON_ON_WIRE && choice->bits < STRONG ? SCAP_REASON_WEAK : reason;
}

bool scap_choice_is_selective(const struct scap_choice *choice)
{
	return choice->bits >= SELECTIVE;
}

struct scap_literal scap_choice_companion(const struct scap_choice *choice)
{
	/* Short of being selective, the literal is the best of its buffer. */
	const struct scap_candidate *second = &choice->best[choice->buffer.form][1];
	const char *landmark = choice->buffer.landmark;
	struct scap_literal companion = { .nocase = true };

	if (scap_choice_is_selective(choice))
		return (struct scap_literal){ 0 };
	if (second->bits >= USABLE || !landmark)
		return second->literal;
	companion.len = (uint8_t)strlen(landmark);
	memcpy(companion.bytes, landmark, companion.len);
	return companion;
}
