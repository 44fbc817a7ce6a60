/* SPDX-License-Identifier: GPL-2.0-only */
/* A packet of a flow, while the policy decides what becomes of it. */
#ifndef SCAP_FEED_STORE_ADMISSION_H
#define SCAP_FEED_STORE_ADMISSION_H

#include "core/checksum.h"
#include "lib/feed/store/cold.h"

/* It may be decided more than once, but is scanned only once. */
struct scap_admission {
	struct scap_feed_flow *flow;
	struct scap_tail_scan *tail_scan;
	const struct scap_frame *frame;
	struct scap_packet layout;
	struct scap_segment segment;
	bool tail; /* a hit clears it */

	bool classified, is_ciphertext;
	bool scanned;
	enum scap_reason verdict; /* of the scan: why the payload is shed, if it is */
};

static inline bool scap_admission_is_corrupt(const struct scap_admission *admission)
{
	return scap_checksum_is_corrupt(admission->frame, &admission->layout);
}

#endif
