/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/feed/shed/tails.h"

#include "lib/feed/policy/decide.h"
#include "lib/feed/store/account.h"

static void push_as_heads(struct scap_shedder *shedder, struct scap_held_packet *packet)
{
	for (struct scap_held_packet *next; packet; packet = next) {
		next = packet->next;
		packet->tail = false;
		/* Its wait as tail says nothing about how far behind the heads are. */
		packet->since_ms = shedder->store->now_ms;
		scap_store_move(shedder->store, packet, SCAP_PLACE_HEADS);
		scap_queue_push(shedder->queue, packet);
	}
}

void scap_tails_promote(struct scap_shedder *shedder, struct scap_feed_flow *flow,
			size_t most_bytes)
{
	size_t bytes = 0;

	for (const struct scap_held_packet *packet = flow->cold->tail.first; packet;
	     packet = packet->next)
		if ((bytes += packet->size) > most_bytes)
			return;
	push_as_heads(shedder, scap_queue_take_tail(shedder->queue, flow));
}

/* A second pass over one connection's queued packets, as if its cutoff had always been its head. */
struct pass {
	struct scap_feed_flow *flow;
	struct scap_tail_scan tail_scan;
	struct scap_lookback lookback;
	enum scap_reason reason;
};

static void retry(struct scap_shedder *shedder, struct pass *pass, struct scap_held_packet *packet)
{
	struct scap_admission admission = { .flow = pass->flow,
					    .tail_scan = &pass->tail_scan,
					    .frame = &packet->view.frame,
					    .segment = packet->segment,
					    .tail = packet->tail };
	enum scap_reason reason;

	if (scap_held_purge_reason(packet)) {
		scap_park_or_shed(shedder->parking, packet, scap_held_purge_reason(packet));
		return;
	}
	admission.layout = scap_held_layout(shedder->store, packet);
	packet->mergeable = SCAP_NOT_MERGEABLE;
	reason = scap_decide_queued(shedder->policy, &admission, pass->reason);
	if (!reason) {
		if (!scap_lookback_makes_way(shedder->lookbacks, &admission, &pass->lookback,
					     packet))
			return;
		scap_progress_advance(&pass->flow->cold->admitted, &packet->segment);
		scap_fifo_append(pass->lookback.kept, packet);
	} else if (scap_lookback_wants(shedder->lookbacks, &admission, &pass->lookback)) {
		scap_lookback_add(shedder->lookbacks, &admission, &pass->lookback, packet, reason);
	} else {
		scap_account_held(shedder->store, packet, reason);
	}
}

/* Takes the first connection's packets from the list. */
static void make_pass(struct scap_shedder *shedder, struct pass *pass, struct scap_fifo *packets)
{
	struct scap_feed_flow *tuple = packets->first->flow;
	uint32_t serial = packets->first->serial;

	pass->flow->cold->admitted = tuple->cold->committed_serial == serial ?
					     tuple->cold->committed :
					     (struct scap_progress){ 0 };
	while (packets->first && packets->first->serial == serial)
		retry(shedder, pass, scap_fifo_pop(packets));
	scap_lookback_release(shedder->lookbacks, pass->flow, &pass->lookback);
}

/* The record has gone to the tuple's next connection, so a stand-in takes its place. */
static void shed_ended(struct scap_shedder *shedder, struct scap_fifo *packets,
		       struct scap_fifo *kept, enum scap_reason reason)
{
	struct scap_feed_flow *tuple = packets->first->flow;
	struct scap_cold cold = { .kernel_slot = SCAP_CUT_NO_SLOT,
				  .disposition.cut = SCAP_UNCUT,
				  .head.size = (int64_t)shedder->store->options->head };
	struct scap_feed_flow ended = { .core = { .key = tuple->core.key,
						  .client = tuple->core.client },
					.cold = &cold,
					.serial = packets->first->serial,
					.level = tuple->level,
					.two_way = tuple->two_way };
	struct pass pass = { .flow = &ended, .lookback.kept = kept, .reason = reason };

	/* A packet was marked as tail only if its side had really sent that much. */
	ended.core.half[0].bytes = ended.core.half[1].bytes = (uint64_t)1 << 48;
	make_pass(shedder, &pass, packets);
}

static void shed_current(struct scap_shedder *shedder, struct scap_fifo *packets,
			 struct scap_fifo *kept, enum scap_reason reason)
{
	struct scap_feed_flow *flow = packets->first->flow;
	struct pass pass = { .flow = flow, .lookback.kept = kept, .reason = reason };
	struct scap_disposition before;

	scap_offload_remove(shedder->offload, flow);
	before = scap_disposition_rewind(flow);
	make_pass(shedder, &pass, packets);
	scap_disposition_restore(flow, &before);
	scap_scan_join(&flow->cold->tail_scan, &pass.tail_scan);
}

static void shed_tuple(struct scap_shedder *shedder, struct scap_fifo *packets,
		       struct scap_fifo *kept, enum scap_reason reason)
{
	while (packets->first)
		if (scap_held_flow(packets->first))
			shed_current(shedder, packets, kept, reason);
		else
			shed_ended(shedder, packets, kept, reason);
}

/* A flow with packets in the shared tail has none in its own, which is free to collect them. */
static void shed_shared(struct scap_shedder *shedder, struct scap_fifo *packets,
			struct scap_fifo *kept, enum scap_reason reason)
{
	struct scap_flow_list flows = TAILQ_HEAD_INITIALIZER(flows);
	struct scap_held_packet *packet;
	struct scap_feed_flow *flow;

	while ((packet = scap_fifo_pop(packets))) {
		flow = packet->flow;
		if (flow && !flow->cold->tail.first)
			TAILQ_INSERT_TAIL(&flows, flow, cold->tail_link);
		scap_fifo_append(flow ? &flow->cold->tail : kept, packet);
	}
	TAILQ_FOREACH (flow, &flows, cold->tail_link)
		shed_tuple(shedder, &flow->cold->tail, kept, reason);
	scap_fifo_sort(kept);
}

void scap_tails_shed(struct scap_shedder *shedder, struct scap_feed_flow *flow,
		     enum scap_reason reason)
{
	bool shared = flow == &shedder->queue->level[flow->level].shared;
	struct scap_fifo packets = { 0 }, kept = { 0 };

	/* What the flow has in the batch must be judged with the rest. */
	if (shared || flow->cold->gathered.first)
		scap_gather_seal(shedder->gathering);
	packets.first = scap_queue_take_tail(shedder->queue, flow);
	if (shared)
		shed_shared(shedder, &packets, &kept, reason);
	else
		shed_tuple(shedder, &packets, &kept, reason);
	push_as_heads(shedder, kept.first);
}
