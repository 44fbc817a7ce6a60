/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The ways in which a queued tail leaves ahead of its turn. Heads cannot be shed one by one, so
 * whatever joins them here is either bounded or would have been a head anyway.
 */
#include "lib/feed/lane.h"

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

/* Returns true if it has booked and freed the packet. */
static bool drop_if_purged(struct scap_lane *lane, struct scap_held_packet *packet)
{
	enum scap_reason reason = scap_held_purge_reason(packet);

	if (reason)
		scap_account_held(lane, packet, reason);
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
	enum scap_reason reason;
	struct scap_fifo *kept;
};

static void retry(struct scap_lane *lane, struct pass *pass, struct scap_held_packet *packet)
{
	struct scap_trial trial = { .flow = pass->flow,
				    .sifting = &pass->sifting,
				    .frame = &packet->view.frame,
				    .segment = packet->segment,
				    .context = lane->rescuing.context_of_queued,
				    .tail = packet->tail };
	struct scap_decision decision;

	if (drop_if_purged(lane, packet))
		return;
	trial.layout = scap_held_layout(lane, packet);
	decision = scap_judge_queued(lane, &trial, pass->reason);
	if (decision.fate == SCAP_FATE_DROP) {
		scap_account_held(lane, packet, decision.reason);
		return;
	}
	if (decision.fate == SCAP_FATE_STRIP)
		scap_account_segment(lane, packet->flow, &packet->segment, decision.reason, false);
	packet = scap_rescue_add_context(lane, packet, &trial, &decision);
	scap_cut_reshape(lane, packet, &decision.segment, decision.fate);
	scap_progress_advance(&pass->flow->admitted, &decision.segment);
	scap_fifo_append(pass->kept, packet);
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
					.kernel_slot = SCAP_CUT_NO_SLOT,
					.disposition.cut = SCAP_UNCUT,
					.head.size = (int64_t)lane->config.options->head };
	struct pass pass = { .flow = &ended, .reason = reason, .kept = kept };

	/* A packet was marked as tail only if its side had really sent that much. */
	ended.core.half[0].bytes = ended.core.half[1].bytes = (uint64_t)1 << 48;
	make_pass(lane, &pass, packets);
	scap_rescue_forget(lane, &pass.sifting, 0);
	scap_rescue_forget(lane, &pass.sifting, 1);
	if (ended.disposition.gapped)
		scap_disposition_note_cut_under_paged(tuple, ended.serial);
}

static void shed_current(struct scap_lane *lane, struct scap_fifo *packets, struct scap_fifo *kept,
			 enum scap_reason reason)
{
	struct scap_feed_flow *flow = packets->first->flow;
	struct pass pass = { .flow = flow, .reason = reason, .kept = kept };
	struct scap_disposition before;

	scap_offload_remove(lane, flow);
	scap_disposition_note_cut_under_paged(flow, flow->serial);
	before = scap_disposition_rewind(flow);
	make_pass(lane, &pass, packets);
	scap_disposition_restore(flow, &before);
	scap_rescue_join(lane, &flow->sifting, &pass.sifting);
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
