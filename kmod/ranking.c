/* SPDX-License-Identifier: GPL-2.0-only */
#include "kmod/ranking.h"

#include <linux/log2.h>

#include "core/track.h"
#include "core/watermark.h"

#define LONGEST_STRIDE 65536
#define FLOW_TIMEOUT_NS (600 * SCAP_NS_PER_S)
#define EXPIRIES_PER_NEW_FLOW 2

struct ranked_flow {
	struct scap_flow core;
	u32 generation; /* of the rules that gave the priority */
	u8 priority;
};

size_t scap_ranking_size(u32 max_flows)
{
	return scap_flow_table_size(max_flows, sizeof(struct ranked_flow));
}

void scap_ranking_init(struct scap_ranking *ranking, void *memory, u32 max_flows, s64 head)
{
	ranking->stride = rounddown_pow_of_two(clamp_t(s64, head, 1, LONGEST_STRIDE));
	scap_flow_table_init(&ranking->flows, memory, max_flows, sizeof(struct ranked_flow),
			     FLOW_TIMEOUT_NS);
}

static struct scap_flow *add_flow(struct scap_ranking *ranking,
				  const struct scap_datagram *datagram, u32 hash)
{
	struct scap_flow_table *table = &ranking->flows;
	u64 now_ns = datagram->frame.time_ns;

	for (int i = 0; i < EXPIRIES_PER_NEW_FLOW; i++) {
		struct scap_flow *old = scap_flow_table_expired(table, now_ns);

		if (!old)
			break;
		scap_flow_table_remove(table, old);
	}
	if (table->count == table->capacity) {
		scap_flow_table_remove(table, scap_flow_table_victim(table));
		ranking->evicted++;
	}
	return scap_flow_table_insert(table, &datagram->packet.key, hash, now_ns);
}

static u8 priority_of(const struct scap_kernel_rules *rules, const struct scap_datagram *datagram)
{
	if (rules->rules.priorities.count)
		scap_wire_fetch(&datagram->frame);
	return scap_rules_flow_priority(&rules->rules, &datagram->frame, &datagram->packet);
}

static struct ranked_flow *track(struct scap_ranking *ranking, const struct scap_datagram *datagram,
				 u32 hash, struct scap_segment *segment)
{
	const struct scap_packet *packet = &datagram->packet;
	struct scap_flow *flow = scap_flow_table_find(&ranking->flows, &packet->key, hash);

	/* Checksums are not worth reading here: a forged packet can only win a flow a new head. */
	if (!flow)
		flow = add_flow(ranking, datagram, hash);
	else if (scap_track_reopens(flow, packet, true))
		scap_track_restart(flow, datagram->frame.time_ns);
	scap_track(flow, packet, true, segment);
	scap_flow_table_touch(&ranking->flows, flow, datagram->frame.time_ns);
	return container_of(flow, struct ranked_flow, core);
}

/*
 * A TCP segment's place follows from its sequence number and the SYN's, so a calm ring need not
 * track what lies between. One segment in each head's length keeps the record of every connection
 * that has a tail. Other protocols count their bytes.
 */
static bool matters_when_calm(const struct scap_ranking *ranking, const struct scap_packet *packet)
{
	return packet->key.protocol != SCAP_PROTO_TCP || packet->tcp_flags & SCAP_TCP_CONTROL ||
	       (packet->seq & (ranking->stride - 1)) + scap_packet_payload_len(packet) >=
		       ranking->stride;
}

bool scap_ranking_admits(struct scap_ranking *ranking, const struct scap_instance *instance,
			 const struct scap_datagram *datagram, u32 used)
{
	const struct scap_kernel_rules *rules = scap_instance_rules(instance);
	u32 base = min_t(u32, instance->setup.base_threshold, SCAP_WATERMARK_FULL);
	struct scap_segment segment = { 0 };
	struct ranked_flow *flow = NULL;
	struct scap_band band;
	s64 reached;

	if (datagram->packet.flags & SCAP_PACKET_FLOW &&
	    (used > base || matters_when_calm(ranking, &datagram->packet))) {
		flow = track(ranking, datagram,
			     scap_hash_flow(&instance->secret, &datagram->packet.key), &segment);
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
