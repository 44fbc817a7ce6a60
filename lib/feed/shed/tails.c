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
	bool is_outgoing; /* its packets wait for the disk, behind others that may be on it */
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

/* Takes all payload before this segment for let through, but not the ACKs of what is paged. */
static void skip_to(struct scap_progress *progress, const struct scap_segment *segment)
{
	int side = segment->side;

	progress->end[side] = progress->answered[!side] = segment->offset;
	progress->end[!side] = progress->answered[side] = segment->acked;
}

/* Takes the first connection's packets from the list. */
static void make_pass(struct scap_shedder *shedder, struct pass *pass, struct scap_fifo *packets)
{
	struct scap_feed_flow *tuple = packets->first->flow;
	uint32_t serial = packets->first->serial;

	if (pass->is_outgoing)
		skip_to(&pass->flow->cold->admitted, &packets->first->segment);
	else if (tuple->cold->committed_serial == serial)
		pass->flow->cold->admitted = tuple->cold->committed;
	else
		pass->flow->cold->admitted = (struct scap_progress){ 0 };
	while (packets->first && packets->first->serial == serial)
		retry(shedder, pass, scap_fifo_pop(packets));
	scap_lookback_release(shedder->lookbacks, pass->flow, &pass->lookback);
}

/* The record has gone to the tuple's next connection, so a stand-in takes its place. */
static void shed_ended(struct scap_shedder *shedder, struct scap_fifo *packets, struct pass pass)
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

	pass.flow = &ended;
	/* A packet was marked as tail only if its side had really sent that much. */
	ended.core.half[0].bytes = ended.core.half[1].bytes = (uint64_t)1 << 48;
	make_pass(shedder, &pass, packets);
}

static void shed_current(struct scap_shedder *shedder, struct scap_fifo *packets, struct pass pass)
{
	struct scap_feed_flow *flow = pass.flow = packets->first->flow;
	struct scap_progress admitted = flow->cold->admitted;
	struct scap_disposition before;

	scap_offload_remove(shedder->offload, flow);
	before = scap_disposition_rewind(flow);
	make_pass(shedder, &pass, packets);
	scap_disposition_restore(flow, &before);
	if (pass.is_outgoing) {
		flow->cold->arrived = flow->cold->admitted;
		flow->cold->admitted = admitted;
	}
	/* What arrives next follows on only from the flow's last packets. */
	if (pass.is_outgoing || !scap_flow_is_paged(flow))
		scap_scan_join(&flow->cold->tail_scan, &pass.tail_scan);
}

/* Each of the tuple's connections gets its own copy of the pass. */
static void shed_tuple(struct scap_shedder *shedder, struct scap_fifo *packets,
		       const struct pass *pass)
{
	while (packets->first)
		if (scap_held_flow(packets->first))
			shed_current(shedder, packets, *pass);
		else
			shed_ended(shedder, packets, *pass);
}

/* A flow with packets in the shared tail has none in its own, which is free to collect them. */
static void shed_shared(struct scap_shedder *shedder, struct scap_fifo *packets,
			const struct pass *pass)
{
	struct scap_fifo *kept = pass->lookback.kept;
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
		shed_tuple(shedder, &flow->cold->tail, pass);
	scap_fifo_sort(kept);
}

void scap_tails_shed(struct scap_shedder *shedder, struct scap_feed_flow *flow,
		     enum scap_reason reason)
{
	bool shared = flow == &shedder->queue->level[flow->level].shared;
	struct scap_fifo packets = { 0 }, kept = { 0 };
	const struct pass pass = { .lookback.kept = &kept, .reason = reason };

	/* What the flow has in the batch must be judged with the rest. */
	if (shared || flow->cold->gathered.first)
		scap_gather_seal(shedder->gathering);
	packets.first = scap_queue_take_tail(shedder->queue, flow);
	if (shared)
		shed_shared(shedder, &packets, &pass);
	else
		shed_tuple(shedder, &packets, &pass);
	push_as_heads(shedder, kept.first);
}

/* Moves the packets of a part of the flows into each flow's own list for batches, which is empty.
 */
static struct scap_feed_flow *take_outgoing(struct scap_paging *paging, int index,
					    unsigned int part)
{
	struct scap_spill *spill = &paging->spills[index];
	struct scap_held_packet *kept = NULL, *packet;
	struct scap_feed_flow *flows = NULL;

	while ((packet = kept ? kept->next : spill->outgoing.first)) {
		struct scap_feed_flow *flow = packet->flow;

		if (!flow || scap_spill_part_of(flow) != part ||
		    !(flow->cold->gathered.first || (packet->tail && packet->segment.len))) {
			kept = packet;
			continue;
		}
		if (!flow->cold->gathered.first) {
			flow->cold->next_gathered = flows;
			flows = flow;
		}
		scap_fifo_append(&flow->cold->gathered,
				 scap_fifo_take_after(&spill->outgoing, kept));
		scap_spill_count_outgoing(spill, packet, -1);
		scap_paging_forget(paging, index, packet);
	}
	return flows;
}

bool scap_tails_shed_outgoing(struct scap_shedder *shedder, int level)
{
	int index = scap_spill_of(level, true);
	struct scap_spill *spill = &shedder->paging->spills[index];
	struct scap_fifo kept = { 0 };
	const struct pass pass = { .is_outgoing = true,
				   .lookback.kept = &kept,
				   .reason = SCAP_REASON_MEMORY };
	unsigned int part;

	if (!spill->parts_to_shed)
		return false;
	/* In turn, or the first part would be taken again and again for a few new packets. */
	do
		part = spill->next_part++ % SCAP_SPILL_PARTS;
	while (!(spill->parts_to_shed >> part & 1));
	spill->parts_to_shed &= ~(1 << part);
	scap_gather_seal(shedder->gathering);
	for (struct scap_feed_flow *flow = take_outgoing(shedder->paging, index, part); flow;
	     flow = flow->cold->next_gathered)
		shed_tuple(shedder, &flow->cold->gathered, &pass);
	for (struct scap_held_packet *packet = kept.first; packet; packet = packet->next) {
		packet->tail = false;
		scap_store_move(shedder->store, packet, SCAP_PLACE_SPILL);
		scap_spill_count_outgoing(spill, packet, 1);
		scap_paging_remember(shedder->paging, index, packet);
	}
	scap_fifo_sort(&kept);
	spill->outgoing = scap_fifo_merge(spill->outgoing, kept);
	return true;
}
