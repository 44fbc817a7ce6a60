/* SPDX-License-Identifier: GPL-2.0-only */
/* Hands a flow's cut to the kernel, and books what the kernel has dropped. */
#include "lib/feed/shard/shard.h"

/* Refilled at each tick. */
#define TURN_BUDGET 8

/* How far before the cut a retransmission still passes. It must stay well under 2^31. */
#define MAX_KEPT_BYTES (1 << 24)

#define SEQUENCE_SPACE ((int64_t)1 << 32)

/* In this time no flow can send 2 GiB, which is half the sequence space. */
#define CAUGHT_UP_NS (100 * SCAP_NS_PER_MS)

static uint8_t turn_budget(const struct scap_feed_flow *flow)
{
	return flow->disposition.reason ? 0 : TURN_BUDGET;
}

/* Whether the next bytes of a side that the load has cut are to be scanned or delivered. */
static bool is_awaited(const struct scap_lane *lane, const struct scap_feed_flow *flow, int side)
{
	return scap_reason_is_passing(flow->disposition.cut_reason[side]) &&
	       (flow->core.half[side].next < scap_head_end(flow, side) ||
		scap_shed_has_lifted(lane) || scap_rescue_scans(lane, flow));
}

/* Whether a side of a refused connection has yet to send the segment that is to be parked. */
static bool is_yet_to_open(const struct scap_feed_flow *flow, int side)
{
	return scap_reason_is_passing(flow->disposition.reason) &&
	       flow->core.half[side].flags & SCAP_HALF_SYN && !flow->core.half[side].next;
}

static uint8_t sides_to_drop(const struct scap_lane *lane, const struct scap_feed_flow *flow)
{
	uint8_t sides = 0;

	if (scap_disposition_may_readmit(lane, flow))
		return 0;
	for (int side = 0; side < 2; side++)
		if (flow->disposition.reason ?
			    !is_yet_to_open(flow, side) :
			    flow->disposition.cut_reason[side] && !is_awaited(lane, flow, side))
			sides |= 1 << side;
	return sides;
}

void scap_offload_review(struct scap_lane *lane, struct scap_feed_flow *flow)
{
	if (sides_to_drop(lane, flow) != flow->kernel_sides)
		scap_offload_remove(lane, flow);
}

void scap_offload_add(struct scap_lane *lane, struct scap_feed_flow *flow)
{
	struct scap_cut_entry entry = { .key = flow->core.key, .turns = turn_budget(flow) };
	const struct scap_progress *admitted = scap_flow_frontier(flow);

	if (!lane->config.cut_filter || lane->config.options->dry_run ||
	    flow->kernel_slot != SCAP_CUT_NO_SLOT || flow->core.state == SCAP_FLOW_CLOSED ||
	    (flow->core.half[0].flags | flow->core.half[1].flags) & SCAP_HALF_REOPENING)
		return;
	flow->kernel_sides = sides_to_drop(lane, flow);
	if (!flow->kernel_sides)
		return;
	for (int side = 0; side < 2; side++) {
		const struct scap_half *half = &flow->core.half[side];
		int64_t at = flow->disposition.cut.at[side];

		flow->read_to[side] = half->next;
		entry.cut[side] = flow->kernel_sides >> side & 1;
		entry.side[side].next_seq = scap_half_seq(half, half->next);
		if (flow->disposition.cut_reason[side] == SCAP_REASON_SCANNED)
			scap_disposition_cut(flow, side, at, SCAP_REASON_OVERLOAD);
		entry.passed_ack[side] =
			scap_half_seq(&flow->core.half[!side], admitted->acked[side]);
		entry.passed_edge[side] = flow->anchors.side[side].edge;
		entry.window_shift[side] = scap_anchor_window_shift(flow, side);
		if (flow->disposition.reason) {
			entry.gap[side] = SCAP_GAP_UNOPENED;
			continue;
		}
		entry.gap[side] = flow->disposition.gap[side];
		entry.side[side].cut_seq = scap_half_seq(half, at);
		entry.side[side].keep = (uint32_t)SCAP_MIN(at, MAX_KEPT_BYTES);
		entry.side[side].owed_ack =
			scap_half_seq(&flow->core.half[!side], admitted->end[!side]);
		entry.owes_ack[side] = admitted->acked[side] < admitted->end[!side];
	}
	entry.last_sender = entry.cut[1];
	entry.followed = flow->disposition.state != SCAP_DISPOSITION_BYPASSED;
	flow->kernel_slot = scap_cut_filter_add(lane->config.cut_filter, flow->core.hash, &entry,
						scap_disposition_reason(&flow->disposition, 0));
	if (flow->kernel_slot != SCAP_CUT_NO_SLOT)
		LIST_INSERT_HEAD(&lane->kernel_flows, flow, kernel_link);
}

static int64_t first_droppable(const struct scap_feed_flow *flow, int side)
{
	/* What has not been acknowledged may have holes, which are filled later. */
	bool acknowledged =
		flow->core.key.protocol == SCAP_PROTO_TCP && flow->core.half[!side].packets;

	if (!flow->disposition.reason)
		return flow->disposition.cut.at[side];
	return acknowledged ? flow->admitted.acked[!side] : flow->admitted.end[side];
}

/* Returns whether the kernel had dropped anything. */
static bool book(struct scap_lane *lane, struct scap_feed_flow *flow,
		 const struct scap_cut_counts *counts)
{
	bool tcp = flow->core.key.protocol == SCAP_PROTO_TCP;

	for (int side = 0; side < 2; side++) {
		struct scap_half *half = &flow->core.half[side];
		enum scap_reason reason = scap_disposition_reason(&flow->disposition, side);
		struct scap_skip skip = { half->next, half->next, counts->packets[side],
					  counts->bytes[side] };

		if (!skip.packets && !skip.bytes)
			continue;
		if (skip.bytes) {
			int64_t reached = half->next + (int64_t)skip.bytes;

			/* Packets that passed may have moved next beyond those that did not. */
			skip.from = first_droppable(flow, side);
			if (tcp)
				reached = scap_half_offset_after(half, skip.bytes,
								 counts->next_seq[side]);
			half->next = skip.to = SCAP_MAX(half->next, reached);
			skip.from = SCAP_MIN(skip.from, skip.to);
		}
		half->packets += skip.packets;
		half->bytes += skip.bytes;
		lane->counters.seen += skip.packets;
		lane->counters.by_reason[reason] += skip.packets;
		lane->counters.kernel_dropped += skip.packets;
		/* The kernel does not tell the ICMP types or the SPIs of what it drops. */
		flow->pseudo_ports.incomplete |=
			scap_protocol_has_pseudo_ports(flow->core.key.protocol);
		scap_account_skip(lane, flow, side, reason, &skip);
	}
	return counts->packets[0] || counts->packets[1];
}

void scap_offload_collect(struct scap_lane *lane, struct scap_feed_flow *flow, uint64_t now_ns)
{
	struct scap_cut_entry *entry =
		scap_cut_filter_entry(lane->config.cut_filter, flow->kernel_slot);
	struct scap_cut_counts counts;

	/* Once the ring has been read, nothing is to come from before what has been booked. */
	if (!lane->latest_ns || lane->latest_ns + CAUGHT_UP_NS > now_ns)
		for (int side = 0; side < 2; side++)
			flow->read_to[side] = flow->core.half[side].next;
	scap_cut_filter_collect(lane->config.cut_filter, flow->kernel_slot, &counts);
	if (book(lane, flow, &counts))
		scap_flow_table_touch(&lane->flows, &flow->core, now_ns);
	entry->turns = turn_budget(flow);
	entry->heartbeat = scap_anchor_is_overdue(lane, flow, now_ns);
	/* After a long loss the flow is outside the entry's window, and every packet passes. */
	for (int side = 0; side < 2; side++) {
		const struct scap_half *half = &flow->core.half[side];
		uint32_t next_seq = scap_half_seq(half, half->next);

		if (next_seq - counts.next_seq[side] + SCAP_CUT_WINDOW > 2 * SCAP_CUT_WINDOW)
			entry->side[side].next_seq = next_seq;
	}
}

/*
 * A packet can wait in the ring while the kernel drops gigabytes, and is then taken for one from
 * a later round of the sequence numbers. Its round is the first that follows what has been read.
 */
static int64_t in_its_round(const struct scap_feed_flow *flow, int side, int64_t offset)
{
	int64_t ahead = offset - (flow->read_to[side] - SCAP_CUT_WINDOW);

	return offset - SCAP_MAX(ahead, 0) / SEQUENCE_SPACE * SEQUENCE_SPACE;
}

void scap_offload_track(struct scap_lane *lane, struct scap_feed_flow *flow,
			const struct scap_packet *packet, bool intact, struct scap_segment *segment)
{
	struct scap_half *half = flow->core.half;
	struct scap_cut_counts counts;
	int side = packet->side;
	int64_t next, offset;

	/* Whether the packet is an anchor, and fits the wire, depends on what has been dropped. */
	scap_cut_filter_collect(lane->config.cut_filter, flow->kernel_slot, &counts);
	book(lane, flow, &counts);
	next = half[side].next;
	scap_track(&flow->core, packet, intact, segment);
	if (!segment->tcp)
		return;
	offset = in_its_round(flow, side, segment->offset);
	if (offset != segment->offset)
		half[side].next = next;
	segment->offset = offset;
	segment->acked = in_its_round(flow, !side, segment->acked);
	flow->read_to[side] = SCAP_MAX(flow->read_to[side], SCAP_MIN(offset, half[side].next));
}

void scap_offload_remove(struct scap_lane *lane, struct scap_feed_flow *flow)
{
	struct scap_cut_counts counts;

	if (flow->kernel_slot == SCAP_CUT_NO_SLOT)
		return;
	scap_cut_filter_remove(lane->config.cut_filter, flow->kernel_slot, &counts);
	book(lane, flow, &counts);
	flow->kernel_slot = SCAP_CUT_NO_SLOT;
	flow->drops = 0;
	LIST_REMOVE(flow, kernel_link);
}
