/* SPDX-License-Identifier: GPL-2.0-only */
/* Changes a flow's disposition, and keeps its kernel entry and its queued tail in step. */
#ifndef SCAP_FEED_POLICY_POLICY_H
#define SCAP_FEED_POLICY_POLICY_H

#include "lib/feed/policy/offload.h"
#include "lib/feed/queue/parking.h"

struct scap_policy {
	struct scap_store *store;
	struct scap_queue *queue;
	struct scap_parking *parking;
	const struct scap_pressure *pressure;
	struct scap_scan *scan;
	struct scap_offload *offload;

	/* The engine's own, beside the options. */
	struct {
		uint32_t packets; /* 0 for none */
		struct scap_endpoints never_cut;
	} host_limits;
};

/* Cuts the segment's side if the segment lies past the limit. */
void scap_policy_cut_if_past(struct scap_policy *policy, struct scap_feed_flow *flow,
			     const struct scap_segment *segment, int64_t limit,
			     enum scap_reason reason);

/* Sheds what is to come. What is queued is still a valid beginning, and stays. */
void scap_policy_refuse(struct scap_policy *policy, struct scap_feed_flow *flow,
			enum scap_reason reason);

/* Also sheds what is queued of this connection and of those before it on the tuple. */
void scap_policy_purge(struct scap_policy *policy, struct scap_feed_flow *flow, uint32_t serial,
		       enum scap_reason reason);

/* Purges the connection of a waiting packet that has to go. */
void scap_policy_purge_with(struct scap_policy *policy, const struct scap_held_packet *packet,
			    enum scap_reason reason);

/* Is for each packet that arrives, and readmits a refused flow if it may. */
void scap_policy_review(struct scap_policy *policy, struct scap_feed_flow *flow,
			const struct scap_segment *segment);

void scap_policy_bypass(struct scap_policy *policy, struct scap_feed_flow *flow, uint32_t serial);
void scap_policy_end_bypass(struct scap_policy *policy, struct scap_feed_flow *flow);

#endif
