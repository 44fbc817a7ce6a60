/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Books what each packet has cost the engine, and decides who is to wait for it. The cost goes to
 * the flow, whichever side's packet set it off, and from there only to a client that has shown
 * its address to be its own. Without a backlog nobody waits, and nothing is held against a client.
 */
#ifndef SCAP_FEED_WATCHDOG_COST_H
#define SCAP_FEED_WATCHDOG_COST_H

#include "lib/feed/watchdog/watchdog.h"

/* Returns what the tuple's next connection inherits. */
struct scap_flow_cost scap_cost_inherit(const struct scap_feed_flow *flow);

/* Returns what a new cold record begins with. */
struct scap_flow_cost scap_cost_resume(const struct scap_feed_flow *flow);

/* Is for each packet that has been timed. A slow one counts only if its flow has a cold record. */
void scap_cost_charge(struct scap_watchdog *watchdog, const struct scap_held_packet *packet);

/* Returns true if the packet's flow is to wait behind the others. */
bool scap_cost_defers(struct scap_watchdog *watchdog, const struct scap_held_packet *packet);

/* Returns the flow's cost in nanoseconds a byte. */
uint64_t scap_cost_rate(const struct scap_feed_flow *flow);

#endif
