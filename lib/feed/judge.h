/* SPDX-License-Identifier: GPL-2.0-only */
/* Decides whether a flow's packet is cut, passes, or takes up a side that was cut. */
#ifndef SCAP_FEED_JUDGE_H
#define SCAP_FEED_JUDGE_H

#include "lib/feed/flow.h"

/* A packet that is being judged. It may be judged again, but is scanned only once. */
struct scap_trial {
	struct scap_feed_flow *flow;
	struct scap_sifting *sifting;
	const struct scap_frame *frame;
	struct scap_packet layout;
	struct scap_segment segment;
	bool tail; /* a hit clears it */

	bool sifted, rescued;
	bool takes_up;		  /* a flow that was screened out; its context is only a seam */
	enum scap_reason verdict; /* of the scan: why the payload goes, if it does */
	uint32_t context_len;	  /* of a hit: the bytes just before it */
	uint8_t *context;	  /* room for them */
};

struct scap_decision {
	struct scap_segment segment; /* as the engine is to see it */
	enum scap_fate fate;
	enum scap_reason reason; /* for whatever is not delivered */
};

bool scap_trial_is_corrupt(const struct scap_trial *trial);

/* Whether the payload looks like the start of an HTTP request or response. */
bool scap_trial_begins_message(const struct scap_trial *trial);

struct scap_decision scap_judge_arrival(struct scap_lane *lane, struct scap_trial *trial);

/* For a waiting packet whose flow must give up its tail, for this reason. */
struct scap_decision scap_judge_queued(struct scap_lane *lane, struct scap_trial *trial,
				       enum scap_reason reason);

/* Paged packets past a cut are dropped as they come back, so until then the cut must stand. */
static inline bool scap_judge_may_resume(const struct scap_feed_flow *flow)
{
	return !(flow->disposition.cut_under_paged && scap_flow_is_paged(flow));
}

static inline bool scap_decision_reshapes(const struct scap_decision *decision,
					  const struct scap_feed_flow *flow)
{
	return scap_cut_any(&flow->disposition.cut) || decision->fate != SCAP_FATE_PASS ||
	       decision->segment.resumes || decision->segment.resyncs;
}

#endif
