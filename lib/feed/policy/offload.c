/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/feed/policy/offload.h"

#include "lib/feed/store/account.h"
#include "lib/feed/store/idle.h"
#include "lib/feed/tcp/anchor.h"

/* Refilled at each tick. */
#define TURN_BUDGET 8

/* How far before the cut a retransmission still passes. It must stay well under 2^31. */
#define MAX_KEPT_BYTES (1 << 24)

#define SEQUENCE_SPACE ((int64_t)1 << 32)

/* In this time no flow can send 2 GiB, which is half the sequence space. */
#define CAUGHT_UP_NS (100 * SCAP_NS_PER_MS)

static uint8_t turn_budget(const struct scap_feed_flow *flow)
{
	return flow->cold->disposition.reason ? 0 : TURN_BUDGET;
}

/* Whether the next bytes of a side that the load has cut are to be scanned or delivered. */
static bool is_awaited(const struct scap_offload *offload, const struct scap_feed_flow *flow,
		       int side)
{
	return scap_reason_is_load(flow->cold->disposition.cut_reason[side]) &&
	       (flow->core.half[side].next < scap_head_end(flow, side) ||
		scap_pressure_resumes(offload->pressure, flow->level) ||
		scap_scan_covers_flow(offload->scan, flow));
}

/* Whether a side of a refused connection has yet to send the segment that is to be parked. */
static bool is_yet_to_open(const struct scap_feed_flow *flow, int side)
{
	return scap_reason_is_load(flow->cold->disposition.reason) &&
	       flow->core.half[side].flags & SCAP_HALF_SYN && !flow->core.half[side].next;
}

static uint8_t sides_to_drop(const struct scap_offload *offload, const struct scap_feed_flow *flow)
{
	uint8_t sides = 0;

	if ((offload->is_wanted && *offload->is_wanted) ||
	    scap_pressure_readmits(offload->pressure, flow))
		return 0;
	for (int side = 0; side < 2; side++)
		if (flow->cold->disposition.reason ? !is_yet_to_open(flow, side) :
						     flow->cold->disposition.cut_reason[side] &&
							     !is_awaited(offload, flow, side))
			sides |= 1 << side;
	return sides;
}

void scap_offload_review(struct scap_offload *offload, struct scap_feed_flow *flow)
{
	if (sides_to_drop(offload, flow) != flow->cold->kernel_sides)
		scap_offload_remove(offload, flow);
}

void scap_offload_add(struct scap_offload *offload, struct scap_feed_flow *flow)
{
	struct scap_cut_entry entry = { .key = flow->core.key, .turns = turn_budget(flow) };
	const struct scap_progress *admitted = scap_flow_frontier(flow);

	if (!offload->filter || offload->store->options->dry_run ||
	    flow->cold->kernel_slot != SCAP_CUT_NO_SLOT || flow->core.state == SCAP_FLOW_CLOSED ||
	    (flow->core.half[0].flags | flow->core.half[1].flags) & SCAP_HALF_REOPENING)
		return;
	flow->cold->kernel_sides = sides_to_drop(offload, flow);
	if (!flow->cold->kernel_sides)
		return;
	for (int side = 0; side < 2; side++) {
		const struct scap_half *half = &flow->core.half[side];
		int64_t at = flow->cold->disposition.cut.at[side];

		flow->cold->read_to[side] = half->next;
		entry.cut[side] = flow->cold->kernel_sides >> side & 1;
		entry.side[side].next_seq = scap_half_seq(half, half->next);
		if (flow->cold->disposition.cut_reason[side] == SCAP_REASON_SCANNED)
			scap_disposition_cut(flow, side, at, SCAP_REASON_OVERLOAD);
		entry.passed_ack[side] =
			scap_half_seq(&flow->core.half[!side], admitted->acked[side]);
		entry.passed_edge[side] = flow->tcp[side].edge;
		entry.window_shift[side] = scap_anchor_window_shift(flow, side);
		if (flow->cold->disposition.reason) {
			entry.gap[side] = SCAP_GAP_UNOPENED;
			continue;
		}
		entry.gap[side] = flow->cold->disposition.gap[side];
		entry.side[side].cut_seq = scap_half_seq(half, at);
		entry.side[side].keep = (uint32_t)SCAP_MIN(at, MAX_KEPT_BYTES);
		entry.side[side].owed_ack =
			scap_half_seq(&flow->core.half[!side], admitted->end[!side]);
		entry.owes_ack[side] = admitted->acked[side] < admitted->end[!side];
	}
	entry.last_sender = entry.cut[1];
	entry.followed = flow->cold->disposition.state != SCAP_DISPOSITION_BYPASSED;
	flow->cold->kernel_slot = scap_cut_filter_add(
		offload->filter, &entry, scap_disposition_reason(&flow->cold->disposition, 0));
	if (flow->cold->kernel_slot != SCAP_CUT_NO_SLOT)
		LIST_INSERT_HEAD(&offload->flows, flow, cold->kernel_link);
}

static int64_t first_droppable(const struct scap_feed_flow *flow, int side)
{
	/* What has not been acknowledged may have holes, which are filled later. */
	bool acknowledged =
		flow->core.key.protocol == SCAP_PROTO_TCP && flow->core.half[!side].packets;

	if (!flow->cold->disposition.reason)
		return flow->cold->disposition.cut.at[side];
	return acknowledged ? flow->cold->admitted.acked[!side] : flow->cold->admitted.end[side];
}

/* Returns whether the kernel had dropped anything. */
static bool book(struct scap_offload *offload, struct scap_feed_flow *flow,
		 const struct scap_cut_counts *counts)
{
	bool tcp = flow->core.key.protocol == SCAP_PROTO_TCP;

	for (int side = 0; side < 2; side++) {
		struct scap_half *half = &flow->core.half[side];
		enum scap_reason reason = scap_disposition_reason(&flow->cold->disposition, side);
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
		offload->store->counters.seen += skip.packets;
		offload->store->counters.by_reason[reason] += skip.packets;
		offload->store->counters.kernel_dropped += skip.packets;
		offload->dropped += skip.packets;
		/* The kernel does not tell the ICMP types or the SPIs of what it drops. */
		if (scap_protocol_has_pseudo_ports(flow->core.key.protocol))
			flow->cold->pseudo_ports.incomplete = true;
		scap_account_skip(offload->store, flow, side, reason, &skip);
	}
	return counts->packets[0] || counts->packets[1];
}

void scap_offload_collect(struct scap_offload *offload, struct scap_feed_flow *flow,
			  uint64_t now_ns)
{
	struct scap_cut_entry *entry =
		scap_cut_filter_entry(offload->filter, flow->cold->kernel_slot);
	struct scap_cut_counts counts;

	/* Once the ring has been read, nothing is to come from before what has been booked. */
	if (!offload->store->latest_ns || offload->store->latest_ns + CAUGHT_UP_NS > now_ns)
		for (int side = 0; side < 2; side++)
			flow->cold->read_to[side] = flow->core.half[side].next;
	scap_cut_filter_collect(offload->filter, flow->cold->kernel_slot, &counts);
	if (book(offload, flow, &counts)) {
		scap_flow_table_touch(&offload->store->flows, &flow->core, now_ns);
		scap_idle_note(offload->store, flow);
	}
	entry->turns = turn_budget(flow);
	entry->heartbeat = scap_anchor_is_overdue(offload->store, flow, now_ns);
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
	int64_t ahead = offset - (flow->cold->read_to[side] - SCAP_CUT_WINDOW);

	return offset - SCAP_MAX(ahead, 0) / SEQUENCE_SPACE * SEQUENCE_SPACE;
}

void scap_offload_track(struct scap_offload *offload, struct scap_feed_flow *flow,
			const struct scap_packet *packet, bool intact, struct scap_segment *segment)
{
	struct scap_half *half = flow->core.half;
	struct scap_cut_counts counts;
	int side = packet->side;
	int64_t next, offset;

	/* Whether the packet is an anchor, and fits the wire, depends on what has been dropped. */
	scap_cut_filter_collect(offload->filter, flow->cold->kernel_slot, &counts);
	book(offload, flow, &counts);
	next = half[side].next;
	scap_track(&flow->core, packet, intact, segment);
	if (!segment->tcp)
		return;
	offset = in_its_round(flow, side, segment->offset);
	if (offset != segment->offset)
		half[side].next = next;
	segment->offset = offset;
	segment->acked = in_its_round(flow, !side, segment->acked);
	flow->cold->read_to[side] =
		SCAP_MAX(flow->cold->read_to[side], SCAP_MIN(offset, half[side].next));
}

void scap_offload_remove(struct scap_offload *offload, struct scap_feed_flow *flow)
{
	struct scap_cut_counts counts;

	if (flow->cold->kernel_slot == SCAP_CUT_NO_SLOT)
		return;
	scap_cut_filter_remove(offload->filter, flow->cold->kernel_slot, &counts);
	book(offload, flow, &counts);
	flow->cold->kernel_slot = SCAP_CUT_NO_SLOT;
	flow->cold->drops = 0;
	LIST_REMOVE(flow, cold->kernel_link);
}
