/* SPDX-License-Identifier: GPL-2.0-only */
/* Turns an event into the program's callbacks, and serves the calls made from inside them. */
#ifndef SCAP_STREAMS_CALLBACK_H
#define SCAP_STREAMS_CALLBACK_H

#include "lib/streams/kept.h"
#include "lib/streams/settings.h"

/* The workers' side of a connection, by its number. Only its own worker touches it. */
struct scap_client_state {
	void *user_state[2];
	uint32_t chunks[2];
	uint32_t processing_us[2];
	struct {
		uint32_t limit : 31; /* 1 more than a cutoff that a callback has set; or 0 */
		uint32_t has_kept : 1;
	} side[2];
};

_Static_assert(sizeof(struct scap_connection) + sizeof(struct scap_client_state) +
			       sizeof(uint32_t) <=
		       256,
	       "an idle connection, with its hash bucket, must fit 256 bytes");

/* Where the numbers and offsets in an engine's events lead. */
struct scap_event_space {
	struct scap_client_state *states;
	char *chunk_memory;
	size_t largest_chunk;
};

/* All that one worker needs to run the events of one space. */
struct scap_client {
	const struct scap_settings *settings;
	struct scap_event_space space;
	struct scap_kept_chunks kept;
};

/* client is zeroed. */
void scap_client_init(struct scap_client *client, const struct scap_settings *settings,
		      const struct scap_event_space *space, struct scap_kept_budget *budget);

/* Adds what the callbacks ask for each side to requests. */
void scap_callback_run(struct scap_client *client, const struct scap_event *event,
		       struct scap_request *requests);

#endif
