/* SPDX-License-Identifier: GPL-2.0-only */
/* Where a lane's flows begin, are taken over by a new connection, and end. */
#include "core/checksum.h"
#include "lib/feed/shard/shard.h"

static void begin(struct scap_lane *lane, struct scap_feed_flow *flow, int level)
{
	flow->serial = ++lane->next_serial;
	flow->level = (uint8_t)level;
	flow->kernel_slot = SCAP_CUT_NO_SLOT;
	lane->counters.flows++;
	scap_anchor_begin(flow);
	scap_disposition_begin(lane, flow);
}

static void conclude(struct scap_lane *lane, struct scap_feed_flow *flow)
{
	scap_offload_remove(lane, flow);
	scap_lookback_release(lane, flow, &flow->lookback);
	scap_account_flow_end(lane, flow);
}

static void forget(struct scap_lane *lane, struct scap_flow *flow)
{
	conclude(lane, (struct scap_feed_flow *)flow);
	scap_flow_table_remove(&lane->flows, flow);
}

/*
 * The record and its level stay, so that the new connection queues behind the old one. A tail
 * stays a tail, or a reset and a SYN would carry any amount of data in among the heads.
 */
static void restart(struct scap_lane *lane, struct scap_feed_flow *flow, uint64_t now_ns)
{
	int level = flow->level;

	conclude(lane, flow);
	scap_track_restart(&flow->core, now_ns);
	*flow = (struct scap_feed_flow){
		.core = flow->core,
		.disposition = scap_disposition_inherit(flow),
		.committed = flow->committed,
		.committed_serial = flow->committed_serial,
		.tail = flow->tail,
		.tail_link = flow->tail_link,
		/* Screening cannot tell the two connections' packets apart. */
		.interest = flow->core.pins ? SCAP_HIT_RARE : SCAP_HIT_NONE,
		.gathered = flow->gathered,
		.next_gathered = flow->next_gathered,
		.queued_heads = flow->queued_heads,
		.queued_shared = flow->queued_shared,
		.two_way = flow->two_way,
		.reused = true,
		.has_gaps = flow->has_gaps && flow->core.pins,
		.anchors.next_scale = { flow->anchors.next_scale[0], flow->anchors.next_scale[1] },
		.parked = flow->parked,
		.engine_view = flow->engine_view,
		.bypass = flow->bypass,
		.watch = scap_blame_inherit(flow),
		.away = flow->away,
	};
	begin(lane, flow, level);
}

/* A flood of handshakes cannot evict itself while its packets wait. It must not evict the rest. */
static struct scap_flow *victim_of(struct scap_flow_table *flows)
{
	struct scap_flow *victim = scap_flow_table_victim(flows);
	bool flooded = flows->lists[SCAP_FLOW_OPENING].count > flows->count / 2;

	return victim && victim->state > SCAP_FLOW_OPENING && flooded ? NULL : victim;
}

static struct scap_feed_flow *create(struct scap_lane *lane, const struct scap_arrival *arrival)
{
	const struct scap_frame *frame = &arrival->view.frame;
	struct scap_feed_flow *flow;

	if (lane->flows.count == lane->flows.capacity) {
		struct scap_flow *victim = victim_of(&lane->flows);

		if (!victim) {
			lane->latest_untracked = arrival->view.number;
			return NULL;
		}
		forget(lane, victim);
		lane->counters.flows_evicted++;
	}
	flow = (struct scap_feed_flow *)scap_flow_table_insert(
		&lane->flows, &arrival->packet.key, arrival->hash,
		scap_flow_table_time(&lane->flows, frame));
	begin(lane, flow, scap_classifier_level(lane->config.classifier, frame, &arrival->packet));
	flow->may_follow_untracked = !(arrival->packet.tcp_flags & SCAP_TCP_SYN) &&
				     lane->epochs.count &&
				     lane->epochs.all[0].first_number <= lane->latest_untracked;
	return flow;
}

/*
 * Offsets follow sequence numbers and a SYN can only give a flow a new head, so just a packet
 * that closes needs its checksum. Tuple reuse then works where no checksum is right.
 */
static bool is_intact(const struct scap_arrival *arrival)
{
	return !(arrival->packet.tcp_flags & (SCAP_TCP_FIN | SCAP_TCP_RST)) ||
	       !scap_checksum_is_corrupt(&arrival->view.frame, &arrival->packet);
}

static void note_received(struct scap_feed_flow *flow, const struct scap_segment *segment)
{
	int sender = !segment->side;
	int64_t believable = SCAP_MIN(segment->acked, flow->core.half[sender].next);

	flow->received[sender] = SCAP_MAX(flow->received[sender], believable);
}

struct scap_feed_flow *scap_flows_track(struct scap_lane *lane, const struct scap_arrival *arrival,
					struct scap_segment *segment)
{
	const struct scap_packet *packet = &arrival->packet;
	uint64_t now_ns = scap_flow_table_time(&lane->flows, &arrival->view.frame);
	bool intact = is_intact(arrival);
	struct scap_feed_flow *flow = (struct scap_feed_flow *)scap_flow_table_find(
		&lane->flows, &packet->key, arrival->hash);

	if (!flow)
		flow = create(lane, arrival);
	else if (scap_track_reopens(&flow->core, packet, intact))
		restart(lane, flow, now_ns);
	else if (packet->tcp_flags & SCAP_TCP_SYN)
		scap_offload_remove(lane, flow); /* the SYN has suspended its entry */
	if (!flow)
		return NULL;
	if (flow->kernel_slot == SCAP_CUT_NO_SLOT)
		scap_track(&flow->core, packet, intact, segment);
	else
		scap_offload_track(lane, flow, packet, intact, segment);
	/* Only an unpaired packet lines up behind the untracked ones of its connection. */
	flow->two_way |= flow->core.half[!packet->side].packets > 0 &&
			 (!flow->may_follow_untracked || flow->engine_view.serial == flow->serial);
	if (!flow->head.size)
		scap_head_begin(lane, flow);
	if (segment->tcp_flags & SCAP_TCP_ACK)
		note_received(flow, segment);
	scap_blame_note_handshake(&flow->watch, packet);
	if (!segment->tcp)
		scap_pseudo_ports_note(&flow->pseudo_ports, &arrival->view.frame, packet);
	/* The ledger must cover all its packets, also if the clock has stepped back. */
	flow->core.first_ns = SCAP_MIN(flow->core.first_ns, now_ns);
	flow->latest_ns = SCAP_MAX(flow->latest_ns, now_ns);
	scap_flow_table_touch(&lane->flows, &flow->core, now_ns);
	return flow;
}

void scap_flows_expire(struct scap_lane *lane, uint64_t now_ns, uint32_t at_most)
{
	struct scap_flow *flow;

	while (at_most-- && (flow = scap_flow_table_expired(&lane->flows, now_ns)))
		forget(lane, flow);
}

void scap_flows_end_all(struct scap_lane *lane)
{
	for (uint32_t number = 1; number <= lane->flows.ever_used; number++) {
		struct scap_flow *flow = scap_flow_table_at(&lane->flows, number);

		if (flow->key.ip_version)
			forget(lane, flow);
	}
}
