/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The order in which a shard's packets reach the engine.
 *
 * When calm there is one queue, in order of arrival. When reordering, each priority
 * level serves its heads in order of arrival, then its tails a flow at a time.
 * Either way, order within a flow never changes.
 *
 * Unpaired packets have one shared tail, which takes its turn like a flow's. An unpaired head
 * waits there too while the shared tail has a packet with a pair of hosts in common.
 */
#ifndef SCAP_FEED_QUEUE_QUEUE_H
#define SCAP_FEED_QUEUE_QUEUE_H

#include "lib/feed/store/unpaired.h"

struct scap_queue_level {
	struct scap_fifo heads;
	struct scap_held_packet *last_judged; /* screening has kept it and the heads before it */
	size_t judged_bytes;
	uint32_t judged_flows; /* whose first packets are among those */
	struct scap_flow_list tails;
	uint32_t turn_bytes;	 /* served from the first flow in tails */
	uint64_t heads_until_ns; /* a head that was captured later waits for the tails */

	struct scap_feed_flow shared; /* stands for the shared tail in tails, and is no flow */
	struct scap_cold shared_cold;
	uint32_t shared_in, shared_out;		  /* how many packets have joined it, and left it */
	uint32_t shared_at[SCAP_HOST_PAIR_SLOTS]; /* shared_in, when the pair's latest had joined */
};

struct scap_queue {
	const struct scap_decoder *decoder;
	bool reordering;
	uint64_t count;
	struct scap_fifo arrivals;
	struct scap_queue_level level[SCAP_LEVELS];
};

/* The queue must have been zeroed. */
void scap_queue_init(struct scap_queue *queue, const struct scap_decoder *decoder);
void scap_queue_push(struct scap_queue *queue, struct scap_held_packet *packet);

/* NULL if empty. A queue that runs empty stops reordering. */
struct scap_held_packet *scap_queue_pop(struct scap_queue *queue);

/* What pop would return. */
const struct scap_held_packet *scap_queue_peek(const struct scap_queue *queue);

void scap_queue_reorder(struct scap_queue *queue);

/* Returns the first head that screening has yet to judge, or NULL. */
struct scap_held_packet *scap_queue_next_to_judge(const struct scap_queue *queue, int level);

/* Notes that this head stays. */
void scap_queue_keep_next(struct scap_queue *queue, int level);

/* These take packets out of turn, for the caller to drop or push again. */

/* The head that follows before, or the first if that is NULL. There must be one. */
struct scap_held_packet *scap_queue_take_head(struct scap_queue *queue, int level,
					      struct scap_held_packet *before);

/* The same for a flow's own tail. */
struct scap_held_packet *scap_queue_take_from_tail(struct scap_queue *queue,
						   struct scap_feed_flow *flow,
						   struct scap_held_packet *before);

struct scap_held_packet *scap_queue_take_tail(struct scap_queue *queue,
					      struct scap_feed_flow *flow);

#endif
