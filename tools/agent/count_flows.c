/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The task of scapctl fleet loss: a line for each direction of each flow.
 *
 * Directions are counted apart, since packets of one pass both sensors in the same order. So where
 * a tuple is used again, both sensors draw the line between the same two packets.
 */
#include <netinet/tcp.h>
#include <xxhash.h>

#include "lib/base/key_map.h"
#include "tools/agent/watch.h"
#include "tools/broker/flow_count.h"

/* A mirror port's second copy of a packet comes sooner than any retransmission. */
#define REPEAT_NS (5 * SCAP_NS_PER_MS)
#define RECENT_PACKETS 65536

/* Without a handshake that allows more, a longer segment is taken for several. */
#define USUAL_MOST_PAYLOAD 1460

struct direction {
	struct flow_count count;
	uint32_t first_seq;
	uint16_t offered_mss; /* in its SYN, for the other direction */
};

struct counting {
	struct scap_key_map directions;
	struct recent_packet {
		uint64_t hash, time_ns;
	} recent[RECENT_PACKETS];
	uint64_t idle_ms;
	uint64_t begun; /* counts, of which a direction has one after another */
};

static void put_count(const struct flow_count *count)
{
	record_put_new(flow_count_to_record(count));
}

static void put_gap(struct traffic *traffic, uint64_t start_ns, uint64_t end_ns, const char *cause)
{
	(void)traffic;
	record_put_new(json_pack("{ss,sI,sI}", "missing", cause, "start_ns", (json_int_t)start_ns,
				 "end_ns", (json_int_t)end_ns));
}

static uint16_t mss_of(const struct scap_frame *frame, const struct scap_packet *packet)
{
	uint32_t at = packet->transport_at + SCAP_TCP_HEADER_LEN;
	uint32_t end = SCAP_MIN(packet->payload_at, frame->captured_len);

	while (at + TCPOLEN_MAXSEG <= end && frame->data[at] != TCPOPT_EOL) {
		if (frame->data[at] == TCPOPT_MAXSEG)
			return scap_get16(frame->data + at + 2);
		at += frame->data[at] == TCPOPT_NOP ? 1 : SCAP_MAX(frame->data[at + 1], 2);
	}
	return 0;
}

static struct direction *opposite_of(const struct counting *counting,
				     const struct scap_packet *packet)
{
	struct scap_packet answer = *packet;
	union scap_flow_key key;

	answer.side = !packet->side;
	key = traffic_direction(&answer);
	return scap_key_map_find(&counting->directions, &key);
}

static void follow_tcp(const struct counting *counting, struct direction *direction,
		       const struct scap_frame *frame, const struct scap_packet *packet)
{
	uint32_t len = scap_packet_payload_len(packet);
	bool is_longest = len > direction->count.largest,
	     is_reset = packet->tcp_flags & SCAP_TCP_RST;
	struct direction *opposite = is_longest || is_reset ? opposite_of(counting, packet) : NULL;

	if (packet->tcp_flags & SCAP_TCP_SYN)
		direction->offered_mss = mss_of(frame, packet);
	if (is_longest &&
	    len > (opposite && opposite->offered_mss ? opposite->offered_mss : USUAL_MOST_PAYLOAD))
		direction->count.is_merged = true;
	direction->count.has_ended |= is_reset || packet->tcp_flags & SCAP_TCP_FIN;
	if (is_reset && opposite)
		opposite->count.has_ended = true;
}

static uint8_t ttl_of(const struct scap_frame *frame, const struct scap_packet *packet)
{
	return frame->data[packet->ip_at + (packet->key.ip_version == 4 ? 8 : 7)];
}

static void add_packet(struct flow_count *count, const struct scap_packet *packet, uint64_t time_ns)
{
	uint32_t len = flow_count_is_of_fragments(count) || !(packet->flags & SCAP_PACKET_FLOW) ?
			       packet->end_at - packet->ip_at :
			       scap_packet_payload_len(packet);

	count->packets++;
	count->payload_packets += len > 0;
	count->bytes += len;
	count->largest = SCAP_MAX(count->largest, len);
	if (len && (len < count->smallest || !count->smallest))
		count->smallest = len;
	count->end_ns = time_ns;
}

static bool is_repeat(struct counting *counting, const union scap_flow_key *key, uint64_t mark,
		      uint64_t now_ns)
{
	uint64_t hash = XXH3_64bits_withSeed(key, sizeof(*key), mark);
	struct recent_packet *recent = &counting->recent[hash % RECENT_PACKETS];
	bool repeats = recent->hash == hash && now_ns - recent->time_ns < REPEAT_NS;

	*recent = (struct recent_packet){ hash, now_ns };
	return repeats;
}

static bool is_idle(const struct counting *counting, const struct flow_count *count,
		    uint64_t now_ns)
{
	return now_ns - count->end_ns >= counting->idle_ms * SCAP_NS_PER_MS;
}

/* A later fragment has no ports, and may have lost its first. So all count between their hosts. */
static union scap_flow_key key_of(const struct scap_packet *packet)
{
	union scap_flow_key key = traffic_direction(packet);

	if (packet->flags & SCAP_PACKET_FRAGMENT) {
		key.port[0] = key.port[1] = 0;
		key.tunnel_id = 1;
	}
	return key;
}

static bool count_packet(struct traffic *traffic, const struct scap_frame *frame,
			 const struct scap_packet *packet)
{
	struct counting *counting = traffic->context;
	union scap_flow_key key = key_of(packet);
	bool is_tcp = key.protocol == SCAP_PROTO_TCP && !key.tunnel_id &&
		      packet->flags & SCAP_PACKET_FLOW;
	bool opens = is_tcp && packet->tcp_flags & SCAP_TCP_SYN;
	uint64_t now_ns = traffic->passed_ns, mark;
	struct direction *direction = NULL;
	bool repeats;

	if (!(packet->flags & SCAP_PACKET_HOSTS))
		return true;
	if (counting->begun < FLOW_COUNTS_MOST)
		direction = scap_key_map_add(&counting->directions, &key);
	if (!direction) {
		traffic->cut_short = "flows";
		return false;
	}
	mark = traffic_mark(frame, packet);
	repeats = is_repeat(counting, &key, mark, now_ns);
	if (!direction->count.packets || is_idle(counting, &direction->count, now_ns) ||
	    (opens &&
	     (!direction->count.opens || direction->count.has_ended ||
	      direction->first_seq != packet->seq) &&
	     !repeats)) {
		direction->count.has_ended = true;
		if (direction->count.packets)
			put_count(&direction->count);
		direction->count = (struct flow_count){ .key = key,
							.start_ns = now_ns,
							.mark = mark,
							.ttl = ttl_of(frame, packet),
							.opens = opens };
		direction->first_seq = packet->seq;
		counting->begun++;
	}
	if (is_tcp)
		follow_tcp(counting, direction, frame, packet);
	add_packet(&direction->count, packet, now_ns);
	direction->count.repeats += repeats;
	return true;
}

static void put_last_counts(const struct counting *counting, uint64_t now_ns)
{
	for (uint32_t i = 0; i < counting->directions.count; i++) {
		struct direction *direction = scap_key_map_at(&counting->directions, i);

		direction->count.has_ended |= is_idle(counting, &direction->count, now_ns);
		put_count(&direction->count);
	}
}

json_t *task_count_flows(const struct order *order)
{
	static const struct traffic_sink sink = { count_packet, put_gap, NULL };
	static struct counting counting;
	struct traffic traffic = { .sink = &sink, .context = &counting };
	bool ok;

	counting.idle_ms = FLEET_DEFAULT_IDLE_MS;
	scap_key_map_init(&counting.directions, sizeof(struct direction), FLOW_COUNTS_MOST);
	ok = request_read_number(order->request, "idle_ms", 1, FLEET_MOST_WATCH_MS,
				 &counting.idle_ms) &&
	     watch_run(&traffic, order);
	if (ok)
		put_last_counts(&counting, traffic.passed_ns);
	scap_key_map_free(&counting.directions);
	return ok ? watch_conclude(&traffic, order) : NULL;
}
