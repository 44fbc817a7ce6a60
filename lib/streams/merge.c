/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/streams/merge.h"

#include "lib/base/system.h"

/* A shard that is further behind than this is stuck, and must not stop the others. */
#define MOST_DELAY_NS SCAP_NS_PER_S

/* A frame can have its time for this long before it is in the ring. */
#define IN_FLIGHT_NS SCAP_NS_PER_MS

static void nap(void)
{
	nanosleep(&(struct timespec){ .tv_nsec = 250000 }, NULL);
}

static void send_on(struct scap_merge *merge, const struct scap_datagram *datagram,
		    unsigned int depth)
{
	if (!scap_handover_send(merge->handover, merge->shard, datagram, depth))
		merge->lost += datagram->wire_packets;
}

static void take(struct scap_merge *merge, struct scap_datagram *datagram, unsigned int depth)
{
	struct scap_streams *engine = merge->engine;

	scap_streams_advance(engine, datagram->frame.time_ns);
	while (datagram->packet.flags & SCAP_PACKET_FRAGMENT) {
		if (!scap_streams_add_fragment(engine, datagram, depth++, engine->datagram_buffer))
			return;
		if (datagram->packet.flags & SCAP_PACKET_HOSTS &&
		    scap_handover_owner(merge->handover, &datagram->packet) != merge->shard) {
			send_on(merge, datagram, depth);
			return;
		}
	}
	scap_streams_take(engine, datagram,
			  scap_hash_flow(&engine->config.secret, &datagram->packet.key));
}

static void take_parcels(struct scap_merge *merge, uint64_t before_ns)
{
	struct scap_parcel *parcel;

	while ((parcel = scap_handover_receive(merge->handover, merge->shard, before_ns))) {
		struct scap_datagram datagram = parcel->datagram;

		take(merge, &datagram, parcel->depth);
		scap_handover_discard(merge->handover, parcel);
	}
}

/* A fragment inside a tunnel keeps its turn, since others of its datagram may come in parcels. */
static bool is_outer_fragment(const struct scap_packet *packet)
{
	return (packet->flags & (SCAP_PACKET_FRAGMENT | SCAP_PACKET_TUNNELLED)) ==
	       SCAP_PACKET_FRAGMENT;
}

/* This comes before any waiting, so that two shards never wait for each other. */
static bool reassemble_ahead(struct scap_merge *merge, int count)
{
	struct scap_streams *engine = merge->engine;
	bool has_fragments = false;

	for (int i = 0; i < count; i++) {
		struct scap_datagram datagram;

		has_fragments |= engine->batch[i].packet.flags & SCAP_PACKET_FRAGMENT;
		if (!is_outer_fragment(&engine->batch[i].packet))
			continue;
		datagram = engine->batch[i];
		if (scap_streams_add_fragment(engine, &datagram, 0, engine->datagram_buffer))
			send_on(merge, &datagram, 1);
	}
	return has_fragments;
}

/* Order is given up before packets are. */
static void wait_for_others(struct scap_merge *merge, uint64_t until_ns)
{
	const struct scap_source *source = merge->source;

	while (scap_handover_horizon(merge->handover, merge->shard) < until_ns &&
	       source->ops->has_slack(source, merge->shard) &&
	       scap_clock_ns(CLOCK_REALTIME) - until_ns < MOST_DELAY_NS)
		nap();
}

void scap_merge_receive(struct scap_merge *merge, const struct scap_frame *frames, int count)
{
	struct scap_streams *engine = merge->engine;
	uint64_t until_ns = frames[count - 1].time_ns;
	bool has_fragments;

	scap_streams_decode(engine, frames, count);
	has_fragments = reassemble_ahead(merge, count);
	scap_handover_reach(merge->handover, merge->shard, until_ns);
	wait_for_others(merge, until_ns);
	if (!has_fragments && !scap_handover_waiting(merge->handover, merge->shard)) {
		scap_streams_receive_decoded(engine, frames, count, count);
		return;
	}
	for (int i = 0; i < count; i++) {
		if (is_outer_fragment(&engine->batch[i].packet)) {
			take_parcels(merge, frames[i].time_ns + 1);
			scap_streams_advance(engine, frames[i].time_ns);
		} else {
			take_parcels(merge, frames[i].time_ns);
			take(merge, &engine->batch[i], 0);
		}
	}
}

uint64_t scap_merge_idle(struct scap_merge *merge)
{
	struct scap_source *source = merge->source;
	uint64_t now_ns = scap_clock_ns(CLOCK_REALTIME) - IN_FLIGHT_NS, until_ns;

	if (!source->ops->is_empty(source, merge->shard))
		return SCAP_MIN(merge->engine->now_ns ?: now_ns, now_ns);
	scap_handover_reach(merge->handover, merge->shard, now_ns);
	until_ns = SCAP_MIN(now_ns, scap_handover_horizon(merge->handover, merge->shard));
	until_ns = SCAP_MAX(until_ns, now_ns - MOST_DELAY_NS);
	take_parcels(merge, until_ns);
	return until_ns;
}

void scap_merge_finish(struct scap_merge *merge)
{
	scap_handover_reach(merge->handover, merge->shard, SCAP_HANDOVER_END);
	while (!scap_handover_is_over(merge->handover)) {
		take_parcels(merge, scap_handover_horizon(merge->handover, merge->shard));
		nap();
	}
}
