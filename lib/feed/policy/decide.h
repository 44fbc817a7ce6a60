/* SPDX-License-Identifier: GPL-2.0-only */
/* Decides whether a flow's packet is cut, passes, or resumes a side that was cut. */
#ifndef SCAP_FEED_JUDGE_H
#define SCAP_FEED_JUDGE_H

#include "lib/feed/store/flow.h"

/* A packet that is being judged. It may be judged again, but is scanned only once. */
struct scap_trial {
	struct scap_feed_flow *flow;
	struct scap_sifting *sifting;
	const struct scap_frame *frame;
	struct scap_packet layout;
	struct scap_segment segment;
	bool tail; /* a hit clears it */

	bool sifted;
	enum scap_reason verdict; /* of the scan: why the payload goes, if it does */
};

bool scap_trial_is_corrupt(const struct scap_trial *trial);

/* Returns why the packet is not wanted for its own sake, or 0 if it is. */
enum scap_reason scap_judge_arrival(struct scap_lane *lane, struct scap_trial *trial);

/* Does the same for a waiting packet whose flow must give up its tail, for this reason. */
enum scap_reason scap_judge_queued(struct scap_lane *lane, struct scap_trial *trial,
				   enum scap_reason reason);

#endif
