/* SPDX-License-Identifier: GPL-2.0-only */
/* A shard's end of its channels: it gives connections to workers, and takes their events back. */
#ifndef SCAP_STREAMS_DISPATCH_H
#define SCAP_STREAMS_DISPATCH_H

#include "core/steering.h"
#include "lib/source/source.h"
#include "lib/streams/worker.h"

/* A shard can send to every worker, and prefers its own. */
struct scap_crew {
	struct scap_worker *workers; /* an array */
	unsigned int count;
	unsigned int first_own, own_count;
	uint32_t ring_size; /* to one of its own, in events; a power of two */
};

/* Only the shard's thread calls. There is a channel for each worker, by its number. */
struct scap_dispatch {
	struct scap_wakeup progress;
	struct scap_streams *engine;
	struct scap_crew crew;
	struct scap_channel *channels;
	unsigned int channel_count;
	unsigned int turn; /* among the other shards' workers */
	uint64_t steered;
};

/* The most data events and terminations that can be on their way. */
uint32_t scap_crew_capacity(const struct scap_crew *crew);

/* dispatch is zeroed, and the workers have not started. The caller then sets each client up. */
bool scap_dispatch_open(struct scap_dispatch *dispatch, struct scap_streams *engine,
			const struct scap_crew *crew);
void scap_dispatch_close(struct scap_dispatch *dispatch);

/* Returns the number of a new connection's worker. */
uint8_t scap_dispatch_choose(struct scap_dispatch *dispatch, uint32_t hash);

/* Returns how full the worker's channel is for data, in thousandths. */
uint32_t scap_dispatch_pressure(const struct scap_dispatch *dispatch, uint8_t worker);

/* Waits for room if there is none. */
void scap_dispatch_send(struct scap_dispatch *dispatch, const struct scap_event *event);

/* Releases the events that have been run, and wakes the workers that have more. */
void scap_dispatch_exchange(struct scap_dispatch *dispatch);

/* Waits for an event to come back. Returns false if none is on its way. */
bool scap_dispatch_wait(struct scap_dispatch *dispatch);

/* Waits for the connection's creation callbacks, for as long as the source can afford it. */
void scap_dispatch_wait_for_creation(struct scap_dispatch *dispatch,
				     const struct scap_connection *connection,
				     const struct scap_source *source, unsigned int ring);

#endif
