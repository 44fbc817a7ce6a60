/* SPDX-License-Identifier: GPL-2.0-only */
/* Follows TCP as strictly as Suricata does, and checks what the feed gives it. */
#include "tests/unit/simulated_engine.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "tests/unit/unit.h"

#define HASHES_PER_GROWTH 65536

void sim_note_wire(struct sim *sim, const struct scap_feed_packet *view)
{
	if (view->number % HASHES_PER_GROWTH == 1) {
		uint64_t *more = reallocarray(sim->wire_hashes, view->number + HASHES_PER_GROWTH,
					      sizeof(*more));

		assert_non_null(more);
		sim->wire_hashes = more;
	}
	sim->wire_hashes[view->number] = XXH3_64bits(view->frame.data, view->frame.captured_len);
}

static struct scap_frame unwrapped(struct scap_frame frame)
{
	uint32_t len = 0;

	if (frame.captured_len > 14 && scap_get16(frame.data + 12) == UNKNOWN_ETHERTYPE)
		len = 14;
	else if (frame.captured_len > 42 && scap_get16(frame.data + 12) == 0x0800 &&
		 frame.data[23] == SCAP_PROTO_UDP &&
		 scap_get16(frame.data + 36) == UNKNOWN_TUNNEL_PORT)
		len = 42;
	frame.data += len;
	frame.captured_len -= len;
	frame.wire_len -= len;
	return frame;
}

static int direction_of(const struct scap_packet *packet)
{
	return packet->key.port[packet->side] < SIM_FIRST_PORT;
}

static int count_attacks(char *recent, const uint8_t *payload, uint32_t len)
{
	const size_t size = sizeof(SIM_ATTACK) - 1;
	int count = 0;

	for (uint32_t i = 0; i < len; i++) {
		memmove(recent, recent + 1, size - 1);
		recent[size - 1] = (char)payload[i];
		count += memcmp(recent, SIM_ATTACK, size) == 0;
	}
	return count;
}

/* A segment that goes back is matched by itself, and no match spans a gap. */
static void reassemble(struct sim_flow *flow, int direction, uint32_t offset,
		       const uint8_t *payload, uint32_t len)
{
	int32_t ahead = (int32_t)(offset - flow->next[direction]);
	char alone[sizeof(SIM_ATTACK)] = "";

	if (ahead > 0) {
		flow->gaps[direction]++;
		memset(flow->recent[direction], 0, sizeof(flow->recent[direction]));
	}
	if (flow->has_text)
		flow->attacks +=
			count_attacks(ahead < 0 ? alone : flow->recent[direction], payload, len);
	if (ahead < 0)
		return;
	flow->next[direction] = offset + len;
	flow->got[direction] += len;
}

/* The servers of a tuple's connections start 2^28 apart. */
static bool has_session(const struct sim_flow *flow, const struct scap_packet *packet)
{
	uint32_t server = direction_of(packet) == TO_CLIENT ? packet->seq : packet->ack;

	return flow->syns && server - flow->engine_isn[TO_CLIENT] + (1U << 27) < 1U << 28;
}

static void open_side(struct sim_flow *flow, const struct scap_packet *packet)
{
	int direction = direction_of(packet);

	flow->engine_isn[direction] = packet->seq;
	flow->got[direction] = flow->got_acked[direction] = flow->next[direction] = 0;
	flow->window_edge[!direction] = packet->window;
	flow->syns++;
}

static bool is_in_window(struct sim_flow *flow, int direction, uint32_t end, uint32_t acked,
			 bool is_vouched_for)
{
	bool fits = (int32_t)(end - flow->window_edge[direction]) <= 0 &&
		    (int32_t)(acked - flow->window_edge[!direction]) <= 0;

	flow->leaps += !fits && is_vouched_for;
	return fits || is_vouched_for;
}

static void follow_ack(struct sim_flow *flow, int acked_side, uint32_t acked, uint16_t window)
{
	uint32_t unacked = (uint32_t)SCAP_MAX((int32_t)(flow->next[acked_side] - acked), 0);

	if ((int32_t)(acked + window - flow->window_edge[acked_side]) > 0)
		flow->window_edge[acked_side] = acked + window;
	if (unacked <= flow->got[acked_side])
		flow->got_acked[acked_side] =
			SCAP_MAX(flow->got_acked[acked_side], flow->got[acked_side] - unacked);
}

/* Returns false if the engine has no session for the packet. */
static bool follow_tcp(struct sim_flow *flow, const struct scap_packet *packet,
		       const struct scap_frame *frame)
{
	int direction = direction_of(packet);
	uint32_t len = scap_packet_payload_len(packet);
	uint32_t offset = packet->seq - flow->engine_isn[direction] - 1;
	uint32_t acked = packet->ack - flow->engine_isn[!direction] - 1;

	if (packet->tcp_flags & SCAP_TCP_SYN) {
		open_side(flow, packet);
		return true;
	}
	if (packet->tcp_flags & SCAP_TCP_RST) {
		flow->resets++;
		flow->vouched_resets += !!(frame->flags & SCAP_FRAME_IN_STEP_AFTER_GAP);
		return true;
	}
	if (flow->is_unfollowed) {
		offset = flow->next[direction];
	} else if (!has_session(flow, packet)) {
		return false;
	} else if (!is_in_window(flow, direction, offset + len, acked,
				 frame->flags & SCAP_FRAME_IN_STEP_AFTER_GAP)) {
		if (!flow->has_strays)
			fail_msg(
				"offset %u and ACK %u are outside the windows, which end at %u and %u",
				offset, acked, flow->window_edge[direction],
				flow->window_edge[!direction]);
		return true;
	}
	if (len)
		reassemble(flow, direction, offset, frame->data + packet->payload_at, len);
	follow_ack(flow, !direction, acked, packet->window);
	flow->fins += packet->tcp_flags & SCAP_TCP_FIN;
	return true;
}

static void check_merged(const struct sim_flow *flow, const struct scap_packet *packet,
			 const uint8_t *data)
{
	assert_true(checksums_hold(data + packet->ip_at));
	for (uint32_t i = 0; !flow->has_text && i < scap_packet_payload_len(packet); i += 97)
		assert_int_equal(data[packet->payload_at + i], (uint8_t)((packet->seq + i) * 7));
}

static void check_order(struct sim *sim, struct sim_flow *flow, int direction,
			const struct scap_feed_packet *view)
{
	uint64_t last =
		flow->directions_may_lag ? flow->last_by_direction[direction] : flow->last_number;

	/* The ACK after a merged segment may have come before the last of its parts. */
	if (view->number <= last && !flow->last_was_merged)
		fail_msg("flow %d: packet %llu came after %llu", sim->last_flow,
			 (unsigned long long)view->number, (unsigned long long)last);
	flow->last_was_merged = scap_shard_wire_packets(&sim->shard, view) > 1;
	flow->last_number = flow->last_by_direction[direction] = view->number;
}

static void give_verdicts(struct sim *sim, const struct scap_feed_packet *view)
{
	if (sim->last_flow == sim->alert_flow) {
		scap_shard_promote(&sim->shard, view);
		sim->alert_flow = -1;
	}
	if (sim->last_flow == sim->bypass_flow) {
		sim->flows[sim->last_flow].is_unfollowed =
			scap_shard_bypass(&sim->shard, view, &sim->bypass);
		sim->bypass_flow = -1;
	}
}

uint32_t sim_inspect(struct sim *sim, const struct scap_feed_packet *view)
{
	const struct scap_frame frame = unwrapped(view->frame);
	bool is_merged = scap_shard_wire_packets(&sim->shard, view) > 1;
	struct scap_packet packet;
	struct sim_flow *flow;
	uint32_t len;

	if (!is_merged)
		assert_int_equal(XXH3_64bits(view->frame.data, view->frame.captured_len),
				 sim->wire_hashes[view->number]);
	sim->reordered |= view->number < sim->last_number;
	sim->last_number = view->number;
	scap_decode(&sim->shard.store.decoder, frame.data, frame.captured_len, frame.wire_len,
		    &packet);
	sim->last_flow = packet.flags & SCAP_PACKET_FLOW ?
				 SCAP_MAX(packet.key.port[0], packet.key.port[1]) - SIM_FIRST_PORT :
				 -1;
	if (sim->last_flow < 0 || sim->last_flow >= SIM_FLOWS)
		return 0;
	flow = &sim->flows[sim->last_flow];
	len = scap_packet_payload_len(&packet);
	check_order(sim, flow, direction_of(&packet), view);
	if (is_merged)
		check_merged(flow, &packet, frame.data);
	if (flow->has_strays && !checksums_hold(frame.data + packet.ip_at))
		return 0;
	sim->largest = SCAP_MAX(sim->largest, len);
	flow->got_in_all += len;
	if (!flow->udp && !follow_tcp(flow, &packet, &frame) && len) {
		flow->unusable += len;
		if (scap_held_flow((const struct scap_held_packet *)view) && !flow->has_strays)
			assert_int_equal(((const struct scap_held_packet *)view)->reason,
					 SCAP_REASON_UNREASSEMBLED);
	}
	if (len) {
		give_verdicts(sim, view);
		return flow->cost_ns;
	}
	return direction_of(&packet) == TO_CLIENT && packet.tcp_flags == SCAP_TCP_ACK ?
		       flow->ack_cost_ns :
		       0;
}
