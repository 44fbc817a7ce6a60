/* SPDX-License-Identifier: GPL-2.0-only */
/* Decides whether a flow's packet is cut, passes, or resumes a side that was cut. */
#ifndef SCAP_FEED_POLICY_DECIDE_H
#define SCAP_FEED_POLICY_DECIDE_H

#include "lib/feed/policy/policy.h"

/* Returns true if the side's next packet may be past a limit that the user has set. */
bool scap_decide_may_reach_limit(const struct scap_policy *policy,
				 const struct scap_feed_flow *flow, int side);

/* Returns why the packet is not wanted for its own sake, or 0 if it is. */
enum scap_reason scap_decide_arrival(struct scap_policy *policy, struct scap_admission *admission);

/* Does the same for a waiting packet whose flow must lose its tail, for this reason. */
enum scap_reason scap_decide_queued(struct scap_policy *policy, struct scap_admission *admission,
				    enum scap_reason reason);

#endif
