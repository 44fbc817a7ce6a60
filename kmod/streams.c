/* SPDX-License-Identifier: GPL-2.0-only */
/* Brings each packet to its shard, keeps the shards' clocks going, and ends them. */
#include "kmod/streams.h"

#include <linux/sched/signal.h>
#include <linux/uaccess.h>

#define BUSY_TICK_MS 10
#define IDLE_TICK_MS 50

/* So that a flood cannot keep the clock from the other shards, or from being cancelled. */
#define ROUNDS_PER_TICK 256

static struct scap_shard *shard_for(const struct scap_stream_set *set, u32 hash)
{
	/* As the worker is named, so that a worker mostly has a shard to itself. */
	return &set->shards[scap_steering_named(hash, set->shard_count)];
}

/* Fragments show no ports, so those between two hosts meet in one shard until they are whole. */
static bool defragment(struct scap_stream_set *set, struct scap_datagram *datagram)
{
	struct scap_shard *shard =
		shard_for(set, scap_hash_hosts(&set->instance->secret, &datagram->packet.key));
	bool whole;

	spin_lock(&shard->lock);
	whole = scap_streams_defragment(&shard->engine, datagram, scap_wire_datagram_buffer());
	spin_unlock(&shard->lock);
	return whole;
}

static void receive(struct scap_instance *instance, struct scap_datagram *datagram)
{
	struct scap_stream_set *set = scap_stream_set_of(instance);
	u32 hash;

	if (datagram->packet.flags & SCAP_PACKET_FRAGMENT && !defragment(set, datagram))
		return;
	hash = scap_hash_flow(&instance->secret, &datagram->packet.key);
	scap_shard_receive(shard_for(set, hash), datagram, hash);
}

static void tick(struct work_struct *work)
{
	struct scap_stream_set *set = container_of(work, struct scap_stream_set, clock.work);
	unsigned int next_ms = IDLE_TICK_MS;

	for (struct scap_shard *shard = set->shards; shard < set->shards + set->shard_count;
	     shard++) {
		enum scap_progress_made result = SCAP_MORE_TO_DO;

		for (int i = 0; i < ROUNDS_PER_TICK && result == SCAP_MORE_TO_DO; i++) {
			result = scap_shard_advance(shard, ktime_get_real_ns());
			cond_resched();
		}
		if (result != SCAP_CAUGHT_UP || READ_ONCE(shard->engine.timer_count))
			next_ms = BUSY_TICK_MS;
	}
	queue_delayed_work(system_unbound_wq, &set->clock, msecs_to_jiffies(next_ms));
}

static void start(struct scap_instance *instance)
{
	if (!scap_instance_has(instance, SCAP_KMOD_INJECTED))
		queue_delayed_work(system_unbound_wq, &scap_stream_set_of(instance)->clock, 0);
}

/* The timeout is for a shard that gives up waiting for a creation callback. */
static int pause_after(struct scap_stream_set *set, enum scap_progress_made result, int releases)
{
	if (result == SCAP_BLOCKED)
		wait_event_interruptible_timeout(set->on_release,
						 atomic_read(&set->releases) != releases,
						 msecs_to_jiffies(BUSY_TICK_MS));
	cond_resched();
	return result != SCAP_CAUGHT_UP && signal_pending(current) ? -ERESTARTSYS : 0;
}

/* In this order, since emptying a backlog makes events. */
static bool is_idle(const struct scap_stream_set *set)
{
	for (u32 i = 0; i < set->shard_count; i++)
		if (scap_shard_drain(&set->shards[i]) != SCAP_CAUGHT_UP)
			return false;
	for (u32 i = 0; i < set->queue_count; i++)
		if (!scap_queue_is_empty(&set->queues[i]))
			return false;
	return true;
}

static int wait_until_idle(struct scap_stream_set *set)
{
	int error = 0;

	while (!error) {
		int releases = atomic_read(&set->releases);

		if (is_idle(set))
			break;
		error = pause_after(set, SCAP_BLOCKED, releases);
	}
	return error;
}

/* Injected frames lose nothing, so each step waits until the one before has been released. */
static int bring_shards_to(struct scap_stream_set *set, bool the_end, u64 now_ns)
{
	bool injected = scap_instance_has(set->instance, SCAP_KMOD_INJECTED);
	int error = injected ? wait_until_idle(set) : 0;

	for (u32 i = 0; !error && i < set->shard_count;) {
		int releases = atomic_read(&set->releases);
		enum scap_progress_made result =
			the_end ? scap_shard_finish(&set->shards[i]) :
				  scap_shard_advance(&set->shards[i], now_ns);

		error = pause_after(set, result, releases);
		if (!error && injected)
			error = wait_until_idle(set);
		i += result == SCAP_CAUGHT_UP;
	}
	return error;
}

int scap_streams_inject(struct scap_instance *instance, const struct scap_kmod_injection *injection)
{
	struct scap_stream_set *set = scap_stream_set_of(instance);
	struct scap_datagram datagram = {
		.frame = { set->injected, injection->time_ns, injection->captured_len,
			   injection->wire_len, 0 },
		.wire_packets = 1,
	};
	int error;

	if (injection->captured_len > SCAP_KMOD_MAX_INJECTED)
		return -EMSGSIZE;
	error = bring_shards_to(set, false, injection->time_ns);
	if (error)
		return error;
	if (copy_from_user(set->injected, u64_to_user_ptr(injection->address),
			   injection->captured_len))
		return -EFAULT;
	scap_decode(&instance->decoder, set->injected, injection->captured_len, injection->wire_len,
		    &datagram.packet);
	local_bh_disable();
	receive(instance, &datagram);
	local_bh_enable();
	return 0;
}

static int finish(struct scap_instance *instance)
{
	struct scap_stream_set *set = scap_stream_set_of(instance);

	cancel_delayed_work_sync(&set->clock);
	return bring_shards_to(set, true, 0);
}

static void add_status(const struct scap_shard *shard, struct scap_kmod_status *status)
{
	const struct scap_streams *engine = &shard->engine;
	const struct scap_streams_totals *totals = &engine->totals;

	status->packets_lost += shard->lost;
	status->packets_ignored += totals->packets_ignored + engine->defrag.abandoned;
	status->packets_captured += totals->packets_captured;
	status->packets_discarded += totals->packets_discarded;
	status->packets_dropped += totals->packets_dropped;
	status->packets_held += engine->defrag.held;
	status->bytes += totals->bytes;
	status->bytes_discarded += totals->bytes_discarded;
	status->bytes_dropped += totals->bytes_dropped;
	status->streams += totals->streams;
	status->connections_active += engine->connections.count;
	status->connections_evicted += totals->evicted;
	status->connections_steered += shard->steered;
}

static void read_status(struct scap_instance *instance, struct scap_kmod_status *status)
{
	struct scap_stream_set *set = scap_stream_set_of(instance);

	for (struct scap_shard *shard = set->shards; shard < set->shards + set->shard_count;
	     shard++) {
		spin_lock_bh(&shard->lock);
		add_status(shard, status);
		spin_unlock_bh(&shard->lock);
	}
}

static int set_up(struct scap_instance *instance)
{
	int error = scap_stream_set_create(instance);

	if (!error)
		INIT_DELAYED_WORK(&scap_stream_set_of(instance)->clock, tick);
	return error;
}

static void destroy(struct scap_instance *instance)
{
	struct scap_stream_set *set = scap_stream_set_of(instance);

	cancel_delayed_work_sync(&set->clock);
	for (u32 i = 0; i < set->queue_count; i++) {
		scap_bell_destroy(&set->queues[i].bell);
		mutex_destroy(&set->queues[i].releasing);
	}
}

static __poll_t poll(struct scap_instance *instance, u32 index, struct file *file,
		     poll_table *table)
{
	struct scap_queue *queue = &scap_stream_set_of(instance)->queues[index];

	scap_bell_await(&queue->bell, file, table);
	return scap_queue_is_empty(queue) ? 0 : EPOLLIN | EPOLLRDNORM;
}

static int release(struct scap_instance *instance, u32 index, const struct scap_kmod_release *done)
{
	struct scap_stream_set *set = scap_stream_set_of(instance);

	return scap_queue_release(set, &set->queues[index], done);
}

const struct scap_mode scap_streams_mode = {
	.set_up = set_up,
	.destroy = destroy,
	.receive = receive,
	.read_status = read_status,
	.poll = poll,
	.start = start,
	.finish = finish,
	.release = release,
};
