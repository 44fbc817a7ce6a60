/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Follows what the engine knows of each connection, so that payload which it can no longer
 * reassemble does not count as inspected. An engine that takes its clock from the packets
 * forgets a flow whose packets are overtaken for longer than its timeout.
 */
#ifndef SCAP_FEED_TCP_ENGINE_VIEW_H
#define SCAP_FEED_TCP_ENGINE_VIEW_H

#include "lib/feed/store/store.h"
#include <stdatomic.h>

struct scap_engine {
	const struct scap_store *store;
	atomic_bool logs_packets; /* needs no lock */

	/* As the packets that the engine has been given have set it. Only the worker writes. */
	struct scap_engine_clock {
		uint64_t now_ns, newest_ns;
		uint32_t era;
		/* When the engine would first forget a flow of the batch last taken. */
		uint64_t batch_expires_ns;
	} clock;
};

/* Is for a packet that is about to be served. */
void scap_engine_note_taken(struct scap_engine *engine, struct scap_held_packet *packet);

/* Keeps in the hot record what matters of a cold one that is about to go. */
void scap_engine_save_view(const struct scap_engine *engine, struct scap_feed_flow *flow);
struct scap_engine_view scap_engine_restore_view(const struct scap_engine *engine,
						 const struct scap_feed_flow *flow);

/* Is for a packet that has been served. */
void scap_engine_note_inspected(const struct scap_engine *engine, struct scap_held_packet *packet);

void scap_engine_note_time(struct scap_engine *engine, uint64_t time_ns);
bool scap_engine_may_soon_forget(const struct scap_engine *engine,
				 const struct scap_held_packet *packet);

/* Returns how far heads may be served ahead of the tails of their level. */
uint64_t scap_engine_most_lead_ns(const struct scap_engine *engine);

/* With deliver=auto, what an engine logs as evidence must be the wire's own packets. */
static inline bool scap_engine_forbids_merging(const struct scap_engine *engine)
{
	return engine->store->options->deliver == SCAP_DELIVER_AUTO && engine->logs_packets;
}

#endif
