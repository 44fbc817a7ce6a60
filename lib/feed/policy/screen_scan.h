/* SPDX-License-Identifier: GPL-2.0-only */
/* The first half of screening: what each packet of a first head is worth, and the flow's hits. */
#ifndef SCAP_FEED_POLICY_SCREEN_SCAN_H
#define SCAP_FEED_POLICY_SCREEN_SCAN_H

#include "lib/feed/policy/screen.h"

/* Returns true if a side that has come to this offset is within a literal of its first head's end.
 */
static inline bool scap_screen_ends_head(const struct scap_feed_flow *flow, int64_t offset)
{
	return offset + SCAP_TRIAGE_SEAM > flow->cold->head.size;
}

/* Returns the depth of a packet by its place alone. */
enum scap_depth scap_screen_depth_of(const struct scap_feed_flow *flow,
				     const struct scap_segment *segment);

/* Returns true if shortening the flow could cost the engine another, which it takes for its rest.
 */
bool scap_screen_is_partial(const struct scap_screen *screen, const struct scap_feed_flow *flow,
			    const struct scap_held_packet *packet);

/* Is for the copy of each arrival that goes straight to a queue. */
void scap_screen_note(struct scap_screen *screen, struct scap_admission *admission,
		      struct scap_held_packet *packet);

/* The same for a packet that has been paged. */
void scap_screen_note_returning(struct scap_screen *screen, struct scap_held_packet *packet);

/*
 * The same for one whose flow has no cold record, and returns its best hit. It has no look-ahead,
 * so only a flow that is nothing but its first message each way can be judged like this.
 */
enum scap_hit scap_screen_note_untracked(struct scap_screen *screen,
					 const struct scap_feed_flow *flow,
					 struct scap_held_packet *packet);

/* Returns the best hit on the flow's addresses and ports. */
enum scap_hit scap_screen_hit_of_hosts(struct scap_screen *screen,
				       const struct scap_feed_flow *flow);

#endif
