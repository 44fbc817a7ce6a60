/* SPDX-License-Identifier: GPL-2.0-only */
/* Finds the part of a content that ordinary traffic is least likely to hold. */
#ifndef SCAP_TRIAGE_LITERAL_H
#define SCAP_TRIAGE_LITERAL_H

#include "lib/triage/content.h"
#include "lib/triage/triage.h"

#define SCAP_MIN_LITERAL 4
#define SCAP_MAX_LITERAL (SCAP_TRIAGE_SEAM + 1)

/* Unused bytes are zero, so memcmp() compares two. */
struct scap_literal {
	uint8_t bytes[SCAP_MAX_LITERAL]; /* in lower case, if nocase */
	uint8_t len;
	bool nocase;
};

/*
 * Looks at len bytes from offset. Returns an estimate of how surprising a hit is, in bits.
 * The literal is empty if no part is long enough.
 */
unsigned int scap_literal_choose(const struct scap_content *content, size_t offset, size_t len,
				 struct scap_literal *literal);

bool scap_literal_occurs(const struct scap_literal *literal, const uint8_t *data, size_t len);

#endif
