/* SPDX-License-Identifier: GPL-2.0-only */
/* Hands a flow's cut to the kernel, and books what the kernel has dropped. */
#ifndef SCAP_FEED_POLICY_OFFLOAD_H
#define SCAP_FEED_POLICY_OFFLOAD_H

#include "lib/feed/policy/scan.h"
#include "lib/source/cut_filter.h"

struct scap_offload {
	struct scap_store *store;
	const struct scap_pressure *pressure;
	const struct scap_scan *scan;
	struct scap_cut_filter *filter; /* may be NULL */
	const atomic_bool *is_wanted;	/* whether the archive wants every packet; may be NULL */

	LIST_HEAD(, scap_feed_flow) flows; /* those that have a kernel entry */
	uint64_t dropped;		   /* packets that the archive has yet to hear of */
};

/* Gives the flow a kernel entry, if there is room and the kernel would have something to drop. */
void scap_offload_add(struct scap_offload *offload, struct scap_feed_flow *flow);

/* Removes the flow's entry if user space has a use for its packets again. */
void scap_offload_review(struct scap_offload *offload, struct scap_feed_flow *flow);

/* Is for each tick, and for a flow that has an entry. */
void scap_offload_collect(struct scap_offload *offload, struct scap_feed_flow *flow,
			  uint64_t now_ns);

/* Does nothing for a flow without an entry. */
void scap_offload_remove(struct scap_offload *offload, struct scap_feed_flow *flow);

/* Does what scap_track() does, for a packet that the flow's entry has let through. */
void scap_offload_track(struct scap_offload *offload, struct scap_feed_flow *flow,
			const struct scap_packet *packet, bool intact,
			struct scap_segment *segment);

#endif
