/* SPDX-License-Identifier: GPL-2.0-only */
/* Keeps the last bytes of a side, so that a scan finds a literal that segments divide. */
#ifndef SCAP_FEED_POLICY_SEAM_H
#define SCAP_FEED_POLICY_SEAM_H

#include <string.h>

#include "lib/feed/store/cold.h"

/* Adds the bytes at this offset. The seam begins anew unless they follow on. */
static inline void scap_seam_add(struct scap_seam *seam, int64_t offset, const uint8_t *bytes,
				 uint32_t len)
{
	uint32_t added = SCAP_MIN(len, SCAP_TRIAGE_SEAM);
	uint32_t kept = seam->end == offset ? SCAP_MIN(seam->len, SCAP_TRIAGE_SEAM - added) : 0;

	memmove(seam->bytes, seam->bytes + seam->len - kept, kept);
	memcpy(seam->bytes + kept, bytes + len - added, added);
	seam->len = (uint8_t)(kept + added);
	seam->end = offset + len;
}

/* Adds a segment's payload. Bytes that come again must not take the place of the first ones. */
static inline void scap_seam_follow(struct scap_seam *seam, const struct scap_segment *segment,
				    const uint8_t *payload)
{
	int64_t behind = seam->len ? seam->end - segment->offset : 0;
	uint32_t known = behind > 0 && behind < segment->len ? (uint32_t)behind : 0;

	if (behind < segment->len || behind > SCAP_SURE_WINDOW)
		scap_seam_add(seam, segment->offset + known, payload + known, segment->len - known);
}

/* Returns how many of the seam's bytes come just before this segment. */
static inline uint32_t scap_seam_before(const struct scap_seam *seam,
					const struct scap_segment *segment)
{
	if (!segment->tcp || segment->offset > seam->end ||
	    segment->offset <= seam->end - seam->len)
		return 0;
	return seam->len - (uint32_t)(seam->end - segment->offset);
}

#endif
