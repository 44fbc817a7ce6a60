/* SPDX-License-Identifier: GPL-2.0-only */
/* An instance's messages. Each lends one of the feed's packets to Snort until it is finalized. */
#ifndef SCAP_DAQ3_POOL_H
#define SCAP_DAQ3_POOL_H

#include <daq_module_api.h>

#include "lib/feed/feed.h"

struct scap_daq3_message {
	DAQ_Msg_t daq; /* first, so that libdaq's pointer is also ours */
	DAQ_PktHdr_t header;
	const struct scap_feed_packet *packet; /* NULL while it is free */
	uint8_t *framed; /* the packet with an Ethernet header, if it needs one */
	struct scap_daq3_message *next_free;
};

struct scap_daq3_pool {
	struct scap_daq3_message *messages, *first_free;
	enum scap_link link;
	DAQ_MsgPoolInfo_t info;
};

/* Returns false if memory has run out. */
bool scap_daq3_pool_init(struct scap_daq3_pool *pool, uint32_t size, DAQ_ModuleInstance_h owner,
			 const struct scap_source *source);
void scap_daq3_pool_destroy(struct scap_daq3_pool *pool);

/* Returns the link type that the source's packets have as messages. */
int scap_daq3_datalink(const struct scap_source *source);

/* The pool must have a free message. */
struct scap_daq3_message *scap_daq3_pool_take(struct scap_daq3_pool *pool,
					      const struct scap_feed_packet *packet);
void scap_daq3_pool_put(struct scap_daq3_pool *pool, struct scap_daq3_message *message);

#endif
