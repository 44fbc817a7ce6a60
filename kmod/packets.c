/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Original packets, for an engine. Each shard has a ring, which serves all CPUs so that the two
 * directions of a flow stay in their order of arrival. The copy into it is made outside its lock.
 */
#include <linux/nospec.h>

#include "kmod/bell.h"
#include "kmod/ranking.h"

#define WAKE_AT_BYTES (128 * 1024UL)

struct ring {
	struct scap_kmod_ring *positions; /* this and the records are shared */
	u8 *records;
	size_t size;
	struct scap_bell bell;

	spinlock_t lock; /* guards the rest */
	u64 produced;
	size_t write_at;
	u64 lost, rejected;
	struct scap_ranking ranking;
} ____cacheline_aligned;

struct packets {
	struct scap_cut_table *cuts; /* may be NULL; this and the routes are shared */
	struct scap_routes *routes;
	u32 ring_count;
	struct ring rings[];
};

static struct packets *packets_of(const struct scap_instance *instance)
{
	return (struct packets *)instance->hidden.bytes;
}

static struct scap_kmod_record *claim(struct ring *ring, u32 size, u32 state)
{
	struct scap_kmod_record *record = (void *)(ring->records + ring->write_at);

	WRITE_ONCE(record->state, state);
	WRITE_ONCE(record->size, size);
	WRITE_ONCE(ring->produced, ring->produced + size);
	ring->write_at += size;
	if (ring->write_at == ring->size)
		ring->write_at = 0;
	return record;
}

/* Returns NULL if the packet is lost. *unread is how many bytes the process has yet to read. */
static struct scap_kmod_record *reserve(struct scap_instance *instance, struct ring *ring,
					const struct scap_datagram *datagram, u64 *unread)
{
	size_t left = ring->size - ring->write_at;
	struct scap_kmod_record *record;
	u32 size = ALIGN(sizeof(*record) + datagram->frame.captured_len, sizeof(*record));
	u32 skipped = size > left ? left : 0;

	/* A position that makes no sense is a full ring. A false one only costs its owner data. */
	*unread = min_t(u64, ring->produced - smp_load_acquire(&ring->positions->consumed),
			ring->size);
	if (!scap_ranking_admits(&ring->ranking, instance, datagram, *unread * 1000 / ring->size) ||
	    skipped + size > ring->size - *unread) {
		WRITE_ONCE(ring->positions->lost, ++ring->lost);
		return NULL;
	}
	if (skipped)
		claim(ring, skipped, SCAP_KMOD_RECORD_SKIP);
	record = claim(ring, size, SCAP_KMOD_RECORD_BUSY);
	smp_store_release(&ring->positions->produced, ring->produced);
	return record;
}

/* The process can write anything into the table. */
static struct ring *ring_for(struct packets *packets, const struct scap_packet *packet)
{
	u32 index = packets->ring_count > 1 ? scap_route(packets->routes, packet) : 0;

	if (index >= packets->ring_count)
		index = 0;
	return &packets->rings[array_index_nospec(index, packets->ring_count)];
}

/* Any ring can count it, and a hash would cost more than the filter did. */
static void reject(struct packets *packets)
{
	struct ring *ring = &packets->rings[smp_processor_id() % packets->ring_count];

	spin_lock(&ring->lock);
	WRITE_ONCE(ring->positions->rejected, ++ring->rejected);
	spin_unlock(&ring->lock);
}

static void receive(struct scap_instance *instance, struct scap_datagram *datagram)
{
	struct packets *packets = packets_of(instance);
	const struct scap_frame *frame = &datagram->frame;
	struct scap_kmod_record *record;
	struct ring *ring;
	u64 unread;

	if (!scap_wire_matches(&scap_instance_rules(instance)->rules.filter, frame)) {
		reject(packets);
		return;
	}
	if (packets->cuts && READ_ONCE(packets->cuts->entries) &&
	    scap_cut_table_drops(packets->cuts, &datagram->packet))
		return;
	ring = ring_for(packets, &datagram->packet);
	spin_lock(&ring->lock);
	record = reserve(instance, ring, datagram, &unread);
	spin_unlock(&ring->lock);
	if (!record)
		return;
	record->time_ns = frame->time_ns;
	record->captured_len = frame->captured_len;
	record->wire_len = frame->wire_len;
	record->flags = frame->flags & ~SCAP_FRAME_SCATTERED;
	scap_wire_gather(frame, 0, (u8 *)(record + 1), frame->captured_len);
	smp_store_release(&record->state, SCAP_KMOD_RECORD_READY);
	scap_bell_ring(&ring->bell, unread >= WAKE_AT_BYTES);
}

static __poll_t poll(struct scap_instance *instance, u32 index, struct file *file,
		     poll_table *table)
{
	struct ring *ring = &packets_of(instance)->rings[index];

	scap_bell_await(&ring->bell, file, table);
	return READ_ONCE(ring->produced) != READ_ONCE(ring->positions->consumed) ?
		       EPOLLIN | EPOLLRDNORM :
		       0;
}

static void read_status(struct scap_instance *instance, struct scap_kmod_status *status)
{
	struct packets *packets = packets_of(instance);

	for (struct ring *ring = packets->rings; ring < packets->rings + packets->ring_count;
	     ring++) {
		spin_lock_bh(&ring->lock);
		status->packets_lost += ring->lost;
		status->packets_ignored += ring->rejected;
		status->connections_active += ring->ranking.flows.count;
		status->connections_evicted += ring->ranking.evicted;
		spin_unlock_bh(&ring->lock);
	}
}

static void init_ring(struct scap_instance *instance, u32 index, void *flows, u32 max_flows)
{
	const struct scap_kmod_layout *layout = &instance->setup.layout;
	struct ring *ring = &packets_of(instance)->rings[index];

	ring->size = layout->data_size / layout->shards;
	ring->records = instance->shared.bytes + layout->data_at + index * ring->size;
	ring->positions =
		(struct scap_kmod_ring *)(instance->shared.bytes + layout->control_at) + index;
	spin_lock_init(&ring->lock);
	scap_bell_init(&ring->bell);
	scap_ranking_init(&ring->ranking, flows, max_flows, instance->setup.overload_cutoff);
}

static int set_up(struct scap_instance *instance)
{
	struct scap_kmod_layout *layout = &instance->setup.layout;
	bool cuts = scap_instance_has(instance, SCAP_KMOD_CUT_TABLE);
	u32 rings = instance->setup.queues;
	u32 max_flows = DIV_ROUND_UP(instance->setup.max_connections, rings);
	size_t ring_size = ALIGN_DOWN(instance->setup.memory / rings, PAGE_SIZE);
	size_t flows_size = ALIGN(scap_ranking_size(max_flows), SMP_CACHE_BYTES);
	size_t shared = 0, hidden = 0, flows_at;
	struct packets *packets;
	int error;

	if (scap_instance_has(instance, SCAP_KMOD_INJECTED) || ring_size < SCAP_KMOD_LEAST_RING)
		return -EINVAL;
	layout->shards = rings;
	layout->data_size = rings * ring_size;
	layout->data_at = scap_region_place(&shared, layout->data_size);
	layout->control_at = scap_region_place(&shared, rings * sizeof(struct scap_kmod_ring));
	layout->routes_at = scap_region_place(&shared, sizeof(struct scap_routes));
	layout->table_at = scap_region_place(&shared, cuts ? sizeof(struct scap_cut_table) : 0);
	scap_region_place(&hidden, sizeof(*packets) + rings * sizeof(struct ring));
	flows_at = scap_region_place(&hidden, rings * flows_size);
	error = scap_region_alloc(&instance->shared, shared);
	if (!error)
		error = scap_region_alloc(&instance->hidden, hidden);
	if (error)
		return error;
	/* A tunnel's first fragment goes by its inner flow, as in the feed. */
	instance->decoder.enters_fragments = true;
	packets = packets_of(instance);
	packets->cuts = cuts ? (void *)(instance->shared.bytes + layout->table_at) : NULL;
	packets->routes = (void *)(instance->shared.bytes + layout->routes_at);
	packets->ring_count = rings;
	for (u32 i = 0; i < rings; i++)
		init_ring(instance, i, instance->hidden.bytes + flows_at + i * flows_size,
			  max_flows);
	return 0;
}

static void destroy(struct scap_instance *instance)
{
	struct packets *packets = packets_of(instance);

	for (u32 i = 0; i < packets->ring_count; i++)
		scap_bell_destroy(&packets->rings[i].bell);
}

const struct scap_mode scap_packets_mode = {
	.set_up = set_up,
	.destroy = destroy,
	.receive = receive,
	.read_status = read_status,
	.poll = poll,
};
