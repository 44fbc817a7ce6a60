/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Original packets, for an engine. One ring serves all CPUs, so that the two directions of a
 * flow stay in their order of arrival; the copy into it is made outside the lock.
 *
 * The feed decides what an engine is spared, through the cutoff table. The flows tracked here
 * are for when the feed itself falls behind: the ring then loses tails and low priorities first.
 */
#include "core/track.h"
#include "core/watermark.h"
#include "kmod/bell.h"
#include "kmod/instance.h"

#define WAKE_AT_BYTES (128 * 1024UL)
#define FLOW_TIMEOUT_NS (600 * SCAP_NS_PER_S)
#define EXPIRIES_PER_NEW_FLOW 2

struct ranked_flow {
	struct scap_flow core;
	u32 generation; /* of the rules that gave the priority */
	u8 priority;
};

struct packets {
	struct scap_kmod_ring *positions;
	struct scap_cut_table *cuts; /* may be NULL */
	u8 *records;
	struct scap_bell bell;

	spinlock_t lock; /* guards the rest */
	u64 produced;
	size_t write_at;
	struct scap_flow_table flows;
	u64 lost, rejected, evicted;
};

static struct packets *packets_of(const struct scap_instance *instance)
{
	return (struct packets *)instance->hidden.bytes;
}

static struct scap_flow *add_flow(struct packets *packets, const struct scap_datagram *datagram,
				  u32 hash)
{
	struct scap_flow_table *table = &packets->flows;
	u64 now_ns = datagram->frame.time_ns;

	for (int i = 0; i < EXPIRIES_PER_NEW_FLOW; i++) {
		struct scap_flow *old = scap_flow_table_expired(table, now_ns);

		if (!old)
			break;
		scap_flow_table_remove(table, old);
	}
	if (table->count == table->capacity) {
		scap_flow_table_remove(table, scap_flow_table_victim(table));
		packets->evicted++;
	}
	return scap_flow_table_insert(table, &datagram->packet.key, hash, now_ns);
}

static u8 priority_of(const struct scap_kernel_rules *rules, const struct scap_datagram *datagram)
{
	if (rules->rules.priorities.count)
		scap_wire_fetch(&datagram->frame);
	return scap_rules_flow_priority(&rules->rules, &datagram->frame, &datagram->packet);
}

static struct ranked_flow *track(struct packets *packets, const struct scap_datagram *datagram,
				 u32 hash, struct scap_segment *segment)
{
	const struct scap_packet *packet = &datagram->packet;
	struct scap_flow *flow = scap_flow_table_find(&packets->flows, &packet->key, hash);

	/* Checksums are not worth reading here: a forged packet can only win a flow a new head. */
	if (!flow)
		flow = add_flow(packets, datagram, hash);
	else if (scap_track_reopens(flow, packet, true))
		scap_track_restart(flow, datagram->frame.time_ns);
	scap_track(flow, packet, true, segment);
	scap_flow_table_touch(&packets->flows, flow, datagram->frame.time_ns);
	return container_of(flow, struct ranked_flow, core);
}

/* used is in thousandths of the ring. */
static bool admits(struct scap_instance *instance, const struct scap_datagram *datagram, u32 hash,
		   u32 used)
{
	const struct scap_kernel_rules *rules = scap_instance_rules(instance);
	u32 base = min_t(u32, instance->setup.base_threshold, SCAP_WATERMARK_FULL);
	struct scap_segment segment = { 0 };
	struct ranked_flow *flow = NULL;
	struct scap_band band;
	s64 reached;

	if (datagram->packet.flags & SCAP_PACKET_FLOW) {
		flow = track(packets_of(instance), datagram, hash, &segment);
		if (flow->generation != rules->generation)
			flow->priority = priority_of(rules, datagram);
		flow->generation = rules->generation;
	}
	if (used <= base || (segment.tcp_flags & SCAP_TCP_CONTROL && !segment.len))
		return true;
	band = scap_watermark_band(base, rules->priorities,
				   flow ? flow->priority : priority_of(rules, datagram));
	/* The ACK that makes an engine inspect the end of a head is the first one past it. */
	reached = segment.len ? segment.offset : segment.acked / 2;
	return used <= (reached < instance->setup.overload_cutoff ? band.high : band.low);
}

static struct scap_kmod_record *claim(struct packets *packets, size_t ring_size, u32 size,
				      u32 state)
{
	struct scap_kmod_record *record = (void *)(packets->records + packets->write_at);

	WRITE_ONCE(record->state, state);
	WRITE_ONCE(record->size, size);
	packets->produced += size;
	packets->write_at += size;
	if (packets->write_at == ring_size)
		packets->write_at = 0;
	return record;
}

/* Returns NULL if the packet is lost. *unread is how many bytes the process has yet to read. */
static struct scap_kmod_record *reserve(struct scap_instance *instance,
					const struct scap_datagram *datagram, u32 hash, u64 *unread)
{
	struct packets *packets = packets_of(instance);
	size_t ring_size = instance->setup.layout.data_size, left = ring_size - packets->write_at;
	struct scap_kmod_record *record;
	u32 size = ALIGN(sizeof(*record) + datagram->frame.captured_len, sizeof(*record));
	u32 skipped = size > left ? left : 0;

	/* A position that makes no sense is a full ring. A false one only costs its owner data. */
	*unread = min_t(u64, packets->produced - smp_load_acquire(&packets->positions->consumed),
			ring_size);
	if (!admits(instance, datagram, hash, *unread * 1000 / ring_size) ||
	    skipped + size > ring_size - *unread) {
		packets->lost++;
		return NULL;
	}
	if (skipped)
		claim(packets, ring_size, skipped, SCAP_KMOD_RECORD_SKIP);
	record = claim(packets, ring_size, size, SCAP_KMOD_RECORD_BUSY);
	smp_store_release(&packets->positions->produced, packets->produced);
	return record;
}

static void receive(struct scap_instance *instance, struct scap_datagram *datagram)
{
	struct packets *packets = packets_of(instance);
	const struct scap_frame *frame = &datagram->frame;
	struct scap_kmod_record *record;
	u64 unread;
	u32 hash;

	if (!scap_wire_matches(&scap_instance_rules(instance)->rules.filter, frame)) {
		spin_lock(&packets->lock);
		packets->rejected++;
		spin_unlock(&packets->lock);
		return;
	}
	if (packets->cuts && READ_ONCE(packets->cuts->entries) &&
	    scap_cut_table_drops(packets->cuts, &datagram->packet))
		return;
	hash = scap_hash_flow(&instance->secret, &datagram->packet.key);
	spin_lock(&packets->lock);
	record = reserve(instance, datagram, hash, &unread);
	spin_unlock(&packets->lock);
	if (!record)
		return;
	record->time_ns = frame->time_ns;
	record->captured_len = frame->captured_len;
	record->wire_len = frame->wire_len;
	record->flags = frame->flags & ~SCAP_FRAME_SCATTERED;
	scap_wire_gather(frame, 0, (u8 *)(record + 1), frame->captured_len);
	smp_store_release(&record->state, SCAP_KMOD_RECORD_READY);
	scap_bell_ring(&packets->bell, unread >= WAKE_AT_BYTES);
}

static __poll_t poll(struct scap_instance *instance, struct file *file, poll_table *table)
{
	struct packets *packets = packets_of(instance);

	scap_bell_await(&packets->bell, file, table);
	return READ_ONCE(packets->produced) != READ_ONCE(packets->positions->consumed) ?
		       EPOLLIN | EPOLLRDNORM :
		       0;
}

static void read_status(struct scap_instance *instance, struct scap_kmod_status *status)
{
	struct packets *packets = packets_of(instance);

	spin_lock_bh(&packets->lock);
	status->packets_lost = packets->lost;
	status->packets_ignored = packets->rejected;
	status->connections_active = packets->flows.count;
	status->connections_evicted = packets->evicted;
	spin_unlock_bh(&packets->lock);
}

static int set_up(struct scap_instance *instance)
{
	struct scap_kmod_layout *layout = &instance->setup.layout;
	bool cuts = scap_instance_has(instance, SCAP_KMOD_CUT_TABLE);
	u32 max_flows = instance->setup.max_connections;
	size_t shared = 0, hidden = 0, flows_at;
	struct packets *packets;
	int error;

	if (scap_instance_has(instance, SCAP_KMOD_INJECTED))
		return -EINVAL;
	layout->data_size = ALIGN_DOWN(instance->setup.memory, PAGE_SIZE);
	layout->data_at = scap_region_place(&shared, layout->data_size);
	layout->control_at = scap_region_place(&shared, sizeof(struct scap_kmod_ring));
	layout->table_at = scap_region_place(&shared, cuts ? sizeof(struct scap_cut_table) : 0);
	scap_region_place(&hidden, sizeof(*packets));
	flows_at = scap_region_place(&hidden,
				     scap_flow_table_size(max_flows, sizeof(struct ranked_flow)));
	error = scap_region_alloc(&instance->shared, shared);
	if (!error)
		error = scap_region_alloc(&instance->hidden, hidden);
	if (error)
		return error;
	packets = packets_of(instance);
	packets->records = instance->shared.bytes + layout->data_at;
	packets->positions = (void *)(instance->shared.bytes + layout->control_at);
	packets->cuts = cuts ? (void *)(instance->shared.bytes + layout->table_at) : NULL;
	spin_lock_init(&packets->lock);
	scap_bell_init(&packets->bell);
	scap_flow_table_init(&packets->flows, instance->hidden.bytes + flows_at, max_flows,
			     sizeof(struct ranked_flow), FLOW_TIMEOUT_NS);
	return 0;
}

static void destroy(struct scap_instance *instance)
{
	scap_bell_destroy(&packets_of(instance)->bell);
}

const struct scap_mode scap_packets_mode = {
	.set_up = set_up,
	.destroy = destroy,
	.receive = receive,
	.read_status = read_status,
	.poll = poll,
};
