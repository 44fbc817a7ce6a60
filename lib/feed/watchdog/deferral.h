/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Where costly flows wait. A packet is turned aside here at the moment it would be served, so
 * it keeps its order, and what was queued before its flow came under suspicion is caught too.
 */
#ifndef SCAP_FEED_WATCHDOG_DEFERRAL_H
#define SCAP_FEED_WATCHDOG_DEFERRAL_H

#include "lib/feed/watchdog/watchdog.h"

/* Is for a packet whose turn has come. Returns true if it has been deferred or shed instead. */
bool scap_deferral_takes(struct scap_watchdog *watchdog, struct scap_held_packet *packet);

/* Is for a deferred packet that is in no spill, or no longer. */
void scap_deferral_keep_at_hand(struct scap_watchdog *watchdog, struct scap_held_packet *packet);

/* Returns NULL if none is due. spare says that the engine has nothing else to do. */
struct scap_held_packet *scap_deferral_pop(struct scap_watchdog *watchdog, bool spare);

/* Charges the deferred flows' share for a packet of theirs that has been served. */
void scap_deferral_charge(struct scap_watchdog *watchdog, uint32_t cost_ns);

/* Notes that so many of the flow's packets are no longer deferred. */
void scap_deferral_leave(struct scap_watchdog *watchdog, struct scap_feed_flow *flow,
			 uint32_t packets);

/* Sheds one of the packets at hand. Returns false if there is none. */
bool scap_deferral_shed(struct scap_watchdog *watchdog, enum scap_reason reason);

#endif
