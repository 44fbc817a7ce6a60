/* SPDX-License-Identifier: GPL-2.0-only */
/* Which of a flow's bytes are head: its first, each new request's, and those after an alert. */
#ifndef SCAP_FEED_POLICY_HEAD_H
#define SCAP_FEED_POLICY_HEAD_H

#include "lib/feed/policy/policy.h"

bool scap_head_is_never_cut(const struct scap_policy *policy, const struct scap_feed_flow *flow);

/* Is for the first packet that a connection has with a cold record. */
void scap_head_begin(struct scap_policy *policy, struct scap_feed_flow *flow);

/* Is for each segment, before it is decided. Returns true if its payload is tail. */
bool scap_head_note(struct scap_policy *policy, const struct scap_admission *admission);

/* Takes its place for a flow without a cold record, whose renewed heads are not counted. */
void scap_head_note_hot(const struct scap_policy *policy, struct scap_feed_flow *flow,
			const struct scap_segment *segment);

/* Returns the offset from which the load has the side cut, or SCAP_NO_CUTOFF. */
int64_t scap_head_cutoff(const struct scap_policy *policy, const struct scap_feed_flow *flow,
			 int side);

#endif
