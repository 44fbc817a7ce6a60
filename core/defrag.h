/* SPDX-License-Identifier: GPL-2.0-only */
/* Puts IPv4 and IPv6 fragments back together. The caller locks. */
#ifndef SCAP_CORE_DEFRAG_H
#define SCAP_CORE_DEFRAG_H

#include "core/decode.h"
#include "core/flow_table.h"
#include "core/frame.h"
#include "core/hash.h"
#include "core/pieces.h"

#define SCAP_DEFRAG_MAX_PREFIX 512 /* link and tunnel headers before the fragmented one */
#define SCAP_DEFRAG_MAX_FRAME (SCAP_DEFRAG_MAX_PREFIX + 40 + 65535)

struct scap_defrag {
	struct scap_flow_table datagrams;
	struct scap_hash_secret secret;
	struct scap_pool *pool;
	size_t bytes;	    /* of the pool */
	size_t limit;	    /* of those, past which a new datagram displaces the oldest */
	uint64_t held;	    /* wire packets in unfinished datagrams */
	uint64_t abandoned; /* and in those that never will be */
};

/* A frame, or a datagram that stands for several. */
struct scap_datagram {
	struct scap_frame frame;
	struct scap_packet packet;
	uint32_t wire_packets;
	bool conflict; /* its fragments disagreed */
};

size_t scap_defrag_size(void);
void scap_defrag_init(struct scap_defrag *defrag, void *zeroed, struct scap_pool *pool,
		      size_t limit, const struct scap_hash_secret *secret);

/*
 * Takes a fragment. If that completes its datagram, builds the datagram in buffer, which
 * holds SCAP_DEFRAG_MAX_FRAME bytes, puts it in the fragment's place and returns true.
 */
bool scap_defrag_add(struct scap_defrag *defrag, const struct scap_decoder *decoder,
		     struct scap_datagram *datagram, uint8_t policy, uint8_t *buffer);

void scap_defrag_expire(struct scap_defrag *defrag, uint64_t now_ns);

#endif
