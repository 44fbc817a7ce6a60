/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A packet is unpaired if it has no flow, or if only one direction of its flow has been seen. The
 * engine may still join it with others: it may open a wrapping that the decoder does not, or key
 * its flows otherwise. So unpaired packets that have a pair of hosts in common keep their order.
 */
#ifndef SCAP_FEED_STORE_UNPAIRED_H
#define SCAP_FEED_STORE_UNPAIRED_H

#include "core/decode.h"
#include "lib/feed/store/cold.h"

/* Pairs that share a slot only keep an order that they did not need. */
#define SCAP_HOST_PAIR_SLOTS 16384
#define SCAP_MOST_HOST_PAIRS 6

/* The packet's own hosts, and those of whatever looks like an IP packet in its undecoded part. */
struct scap_host_pairs {
	uint16_t slot[SCAP_MOST_HOST_PAIRS];
	uint8_t count;
	bool is_syn;
};

static inline bool scap_is_unpaired(const struct scap_feed_flow *flow)
{
	return !flow || !flow->two_way;
}

struct scap_host_pairs scap_host_pairs_of(const struct scap_decoder *decoder,
					  const struct scap_frame *frame);

/* Returns true for a tuple's first SYN, which has nothing to follow. flow may be NULL. */
static inline bool scap_opens_tuple(const struct scap_feed_flow *flow,
				    const struct scap_host_pairs *pairs)
{
	return pairs->is_syn && flow && !flow->reused;
}

/* Returns true if the flow has got past a handshake of which it shows only one side. */
bool scap_flow_is_half_connection(const struct scap_feed_flow *flow);

/*
 * Returns true if the flow, of which this is a frame, is half a connection or a one-way tunnel.
 * Holding back only that flow would cost the engine the other direction too.
 */
bool scap_flow_is_partial(const struct scap_feed_flow *flow, const struct scap_decoder *decoder,
			  const struct scap_frame *frame);

/* Joins two lists by the order of arrival, and keeps the order of each. */
struct scap_fifo scap_fifo_merge(struct scap_fifo one, struct scap_fifo other);

/* Puts packets in their order of arrival. */
void scap_fifo_sort(struct scap_fifo *fifo);

#endif
