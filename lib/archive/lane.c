/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/archive/lane.h"

#include <string.h>

/* An idle ring may still hold a block of packets for about this long. */
#define RING_LAG_NS (SCAP_NS_PER_S / 2)

/* A chunk takes a page however empty it is, so it gets this long to fill. */
#define FLUSH_NS (SCAP_NS_PER_S / 3)

/* How long the kernel may cut flows after the archive, or the intake, has fallen behind. */
#define YIELD_TO_DISK_NS (2 * SCAP_NS_PER_S)
#define YIELD_TO_RING_NS (10 * SCAP_NS_PER_S)

static void yield_until(struct scap_archive_lane *lane, uint64_t time_ns)
{
	lane->yields_until_ns = SCAP_MAX(lane->yields_until_ns, time_ns);
	lane->wants_tails = false;
}

static void note_missed(struct scap_archive_lane *lane, const struct scap_frame *frame,
			enum scap_archive_cause cause)
{
	struct scap_archive_gap *gap = &lane->missed[cause != SCAP_MISSED_TAILS];

	if (!gap->packets++) {
		*gap = (struct scap_archive_gap){ frame->time_ns, frame->time_ns, 1, cause };
		yield_until(lane, lane->ticked_ns + YIELD_TO_DISK_NS);
	}
	gap->start_ns = SCAP_MIN(gap->start_ns, frame->time_ns);
	gap->end_ns = SCAP_MAX(gap->end_ns, frame->time_ns);
}

/* Gaps go first, so that no time counts as settled before its gaps are known. */
static void hand_over(struct scap_archive_lane *lane, bool with_chunk, uint64_t settled_ns)
{
	for (size_t i = 0; i < SCAP_COUNT_OF(lane->missed); i++) {
		if (lane->missed[i].packets)
			scap_archive_queue_add_gap(lane->queue, lane->missed[i]);
		lane->missed[i].packets = 0;
	}
	scap_archive_queue_put(lane->queue, lane->number, with_chunk ? lane->chunk : NULL,
			       settled_ns);
	if (with_chunk)
		lane->chunk = NULL;
}

static bool is_tail(struct scap_archive_lane *lane, const struct scap_frame *frame)
{
	struct scap_archive_lane_flow *flow;
	struct scap_packet packet;
	uint32_t hash;

	if (frame->time_ns > lane->shortage_ns + YIELD_TO_DISK_NS)
		memset(lane->flows, 0, sizeof(lane->flows));
	lane->shortage_ns = frame->time_ns;
	scap_archive_decode(&lane->decoder, frame, &packet);
	hash = scap_hash_flow(&lane->secret, &packet.key) + packet.side;
	flow = &lane->flows[hash % SCAP_ARCHIVE_LANE_FLOWS];
	if (flow->tag != hash ||
	    (packet.tcp_flags & SCAP_TCP_SYN && !scap_packet_payload_len(&packet)))
		*flow = (struct scap_archive_lane_flow){ hash, 0 };
	if (flow->bytes >= lane->head)
		return true;
	flow->bytes += frame->captured_len;
	return false;
}

/* Returns false if the frame needs a new chunk. */
static bool append(struct scap_archive_lane *lane, const struct scap_frame *frame)
{
	return lane->chunk &&
	       (lane->waits || !scap_archive_is_leap(lane->latest_ns, frame->time_ns)) &&
	       scap_archive_chunk_add(lane->chunk, lane->chunk_size, frame, NULL);
}

void scap_archive_lane_add(struct scap_archive_lane *lane, const struct scap_frame *frame)
{
	uint64_t time_ns = frame->flags & SCAP_FRAME_STRAY_TIME && lane->latest_ns ?
				   lane->latest_ns :
				   frame->time_ns;

	lane->has_had_packets = true;
	if (!lane->waits && lane->queue->is_short && is_tail(lane, frame)) {
		note_missed(lane, frame, SCAP_MISSED_TAILS);
	} else if (!append(lane, frame)) {
		if (lane->chunk)
			hand_over(lane, true, lane->latest_ns);
		lane->chunk = scap_archive_queue_take_free(lane->queue, lane->waits);
		if (lane->chunk) {
			scap_archive_chunk_begin(lane->chunk, lane->number, time_ns);
			scap_archive_chunk_add(lane->chunk, lane->chunk_size, frame, NULL);
		} else {
			note_missed(lane, frame, SCAP_MISSED_DISK);
		}
	}
	lane->latest_ns = time_ns;
}

void scap_archive_lane_miss(struct scap_archive_lane *lane, struct scap_archive_gap gap)
{
	if (gap.packets)
		scap_archive_queue_add_gap(lane->queue, gap);
}

void scap_archive_lane_yield(struct scap_archive_lane *lane)
{
	yield_until(lane, lane->ticked_ns + YIELD_TO_RING_NS);
}

void scap_archive_lane_tick(struct scap_archive_lane *lane, uint64_t now_ns)
{
	/* A part of a chunk takes the place of a whole one, so it waits while they are short. */
	bool flushes =
		lane->chunk && now_ns - lane->chunk->start_ns > FLUSH_NS && !lane->queue->is_short;

	if (scap_archive_is_leap(lane->ticked_ns, now_ns)) {
		hand_over(lane, lane->chunk, lane->latest_ns);
		flushes = false;
		lane->latest_ns = 0;
	}
	if (!lane->has_had_packets || !lane->latest_ns)
		lane->latest_ns = SCAP_MAX(lane->latest_ns, now_ns - RING_LAG_NS);
	hand_over(lane, flushes,
		  lane->chunk && !flushes ? lane->chunk->start_ns - 1 : lane->latest_ns);
	lane->has_had_packets = false;
	/* The clock may have been set back. */
	if (!lane->wants_tails && (now_ns >= lane->yields_until_ns || now_ns < lane->ticked_ns)) {
		lane->yields_until_ns = 0;
		lane->wants_tails = true;
	}
	lane->ticked_ns = now_ns;
}

void scap_archive_lane_end(struct scap_archive_lane *lane, uint64_t end_ns)
{
	hand_over(lane, lane->chunk, SCAP_MAX(lane->latest_ns, end_ns));
}
