/* SPDX-License-Identifier: GPL-2.0-only */
/* Follows what each side of a connection has announced in its headers, calm or not. */
#ifndef SCAP_FEED_TCP_TCP_OPTIONS_H
#define SCAP_FEED_TCP_TCP_OPTIONS_H

#include "lib/feed/store/flow.h"

/*
 * Is for each TCP packet that the engine gets, in order. Returns true if its options and its TTL
 * are the usual ones of its side, so that they give the engine no reason to reject it.
 */
bool scap_tcp_options_note(struct scap_feed_flow *flow, const struct scap_frame *frame,
			   const struct scap_packet *layout, const struct scap_segment *segment);

#endif
