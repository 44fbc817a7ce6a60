/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Hosts one stream engine. The softirq cannot wait for the process, as the library's capture
 * thread does, so packets wait in the backlog instead, and are lost once that is full.
 */
#include "kmod/streams.h"

#define STUCK_MS 250

/* Under one hold of the lock: for an arriving packet, and where the caller can sleep after. */
#define SOFTIRQ_BUDGET 4
#define TASK_BUDGET 64

static struct scap_shard *shard_of(struct scap_streams *engine)
{
	return container_of(engine, struct scap_shard, engine);
}

static const struct scap_kernel_rules *rules_of(struct scap_streams *engine)
{
	return scap_instance_rules(shard_of(engine)->set->instance);
}

static bool emit(struct scap_streams *engine, const struct scap_event *event)
{
	struct scap_shard *shard = shard_of(engine);

	shard->terminations += event->type == SCAP_EVENT_TERMINATION;
	return scap_queue_push(shard, event);
}

/* An unreleased termination keeps its connection's record, and the spare ones are counted. */
static bool can_step(const struct scap_shard *shard)
{
	return shard->terminations + SCAP_EVENTS_PER_STEP <= shard->engine.config.max_events &&
	       scap_queues_have_room(shard->set);
}

static bool has_room(struct scap_streams *engine)
{
	struct scap_shard *shard = shard_of(engine);

	if (!shard->budget || !can_step(shard))
		return false;
	shard->budget--;
	return true;
}

/* One full queue stops every shard, so the fullest counts for all. */
static u32 pressure(const struct scap_streams *engine, u8 worker)
{
	return scap_queues_pressure(container_of(engine, struct scap_shard, engine)->set);
}

static bool wait_for_settings(struct scap_streams *engine, const struct scap_connection *connection)
{
	struct scap_shard *shard = shard_of(engine);
	struct scap_queue *queue = &shard->set->queues[connection->worker];

	if (!shard->waits)
		shard->waits_until = jiffies + msecs_to_jiffies(STUCK_MS);
	shard->waits = true;
	if (scap_instance_has(shard->set->instance, SCAP_KMOD_INJECTED))
		return false;
	if (time_after(jiffies, shard->waits_until))
		WRITE_ONCE(queue->stuck, true);
	return READ_ONCE(queue->stuck) || shard->backlog.used > shard->backlog.size / 3;
}

static bool accepts(struct scap_streams *engine, const struct scap_frame *frame)
{
	return scap_wire_matches(&rules_of(engine)->rules.filter, frame);
}

static u32 choose_worker(struct scap_shard *shard, u32 hash)
{
	struct scap_stream_set *set = shard->set;
	u32 named = scap_steering_named(hash, set->queue_count);
	u32 chosen = scap_steering_choose(set->loads, set->queue_count, named);
	struct scap_queue *queue = &set->queues[chosen];

	shard->steered += chosen != named;
	spin_lock(&queue->lock);
	queue->load->connections++;
	spin_unlock(&queue->lock);
	return chosen;
}

static void configure(struct scap_streams *engine, struct scap_connection *connection,
		      const struct scap_datagram *first)
{
	const struct scap_kernel_rules *rules = rules_of(engine);

	if (!connection->stream[!first->packet.side].exists)
		connection->worker = choose_worker(shard_of(engine), connection->flow.hash);
	connection->stream[first->packet.side].strict = engine->config.strict;
	scap_streams_use_priorities(engine, rules->priorities);
	scap_rules_configure(&rules->rules, connection, first);
}

static u8 fragment_policy(struct scap_streams *engine, const struct scap_packet *packet)
{
	return scap_rules_policy(&rules_of(engine)->rules, packet);
}

static void expect(const struct scap_streams *engine, u32 connection)
{
}

/* What is past its cutoff is discarded right here, so there is nowhere to offload it to. */
static void keep_here(struct scap_streams *engine, struct scap_connection *connection)
{
}

const struct scap_streams_host scap_shard_host = {
	.emit = emit,
	.has_room = has_room,
	.pressure = pressure,
	.expect = expect,
	.wait_for_settings = wait_for_settings,
	.accepts = accepts,
	.configure = configure,
	.fragment_policy = fragment_policy,
	.offload = keep_here,
	.recall = keep_here,
	.fetch = scap_wire_fetch,
	.gather = scap_wire_gather,
};

/* False if the packet must be offered again. */
static bool take(struct scap_shard *shard, const struct scap_datagram *datagram, u32 hash)
{
	shard->budget = SOFTIRQ_BUDGET;
	if (!shard->waits)
		scap_streams_advance(&shard->engine, datagram->frame.time_ns);
	if (!can_step(shard))
		return false;
	shard->budget = TASK_BUDGET;
	if (!scap_streams_take(&shard->engine, datagram, hash))
		return false;
	shard->waits = false;
	return true;
}

static enum scap_progress_made drain(struct scap_shard *shard, int most)
{
	const struct scap_waiting *first;

	while ((first = scap_backlog_first(&shard->backlog))) {
		if (!most--)
			return SCAP_MORE_TO_DO;
		if (!take(shard, &first->datagram, first->hash))
			return SCAP_BLOCKED;
		scap_backlog_pop(&shard->backlog);
	}
	return SCAP_CAUGHT_UP;
}

/* A packet that pauses the engine finds the backlog empty, and so always fits. */
static void put_off(struct scap_shard *shard, const struct scap_datagram *datagram, u32 hash)
{
	if (shard->backlog.used && !(datagram->packet.flags & SCAP_PACKET_FLOW &&
				     accepts(&shard->engine, &datagram->frame)))
		shard->engine.totals.packets_ignored += datagram->wire_packets;
	else if (!scap_backlog_push(&shard->backlog, datagram, hash))
		shard->lost += datagram->wire_packets;
}

void scap_shard_receive(struct scap_shard *shard, const struct scap_datagram *datagram, u32 hash)
{
	spin_lock(&shard->lock);
	if (drain(shard, SOFTIRQ_BUDGET) != SCAP_CAUGHT_UP || !take(shard, datagram, hash))
		put_off(shard, datagram, hash);
	spin_unlock(&shard->lock);
}

enum scap_progress_made scap_shard_drain(struct scap_shard *shard)
{
	enum scap_progress_made result;

	spin_lock_bh(&shard->lock);
	result = drain(shard, TASK_BUDGET);
	spin_unlock_bh(&shard->lock);
	return result;
}

/* The clock stays with the backlog until that is empty. */
static enum scap_progress_made catch_up(struct scap_shard *shard, bool to_the_end, u64 now_ns)
{
	enum scap_progress_made result;

	spin_lock_bh(&shard->lock);
	result = drain(shard, TASK_BUDGET);
	/* A file loses nothing, so its memory is released between one flush and the next. */
	shard->budget = shard->engine.config.lossless ? 1 : TASK_BUDGET;
	if (result == SCAP_CAUGHT_UP &&
	    !(to_the_end ? scap_streams_finish(&shard->engine) :
			   scap_streams_advance(&shard->engine, now_ns)))
		result = shard->budget ? SCAP_BLOCKED : SCAP_MORE_TO_DO;
	spin_unlock_bh(&shard->lock);
	return result;
}

enum scap_progress_made scap_shard_advance(struct scap_shard *shard, u64 now_ns)
{
	return catch_up(shard, false, now_ns);
}

enum scap_progress_made scap_shard_finish(struct scap_shard *shard)
{
	return catch_up(shard, true, 0);
}

void scap_shard_release(struct scap_shard *shard, const struct scap_receipt *receipt,
			const struct scap_request *requests)
{
	struct scap_event event = {
		.chunk = { .at = receipt->chunk_at, .size = receipt->has_chunk },
		.packets = { .at = receipt->packets_at, .size = receipt->has_packets },
		.connection = receipt->connection,
		.type = receipt->type,
		.side = receipt->side,
	};

	spin_lock_bh(&shard->lock);
	scap_streams_release(&shard->engine, &event, requests);
	shard->terminations -= receipt->type == SCAP_EVENT_TERMINATION;
	spin_unlock_bh(&shard->lock);
}
