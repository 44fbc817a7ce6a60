/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/feed/shard/flows.h"

#include "core/checksum.h"
#include "lib/feed/policy/head.h"
#include "lib/feed/shard/cold_records.h"
#include "lib/feed/shed/shed.h"
#include "lib/feed/tcp/anchor.h"
#include "lib/feed/tcp/handshake.h"
#include "lib/feed/tcp/tcp_options.h"

#define EXPIRIES_AT_ONCE 16384

/* A search of the table that is under way. */
struct lookup {
	uint32_t hash;
	uint32_t number; /* of the record that it has come to */
};

static void begin(struct scap_shard *shard, struct scap_feed_flow *flow)
{
	/* A packet's serial of 0 says that it has no flow. */
	flow->serial = ++shard->next_serial ?: ++shard->next_serial;
	shard->store.counters.flows++;
	scap_anchor_begin(flow);
}

static void forget(struct scap_shard *shard, struct scap_flow *flow)
{
	if (((struct scap_feed_flow *)flow)->cold)
		scap_cold_detach(shard, (struct scap_feed_flow *)flow);
	scap_flow_table_remove(&shard->store.flows, flow);
}

/*
 * The record and its level stay, so that the new connection queues behind the old one. A tail
 * stays a tail, or a reset and a SYN would carry any amount of data in among the heads.
 */
static void restart(struct scap_shard *shard, struct scap_feed_flow *flow, uint64_t now_ns)
{
	if (flow->cold) {
		scap_cold_conclude(shard, flow);
		*flow->cold = scap_cold_inherit(flow);
		scap_disposition_begin(flow);
	}
	scap_track_restart(&flow->core, now_ns);
	*flow = (struct scap_feed_flow){
		.core = flow->core,
		.cold = flow->cold,
		.level = flow->level,
		.two_way = flow->two_way,
		.may_follow_untracked = flow->may_follow_untracked && !flow->two_way,
		.reused = true,
		.has_gaps = flow->has_gaps && flow->core.pins,
		.bypass = flow->bypass,
		.handshake = scap_handshake_inherit(flow),
		.tcp = { { .next_scale = flow->tcp[0].next_scale },
			 { .next_scale = flow->tcp[1].next_scale } },
	};
	begin(shard, flow);
}

/* A flood cannot evict itself while its packets wait. It must not evict the rest then either. */
static struct scap_flow *victim_of(struct scap_flow_table *flows)
{
	struct scap_flow *victim = scap_flow_table_victim(flows);

	for (enum scap_flow_state state = SCAP_FLOW_OPENING; victim && state < victim->state;
	     state++)
		if (flows->lists[state].count > flows->count / 2)
			return scap_flow_table_victim_in(flows, state);
	return victim;
}

static struct scap_feed_flow *create(struct scap_shard *shard, const struct scap_arrival *arrival,
				     uint32_t hash)
{
	const struct scap_frame *frame = &arrival->view.frame;
	struct scap_feed_flow *flow;

	if (shard->store.flows.count == shard->store.flows.capacity) {
		struct scap_flow *victim = victim_of(&shard->store.flows);

		if (!victim) {
			shard->latest_untracked = arrival->view.number;
			return NULL;
		}
		forget(shard, victim);
		shard->store.counters.flows_evicted++;
	}
	flow = (struct scap_feed_flow *)scap_flow_table_insert(
		&shard->store.flows, &arrival->packet.key, hash,
		scap_flow_table_time(&shard->store.flows, frame));
	flow->level = (uint8_t)scap_classifier_level(shard->classifier, frame, &arrival->packet);
	begin(shard, flow);
	flow->may_follow_untracked = !(arrival->packet.tcp_flags & SCAP_TCP_SYN);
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

static uint32_t tag_of(const union scap_flow_key *key)
{
	const uint64_t odd = 0x9e3779b97f4a7c15ULL, *word = key->word;
	uint64_t hosts = (word[0] ^ word[1]) ^ scap_rotate(word[2] ^ word[3], 32);

	return (uint32_t)((hosts * odd ^ word[4] ^ word[5]) * odd >> 32);
}

static struct scap_recent_flow *recent_of(struct scap_shard *shard, uint32_t tag)
{
	return &shard->recent_flows[tag / (UINT32_MAX / SCAP_RECENT_FLOWS + 1)];
}

/* Follows each chain one link, and returns how many have not yet led to their flow or their end. */
static int prefetch_next(const struct scap_flow_table *table, struct lookup *lookups, int count,
			 uint64_t now_ns)
{
	int left = 0;

	for (int i = 0; i < count; i++) {
		const struct scap_flow *flow = scap_flow_table_at(table, lookups[i].number);

		if (flow->hash == lookups[i].hash) {
			scap_flow_table_prefetch_neighbours(table, flow, now_ns);
		} else if (flow->chain) {
			scap_flow_table_prefetch_number(table, flow->chain);
			lookups[left++] = (struct lookup){ lookups[i].hash, flow->chain };
		}
	}
	return left;
}

void scap_flows_prefetch(struct scap_shard *shard, struct scap_arrival *arrivals, int count)
{
	const struct scap_flow_table *table = &shard->store.flows;
	struct lookup lookups[SCAP_ADMIT_BATCH];
	int missed = 0, left = 0;

	for (int i = 0; i < count; i++) {
		uint32_t tag = tag_of(&arrivals[i].packet.key);
		struct scap_recent_flow *recent = recent_of(shard, tag);

		if (recent->tag == tag)
			continue;
		*recent = (struct scap_recent_flow){ .tag = tag };
		arrivals[i].hash = scap_hash_flow(&shard->store.secret, &arrivals[i].packet.key);
		scap_flow_table_prefetch(table, arrivals[i].hash);
		lookups[missed++].hash = arrivals[i].hash;
	}
	for (int i = 0; i < missed; i++) {
		uint32_t number = *scap_flow_table_bucket(table, lookups[i].hash);

		if (!number)
			continue;
		scap_flow_table_prefetch_number(table, number);
		lookups[left++] = (struct lookup){ lookups[i].hash, number };
	}
	while (left)
		left = prefetch_next(table, lookups, left, arrivals[0].view.frame.time_ns);
}

static struct scap_feed_flow *look_up(struct scap_shard *shard, const struct scap_arrival *arrival)
{
	const union scap_flow_key *key = &arrival->packet.key;
	uint32_t hash = arrival->hash ?: scap_hash_flow(&shard->store.secret, key);
	struct scap_flow *flow = scap_flow_table_find(&shard->store.flows, key, hash);

	return flow || arrival->follows ? (struct scap_feed_flow *)flow :
					  create(shard, arrival, hash);
}

struct scap_feed_flow *scap_flows_find(struct scap_shard *shard, const struct scap_arrival *arrival)
{
	uint32_t tag = tag_of(&arrival->packet.key);
	struct scap_recent_flow *recent = recent_of(shard, tag);
	struct scap_feed_flow *flow;

	if (!(arrival->packet.flags & SCAP_PACKET_FLOW) && !arrival->follows)
		return NULL;
	if (recent->tag == tag && recent->number) {
		flow = (struct scap_feed_flow *)scap_flow_table_at(&shard->store.flows,
								   recent->number);
		if (scap_key_equal(&flow->core.key, &arrival->packet.key))
			return flow;
	}
	flow = look_up(shard, arrival);
	*recent = (struct scap_recent_flow){ tag, flow ? flow->core.number : 0 };
	return flow;
}

static void track_cold(struct scap_shard *shard, struct scap_feed_flow *flow,
		       const struct scap_arrival *arrival, bool intact,
		       struct scap_segment *segment)
{
	const struct scap_packet *packet = &arrival->packet;
	struct scap_cold *cold = flow->cold;

	if (!scap_flow_packets(flow) && shard->store.backlogged &&
	    !scap_shed_admits_flow(&shard->shedder, flow->level))
		scap_policy_refuse(&shard->policy, flow, SCAP_REASON_MEMORY);
	/* A SYN has suspended the flow's entry. */
	if (packet->tcp_flags & SCAP_TCP_SYN)
		scap_offload_remove(&shard->offload, flow);
	if (cold->kernel_slot == SCAP_CUT_NO_SLOT)
		scap_track(&flow->core, packet, intact, segment);
	else
		scap_offload_track(&shard->offload, flow, packet, intact, segment);
	if (!cold->head.size)
		scap_head_begin(&shard->policy, flow);
	if (!segment->tcp)
		scap_pseudo_ports_note(&cold->pseudo_ports, &arrival->view.frame, packet);
	cold->latest_ns = SCAP_MAX(cold->latest_ns,
				   scap_flow_table_time(&shard->store.flows, &arrival->view.frame));
}

/* Keeps up what a cold record will be built from. With one, the policy does that. */
static void track_hot(struct scap_shard *shard, struct scap_feed_flow *flow,
		      const struct scap_arrival *arrival, bool intact, struct scap_segment *segment)
{
	scap_track(&flow->core, &arrival->packet, intact, segment);
	if (!segment->tcp)
		return;
	scap_anchor_note_hot(flow, &arrival->view.frame, &arrival->packet, segment);
	scap_tcp_options_note(flow, &arrival->view.frame, &arrival->packet, segment);
	scap_head_note_hot(&shard->policy, flow, segment);
}

void scap_flows_track(struct scap_shard *shard, struct scap_feed_flow *flow,
		      const struct scap_arrival *arrival, struct scap_segment *segment)
{
	const struct scap_packet *packet = &arrival->packet;
	uint64_t now_ns = scap_flow_table_time(&shard->store.flows, &arrival->view.frame);
	bool intact = is_intact(arrival);

	if (arrival->follows) {
		*segment = (struct scap_segment){ .side = packet->side, .fragment = true };
		if (flow->cold && !flow->cold->head.size)
			scap_head_begin(&shard->policy, flow);
		return;
	}
	if (scap_track_reopens(&flow->core, packet, intact))
		restart(shard, flow, now_ns);
	if (flow->cold)
		track_cold(shard, flow, arrival, intact, segment);
	else
		track_hot(shard, flow, arrival, intact, segment);
	/* Only an unpaired packet lines up behind the untracked ones of its connection. */
	flow->two_way |= flow->core.half[!packet->side].packets && !flow->may_follow_untracked;
	if (segment->tcp_flags & SCAP_TCP_ACK)
		note_received(flow, segment);
	if (segment->tcp)
		scap_handshake_note(&flow->handshake, packet);
	/* The ledger must cover all its packets, also if the clock has stepped back. */
	flow->core.first_ns = SCAP_MIN(flow->core.first_ns, now_ns);
	scap_flow_table_touch(&shard->store.flows, &flow->core, now_ns);
}

void scap_flows_expire(struct scap_shard *shard, uint64_t now_ns)
{
	struct scap_flow *flow;

	for (int i = 0;
	     i < EXPIRIES_AT_ONCE && (flow = scap_flow_table_expired(&shard->store.flows, now_ns));
	     i++)
		forget(shard, flow);
}

void scap_flows_note_arrival(struct scap_shard *shard, const struct scap_arrival *arrival)
{
	uint64_t time_ns = scap_flow_table_time(&shard->store.flows, &arrival->view.frame);

	if (!shard->store.live) {
		scap_lookback_expire(&shard->lookbacks, time_ns);
		scap_flows_expire(shard, time_ns);
	}
	shard->store.latest_number = arrival->view.number;
	shard->store.latest_ns = time_ns;
}

void scap_flows_end_all(struct scap_shard *shard)
{
	for (uint32_t number = 1; number <= shard->store.flows.ever_used; number++) {
		struct scap_flow *flow = scap_flow_table_at(&shard->store.flows, number);

		if (flow->key.ip_version)
			forget(shard, flow);
	}
}
