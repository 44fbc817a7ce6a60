/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Delays the shedding of a cut connection's packets by a little, since what comes next may call
 * for them. A hit needs the packets before it, any packet needs the last window, and a close
 * needs the last segment, to show that something is missing. They count as queued meanwhile.
 */
#ifndef SCAP_FEED_POLICY_LOOKBACK_H
#define SCAP_FEED_POLICY_LOOKBACK_H

#include "lib/feed/queue/place.h"
#include "lib/feed/store/admission.h"

struct scap_lookbacks {
	struct scap_store *store;
	struct scap_placement *placement;

	struct scap_flow_list flows; /* those that may have packets in theirs */
};

/* Returns true if a packet that lies in a cut is to be added, and not shed at once. */
bool scap_lookback_wants(struct scap_lookbacks *lookbacks, const struct scap_admission *admission,
			 struct scap_lookback *lookback);
void scap_lookback_add(struct scap_lookbacks *lookbacks, const struct scap_admission *admission,
		       struct scap_lookback *lookback, struct scap_held_packet *packet,
		       enum scap_reason reason);

/* Lets all that it holds go on to the engine. It must precede any later packet of the flow. */
void scap_lookback_release(struct scap_lookbacks *lookbacks, struct scap_feed_flow *flow,
			   struct scap_lookback *lookback);

/* Is for a wanted packet. Returns false if the lookback has taken it, to pass it on later. */
bool scap_lookback_makes_way(struct scap_lookbacks *lookbacks,
			     const struct scap_admission *admission, struct scap_lookback *lookback,
			     struct scap_held_packet *packet);

void scap_lookback_release_all(struct scap_lookbacks *lookbacks);
void scap_lookback_expire(struct scap_lookbacks *lookbacks, uint64_t now_ns);

#endif
