/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The ways in which a queued tail leaves ahead of its turn. Heads cannot be shed one by one, so
 * whatever joins them here is either bounded or would have been a head anyway.
 */
#include "lib/feed/shard/shard.h"

static void push_as_heads(struct scap_lane *lane, struct scap_held_packet *packet)
{
	for (struct scap_held_packet *next; packet; packet = next) {
		next = packet->next;
		packet->tail = false;
		/* Its wait as tail says nothing about how far behind the heads are. */
		packet->since_ms = lane->now_ms;
		scap_lane_move(lane, packet, SCAP_PLACE_HEADS);
		scap_queue_push(&lane->queue, packet);
	}
}

void scap_tails_promote(struct scap_lane *lane, struct scap_feed_flow *flow, size_t most_bytes)
{
	size_t bytes = 0;

	for (const struct scap_held_packet *packet = flow->tail.first; packet;
	     packet = packet->next)
		if ((bytes += packet->size) > most_bytes)
			return;
	push_as_heads(lane, scap_queue_take_tail(&lane->queue, flow));
}

/* Returns true if the packet has been dealt with. */
static bool drop_if_purged(struct scap_lane *lane, struct scap_held_packet *packet)
{
	enum scap_reason reason = scap_held_purge_reason(packet);

	if (reason)
		scap_park_or_shed(lane, packet, reason);
	return reason;
}

void scap_tails_drop_purged(struct scap_lane *lane, struct scap_feed_flow *flow)
{
	struct scap_held_packet *spared = NULL, *packet;

	/* They come first. The rest may be long, and each connection in it can be purged in turn.
	 */
	while ((packet = spared ? spared->next : flow->tail.first) && scap_held_is_purged(packet))
		if (scap_held_purge_reason(packet))
			drop_if_purged(lane, scap_queue_take_from_tail(&lane->queue, flow, spared));
		else
			spared = packet;
}

/* A second pass over one connection's queued packets, as if its cutoff had always been its head. */
struct pass {
	struct scap_feed_flow *flow;
	struct scap_sifting sifting;
	struct scap_lookback lookback;
	enum scap_reason reason;
};

static void retry(struct scap_lane *lane, struct pass *pass, struct scap_held_packet *packet)
{
	struct scap_trial trial = { .flow = pass->flow,
				    .sifting = &pass->sifting,
				    .frame = &packet->view.frame,
				    .segment = packet->segment,
				    .tail = packet->tail };
	enum scap_reason reason;

	if (drop_if_purged(lane, packet))
		return;
	trial.layout = scap_held_layout(lane, packet);
	packet->plain = SCAP_NOT_PLAIN;
	reason = scap_judge_queued(lane, &trial, pass->reason);
	if (!reason) {
		if (!scap_lookback_makes_way(lane, &trial, &pass->lookback, packet))
			return;
		scap_progress_advance(&pass->flow->admitted, &packet->segment);
		scap_fifo_append(pass->lookback.kept, packet);
	} else if (scap_lookback_wants(lane, &trial, &pass->lookback)) {
		scap_lookback_add(lane, &trial, &pass->lookback, packet, reason);
	} else {
		scap_account_held(lane, packet, reason);
	}
}

/* Takes the first connection's packets from the list. */
static void make_pass(struct scap_lane *lane, struct pass *pass, struct scap_fifo *packets)
{
	struct scap_feed_flow *tuple = packets->first->flow;
	uint32_t serial = packets->first->serial;

	pass->flow->admitted =
		tuple->committed_serial == serial ? tuple->committed : (struct scap_progress){ 0 };
	while (packets->first && packets->first->serial == serial)
		retry(lane, pass, scap_fifo_pop(packets));
	scap_lookback_release(lane, pass->flow, &pass->lookback);
}

/* The record has gone to the tuple's next connection, so a stand-in takes its place. */
static void shed_ended(struct scap_lane *lane, struct scap_fifo *packets, struct scap_fifo *kept,
		       enum scap_reason reason)
{
	struct scap_feed_flow *tuple = packets->first->flow;
	struct scap_feed_flow ended = { .core = { .key = tuple->core.key,
						  .client = tuple->core.client },
					.serial = packets->first->serial,
					.level = tuple->level,
					.two_way = tuple->two_way,
					.kernel_slot = SCAP_CUT_NO_SLOT,
					.disposition.cut = SCAP_UNCUT,
					.head.size = (int64_t)lane->config.options->head };
	struct pass pass = { .flow = &ended, .lookback.kept = kept, .reason = reason };

	/* A packet was marked as tail only if its side had really sent that much. */
	ended.core.half[0].bytes = ended.core.half[1].bytes = (uint64_t)1 << 48;
	make_pass(lane, &pass, packets);
}

static void shed_current(struct scap_lane *lane, struct scap_fifo *packets, struct scap_fifo *kept,
			 enum scap_reason reason)
{
	struct scap_feed_flow *flow = packets->first->flow;
	struct pass pass = { .flow = flow, .lookback.kept = kept, .reason = reason };
	struct scap_disposition before;

	scap_offload_remove(lane, flow);
	before = scap_disposition_rewind(flow);
	make_pass(lane, &pass, packets);
	scap_disposition_restore(flow, &before);
	scap_rescue_join(&flow->sifting, &pass.sifting);
}

static void shed_tuple(struct scap_lane *lane, struct scap_fifo *packets, struct scap_fifo *kept,
		       enum scap_reason reason)
{
	while (packets->first)
		if (scap_held_flow(packets->first))
			shed_current(lane, packets, kept, reason);
		else
			shed_ended(lane, packets, kept, reason);
}

/* A flow with packets in the shared tail has none in its own, which is free to collect them. */
static void shed_shared(struct scap_lane *lane, struct scap_fifo *packets, struct scap_fifo *kept,
			enum scap_reason reason)
{
	struct scap_flow_list flows = TAILQ_HEAD_INITIALIZER(flows);
	struct scap_held_packet *packet;
	struct scap_feed_flow *flow;

	while ((packet = scap_fifo_pop(packets))) {
		flow = packet->flow;
		if (flow && !flow->tail.first)
			TAILQ_INSERT_TAIL(&flows, flow, tail_link);
		scap_fifo_append(flow ? &flow->tail : kept, packet);
	}
	TAILQ_FOREACH (flow, &flows, tail_link)
		shed_tuple(lane, &flow->tail, kept, reason);
	scap_fifo_sort(kept);
}

void scap_tails_shed(struct scap_lane *lane, struct scap_feed_flow *flow, enum scap_reason reason)
{
	bool shared = flow == &lane->queue.level[flow->level].shared;
	struct scap_fifo packets = { 0 }, kept = { 0 };

	/* What the flow has in the batch must be judged with the rest. */
	if (shared || flow->gathered.first)
		scap_gather_seal(lane);
	packets.first = scap_queue_take_tail(&lane->queue, flow);
	if (shared)
		shed_shared(lane, &packets, &kept, reason);
	else
		shed_tuple(lane, &packets, &kept, reason);
	push_as_heads(lane, kept.first);
}
