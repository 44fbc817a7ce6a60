/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Marks the TCP packets by which an engine follows a connection: its handshake, its close, those
 * that carry a window forward, and a heartbeat. Given only these anchors, the engine takes the
 * rest for a gap, and accepts whatever comes next. They are marked as they arrive, because a
 * packet can be shed in many places, none of which sees the packets around it.
 */
#ifndef SCAP_FEED_TCP_ANCHOR_H
#define SCAP_FEED_TCP_ANCHOR_H

#include "lib/feed/store/admission.h"
#include "lib/feed/store/store.h"

/* Is for each new connection. */
void scap_anchor_begin(struct scap_feed_flow *flow);

/* Comes first for each packet, and marks its segment. */
void scap_anchor_note(const struct scap_store *store, struct scap_admission *admission);

/* Takes its place for a TCP packet of a flow without a cold record, each of which is an anchor. */
void scap_anchor_note_hot(struct scap_feed_flow *flow, const struct scap_frame *frame,
			  const struct scap_packet *layout, struct scap_segment *segment);

uint8_t scap_anchor_window_shift(const struct scap_feed_flow *flow, int side);
void scap_anchor_note_served(struct scap_feed_flow *flow, int side);

/* Returns true if both directions may have run past the last windows that the engine has got. */
bool scap_anchor_both_are_lost(const struct scap_feed_flow *flow);

/* Returns how long a busy connection may go without an anchor. */
uint32_t scap_anchor_heartbeat_ms(const struct scap_store *store);
bool scap_anchor_is_overdue(const struct scap_store *store, const struct scap_feed_flow *flow,
			    uint64_t time_ns);

#endif
