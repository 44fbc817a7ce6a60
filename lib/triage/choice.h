/* SPDX-License-Identifier: GPL-2.0-only */
/* Picks a rule's literal from among its contents. */
#ifndef SCAP_TRIAGE_CHOICE_H
#define SCAP_TRIAGE_CHOICE_H

#include "lib/triage/coverage.h"
#include "lib/triage/literal.h"

/* All zeros before the first content. */
struct scap_choice {
	struct scap_literal literal; /* the best so far, or empty */
	struct scap_buffer buffer;
	unsigned int bits, rank;
	enum scap_reason obstacle;
	struct scap_candidate {
		struct scap_literal literal;
		unsigned int bits;
	} best[SCAP_FORM_DECODED][2]; /* of each kind of buffer, and the next best */
};

/* Changes the content. */
void scap_choice_offer(struct scap_choice *choice, struct scap_content *content);

/* Notes why something that the rule matches gives no literal. */
void scap_choice_refuse(struct scap_choice *choice, enum scap_reason obstacle);

enum scap_reason scap_choice_reason(const struct scap_choice *choice);

/* Whether the literal says enough alone. */
bool scap_choice_is_selective(const struct scap_choice *choice);

/* For a literal that does not: another, which is likely to be near it. Or empty. */
struct scap_literal scap_choice_companion(const struct scap_choice *choice);

#endif
