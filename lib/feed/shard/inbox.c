/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/feed/shard/inbox.h"

#include "core/checksum.h"
#include "lib/feed/policy/decide.h"
#include "lib/feed/shard/admit.h"
#include "lib/feed/shard/flows.h"

/* This bounds how long a flush keeps the intake from its ring. */
#define MOST_BYTES ((size_t)8 << 20)

int scap_inbox_add(struct scap_shard *shard, const struct scap_feed_packet *packets, int count)
{
	struct scap_store *store = &shard->store;
	int added = 0;

	for (; added < count; added++) {
		struct scap_held_packet *packet = scap_store_copy(
			store, &packets[added], SCAP_DEFAULT_LEVEL, SCAP_PLACE_INBOX);

		if (!packet)
			break;
		scap_epochs_add(&store->epochs, packet->view.number, packet->view.frame.time_ns,
				SCAP_WAIT_QUEUED);
		scap_fifo_append(&shard->inbox, packet);
	}
	store->counters.seen += (uint64_t)added;
	store->counters.queued += (uint64_t)added;
	return added;
}

bool scap_inbox_is_behind(const struct scap_shard *shard)
{
	const struct scap_store *store = &shard->store;
	const struct scap_backlog backlog = { .bytes = scap_store_used(store),
					      .capacity = scap_store_capacity(store),
					      .age_ms =
						      scap_store_age_ms(store, shard->inbox.first),
					      .max_delay_ms =
						      (uint32_t)store->options->max_delay_ms };

	return shard->inbox.first &&
	       (scap_ladder_reorders(&backlog) ||
		store->bytes[SCAP_DEFAULT_LEVEL][SCAP_PLACE_INBOX] >= MOST_BYTES);
}

int scap_inbox_peek(struct scap_shard *shard, struct scap_arrival *arrivals, int max)
{
	int count = 0;

	for (struct scap_held_packet *packet = shard->inbox.first; packet && count < max;
	     packet = packet->next) {
		scap_arrival_decode(&shard->arrivals, &packet->view, &arrivals[count]);
		arrivals[count++].copy = packet;
	}
	scap_flows_prefetch(shard, arrivals, count);
	return count;
}

static void pop(struct scap_shard *shard, const struct scap_arrival *arrival)
{
	scap_fifo_pop(&shard->inbox);
	scap_flows_note_arrival(shard, arrival);
}

static void admit(struct scap_shard *shard, struct scap_arrival *arrival)
{
	shard->store.counters.queued--;
	scap_epochs_counts_of(&shard->store.epochs, arrival->view.number)[SCAP_WAIT_QUEUED]--;
	scap_admit(shard, arrival);
}

/* While any flow is deferred, each packet's client is looked up, so that it cannot go round that.
 */
static bool needs_cold(const struct scap_shard *shard, const struct scap_feed_flow *flow, int side)
{
	return flow->cold || flow->has_gaps || flow->shed_reason || flow->out_of_step ||
	       shard->watchdog.deferral.packets ||
	       scap_decide_may_reach_limit(&shard->policy, flow, side);
}

struct scap_held_packet *scap_inbox_take(struct scap_shard *shard, struct scap_arrival *arrival)
{
	struct scap_held_packet *packet = arrival->copy;
	const struct scap_frame *frame = &packet->view.frame;
	struct scap_store *store = &shard->store;
	struct scap_feed_flow *flow;

	pop(shard, arrival);
	flow = scap_flows_find(shard, arrival);
	if (flow && needs_cold(shard, flow, arrival->packet.side)) {
		admit(shard, arrival);
		return NULL;
	}
	if (flow) {
		flow->may_follow_untracked = false;
		scap_flows_track(shard, flow, arrival, &packet->segment);
		flow->core.pins++;
		packet->flow = flow;
		packet->serial = flow->serial;
	}
	scap_engine_note_taken(&shard->engine, packet);
	if (frame->flags & SCAP_FRAME_CHECKSUM_UNFINISHED && !store->options->host.verbatim)
		scap_checksum_finish(packet->data, frame->captured_len, &arrival->packet);
	store->counters.truncated += scap_arrival_is_truncated(arrival);
	packet->cost_ns = 0;
	return packet;
}

void scap_inbox_flush(struct scap_shard *shard)
{
	struct scap_arrival arrivals[SCAP_ADMIT_BATCH];
	int count;

	while ((count = scap_inbox_peek(shard, arrivals, SCAP_ADMIT_BATCH)))
		for (int i = 0; i < count; i++) {
			pop(shard, &arrivals[i]);
			admit(shard, &arrivals[i]);
		}
}
