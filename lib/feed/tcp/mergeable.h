/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Decides which TCP packets are so ordinary that the engine loses nothing by getting them
 * merged. Whatever an engine might reject or alert on must reach it as it is; otherwise
 * merging would hide it, or even turn it into valid data.
 */
#ifndef SCAP_FEED_TCP_MERGEABLE_H
#define SCAP_FEED_TCP_MERGEABLE_H

#include "lib/feed/tcp/engine_view.h"

/* Marks the packet. It must come before the packet advances its flow. */
void scap_mergeable_note(struct scap_engine *engine, struct scap_held_packet *packet,
			 const struct scap_packet *layout);

/* Is for a packet that is about to be served, and takes the mark away if its data was sent twice.
 */
void scap_mergeable_reconsider(struct scap_held_packet *packet);

#endif
