/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/feed/queue/queue.h"

/* Two merged segments with their ACKs: long enough to be cheap, short enough to be fair. */
#define TAIL_TURN_BYTES (144 * 1024)

static void commit(const struct scap_held_packet *packet)
{
	struct scap_feed_flow *flow = packet->flow;

	if (!flow)
		return;
	if (flow->cold->committed_serial != packet->serial) {
		flow->cold->committed = (struct scap_progress){ 0 };
		flow->cold->committed_serial = packet->serial;
	}
	scap_progress_advance(&flow->cold->committed, &packet->segment);
}

void scap_queue_init(struct scap_queue *queue, const struct scap_decoder *decoder)
{
	queue->decoder = decoder;
	for (int level = 0; level < SCAP_LEVELS; level++) {
		TAILQ_INIT(&queue->level[level].tails);
		queue->level[level].heads_until_ns = UINT64_MAX;
		queue->level[level].shared.cold = &queue->level[level].shared_cold;
		queue->level[level].shared.level = (uint8_t)level;
	}
}

static bool must_follow(const struct scap_queue_level *level, const struct scap_feed_flow *flow,
			const struct scap_host_pairs *pairs)
{
	for (int i = 0; i < pairs->count && !scap_opens_tuple(flow, pairs); i++)
		if (level->shared_at[pairs->slot[i]] - level->shared_out - 1 <
		    level->shared_in - level->shared_out)
			return true;
	return false;
}

/* Returns true if the packet belongs in the shared tail, and has been counted in. */
static bool joins_shared(struct scap_queue *queue, const struct scap_held_packet *packet)
{
	struct scap_queue_level *level = &queue->level[packet->level];
	struct scap_feed_flow *flow = packet->flow;
	bool follows_own = flow && flow->cold->queued_shared;
	struct scap_host_pairs pairs = { 0 };

	if (scap_is_unpaired(flow) && (packet->tail || level->shared_cold.tail.first))
		pairs = scap_host_pairs_of(queue->decoder, &packet->view.frame);
	if (!follows_own && !(scap_is_unpaired(flow) && packet->tail) &&
	    !must_follow(level, flow, &pairs))
		return false;
	level->shared_in++;
	for (int i = 0; i < pairs.count; i++)
		level->shared_at[pairs.slot[i]] = level->shared_in;
	if (flow)
		flow->cold->queued_shared++;
	return true;
}

static void note_leaving(struct scap_queue_level *level, const struct scap_feed_flow *owner,
			 const struct scap_held_packet *packet)
{
	if (owner != &level->shared)
		return;
	level->shared_out++;
	if (packet->flow)
		packet->flow->cold->queued_shared--;
}

static void sort_in(struct scap_queue *queue, struct scap_held_packet *packet)
{
	struct scap_queue_level *level = &queue->level[packet->level];
	struct scap_feed_flow *flow = packet->flow;

	if (joins_shared(queue, packet)) {
		flow = &level->shared;
	} else if (!flow || (!packet->tail && !flow->cold->tail.first)) {
		commit(packet);
		scap_fifo_append(&level->heads, packet);
		if (flow)
			flow->cold->queued_heads++;
		return;
	}
	if (!flow->cold->tail.first)
		TAILQ_INSERT_TAIL(&level->tails, flow, cold->tail_link);
	scap_fifo_append(&flow->cold->tail, packet);
}

void scap_queue_push(struct scap_queue *queue, struct scap_held_packet *packet)
{
	queue->count++;
	if (queue->reordering)
		sort_in(queue, packet);
	else
		scap_fifo_append(&queue->arrivals, packet);
}

void scap_queue_reorder(struct scap_queue *queue)
{
	struct scap_held_packet *packet;

	queue->reordering = true;
	while ((packet = scap_fifo_pop(&queue->arrivals)))
		sort_in(queue, packet);
}

static void note_head_leaving(struct scap_queue_level *level, const struct scap_held_packet *packet)
{
	if (packet->judged) {
		level->judged_bytes -= packet->size;
		level->judged_flows -= packet->opens_flow;
	}
	if (packet == level->last_judged)
		level->last_judged = NULL;
	if (packet->flow)
		packet->flow->cold->queued_heads--;
}

static struct scap_held_packet *pop_head(struct scap_queue_level *level)
{
	struct scap_held_packet *packet = scap_fifo_pop(&level->heads);

	if (packet)
		note_head_leaving(level, packet);
	return packet;
}

static struct scap_held_packet *pop_tail(struct scap_queue_level *level)
{
	struct scap_feed_flow *flow = TAILQ_FIRST(&level->tails);
	struct scap_held_packet *packet;

	if (!flow)
		return NULL;
	packet = scap_fifo_pop(&flow->cold->tail);
	note_leaving(level, flow, packet);
	commit(packet);
	level->turn_bytes += packet->size;
	if (!flow->cold->tail.first || level->turn_bytes >= TAIL_TURN_BYTES) {
		level->turn_bytes = 0;
		TAILQ_REMOVE(&level->tails, flow, cold->tail_link);
		if (flow->cold->tail.first)
			TAILQ_INSERT_TAIL(&level->tails, flow, cold->tail_link);
	}
	return packet;
}

/*
 * The first flow's tail must not be served ahead of its own heads, which are older than it. For
 * the shared tail, any head that was queued no later may be one of its own.
 */
static bool heads_go_first(const struct scap_queue_level *level)
{
	const struct scap_feed_flow *flow = TAILQ_FIRST(&level->tails);
	const struct scap_held_packet *head = level->heads.first;

	if (!head || !flow || head->view.frame.time_ns <= level->heads_until_ns)
		return head;
	if (flow == &level->shared)
		return (int32_t)(head->since_ms - flow->cold->tail.first->since_ms) <= 0;
	return flow->cold->queued_heads;
}

struct scap_held_packet *scap_queue_pop(struct scap_queue *queue)
{
	struct scap_held_packet *packet = scap_fifo_pop(&queue->arrivals);

	if (packet)
		commit(packet);
	for (int level = SCAP_LEVELS - 1; !packet && queue->count && level >= 0; level--)
		packet = heads_go_first(&queue->level[level]) ? pop_head(&queue->level[level]) :
								pop_tail(&queue->level[level]);
	queue->count -= packet != NULL;
	if (packet && packet->ahead)
		scap_held_prefetch(packet->ahead);
	if (!queue->count)
		queue->reordering = false;
	return packet;
}

const struct scap_held_packet *scap_queue_peek(const struct scap_queue *queue)
{
	const struct scap_held_packet *packet = queue->arrivals.first;

	for (int level = SCAP_LEVELS - 1; !packet && queue->count && level >= 0; level--) {
		const struct scap_feed_flow *flow = TAILQ_FIRST(&queue->level[level].tails);

		if (heads_go_first(&queue->level[level]))
			packet = queue->level[level].heads.first;
		else if (flow)
			packet = flow->cold->tail.first;
	}
	return packet;
}

struct scap_held_packet *scap_queue_next_to_judge(const struct scap_queue *queue, int level)
{
	const struct scap_queue_level *queued = &queue->level[level];

	return queued->last_judged ? queued->last_judged->next : queued->heads.first;
}

void scap_queue_keep_next(struct scap_queue *queue, int level)
{
	struct scap_queue_level *queued = &queue->level[level];
	struct scap_held_packet *packet = scap_queue_next_to_judge(queue, level);

	packet->judged = true;
	queued->last_judged = packet;
	queued->judged_bytes += packet->size;
	queued->judged_flows += packet->opens_flow;
}

static struct scap_held_packet *take_after(struct scap_queue *queue, struct scap_fifo *fifo,
					   struct scap_held_packet *before)
{
	queue->count--;
	return scap_fifo_take_after(fifo, before);
}

struct scap_held_packet *scap_queue_take_head(struct scap_queue *queue, int level,
					      struct scap_held_packet *before)
{
	struct scap_held_packet *packet = take_after(queue, &queue->level[level].heads, before);

	note_head_leaving(&queue->level[level], packet);
	return packet;
}

struct scap_held_packet *scap_queue_take_from_tail(struct scap_queue *queue,
						   struct scap_feed_flow *flow,
						   struct scap_held_packet *before)
{
	struct scap_held_packet *packet = take_after(queue, &flow->cold->tail, before);

	if (!flow->cold->tail.first)
		TAILQ_REMOVE(&queue->level[flow->level].tails, flow, cold->tail_link);
	return packet;
}

struct scap_held_packet *scap_queue_take_tail(struct scap_queue *queue, struct scap_feed_flow *flow)
{
	struct scap_held_packet *first = flow->cold->tail.first;

	if (first)
		TAILQ_REMOVE(&queue->level[flow->level].tails, flow, cold->tail_link);
	for (const struct scap_held_packet *packet = first; packet; packet = packet->next) {
		note_leaving(&queue->level[flow->level], flow, packet);
		queue->count--;
	}
	flow->cold->tail.first = NULL;
	return first;
}
