/* SPDX-License-Identifier: GPL-2.0-only */
#include <stdlib.h>

#include "lib/base/system.h"
#include "lib/feed/run/state.h"

#define BATCH 64
#define TICK_MS 250

#define RECENT_DATAGRAMS 512

/* Where a datagram's first fragment went. */
struct first_fragment {
	union scap_flow_key key;
	uint32_t datagram;
	uint8_t side;
};

struct intake {
	struct scap_feed *feed;
	uint64_t packets;
	struct scap_span read; /* from a file */
	uint32_t last_tick_ms;
	struct scap_frame frames[BATCH];
	struct scap_arrival arrivals[BATCH];
	uint16_t lane_of[BATCH];
	struct first_fragment recent[RECENT_DATAGRAMS];
};

/* Later fragments show no ports and no inner packet, yet must stay in step with their flow. */
static bool follow_first_fragment(struct intake *intake, struct scap_packet *packet)
{
	struct first_fragment *first = &intake->recent[packet->datagram % RECENT_DATAGRAMS];

	if (packet->flags & SCAP_PACKET_FLOW) {
		*first = (struct first_fragment){ packet->key, packet->datagram, packet->side };
		return false;
	}
	if (first->datagram != packet->datagram || !first->key.ip_version)
		return false;
	packet->key = first->key;
	packet->side = first->side;
	return true;
}

static uint16_t choose_lane(const struct scap_feed *feed, const struct scap_arrival *arrival)
{
	const struct scap_packet *packet = &arrival->packet;
	uint32_t hash = arrival->hash;

	if (feed->lane_count == 1 || !(packet->flags & SCAP_PACKET_HOSTS))
		return 0;
	if (feed->options.balance == SCAP_BALANCE_HOSTS ||
	    !(packet->flags & SCAP_PACKET_FLOW || arrival->follows))
		hash = scap_hash_hosts(&feed->secret, &packet->key);
	/* The high bits, since the low ones pick the bucket within the lane. */
	return (uint16_t)((uint64_t)hash * feed->lane_count >> 32);
}

/* NULL if the source has applied it. */
static const struct scap_filter *current_filter(struct scap_feed *feed)
{
	if (feed->next_code) {
		free(feed->code);
		feed->code = atomic_exchange(&feed->next_code, NULL);
	}
	if (feed->code)
		return feed->code;
	return feed->source_filters ? NULL : &feed->rules.filter;
}

/* Does all that needs no lock. Returns how many frames passed the user's filter. */
static int prepare(struct intake *intake, int count)
{
	const struct scap_feed *feed = intake->feed;
	const struct scap_filter *filter = current_filter(intake->feed);
	int passed = 0;

	for (int i = 0; i < count; i++) {
		const struct scap_frame *frame = &intake->frames[i];
		struct scap_arrival *arrival = &intake->arrivals[passed];

		if (filter && !scap_filter_matches(filter, frame))
			continue;
		arrival->view = (struct scap_feed_packet){ *frame, ++intake->packets };
		arrival->view.frame.flags |= feed->ignored_checksums;
		scap_decode(&feed->source->decoder, frame->data, frame->captured_len,
			    frame->wire_len, &arrival->packet);
		arrival->follows = arrival->packet.flags & SCAP_PACKET_FRAGMENT &&
				   follow_first_fragment(intake, &arrival->packet);
		arrival->hash = scap_hash_flow(&feed->secret, &arrival->packet.key);
		intake->lane_of[passed++] = choose_lane(feed, arrival);
	}
	return passed;
}

/* Visits each lane once, with its packets in their order. */
static void dispatch(struct intake *intake, int count, uint32_t now_ms)
{
	bool done[BATCH] = { false };

	for (int first = 0; first < count; first++) {
		const struct scap_arrival *group[BATCH];
		uint16_t lane = intake->lane_of[first];
		int size = 0;

		if (done[first])
			continue;
		for (int i = first; i < count; i++)
			if (intake->lane_of[i] == lane) {
				group[size++] = &intake->arrivals[i];
				done[i] = true;
			}
		scap_lane_admit(&intake->feed->lanes[lane], group, size, now_ms);
	}
}

static void book_loss(struct scap_feed *feed, struct scap_span *span, enum scap_reason reason)
{
	scap_lane_count_unplaced(&feed->lanes[0], reason, span->packets, false);
	scap_ledger_add_span(feed->ledger, "lost", span);
	span->packets = 0;
}

static void tick(struct intake *intake, uint32_t now_ms)
{
	struct scap_feed *feed = intake->feed;
	uint64_t now_ns = scap_clock_ns(CLOCK_REALTIME);

	intake->last_tick_ms = now_ms;
	for (unsigned int i = 0; feed->source->overflowed.packets && i < feed->lane_count; i++)
		scap_lane_pause_scanning(&feed->lanes[i]);
	book_loss(feed, &feed->source->overflowed, SCAP_REASON_RING);
	book_loss(feed, &feed->source->unread, SCAP_REASON_UNREAD);
	scap_lane_count_unplaced(&feed->lanes[0], SCAP_REASON_BPF, feed->source->rejected, true);
	feed->source->rejected = 0;
	for (unsigned int i = 0; i < feed->lane_count; i++) {
		struct scap_watermark watermark = scap_lane_tick(&feed->lanes[i], now_ns, now_ms);

		if (feed->follow_watermark)
			feed->follow_watermark(feed->watermark_context, i, &watermark);
	}
}

static void note_file_times(struct intake *intake, int count)
{
	for (int i = 0; i < count; i++)
		scap_span_add(&intake->read, !(intake->frames[i].flags & SCAP_FRAME_STRAY_TIME),
			      intake->frames[i].time_ns, intake->frames[i].time_ns);
	atomic_store_explicit(&intake->feed->first_ns, intake->read.start_ns, memory_order_relaxed);
	atomic_store_explicit(&intake->feed->last_ns, intake->read.end_ns, memory_order_relaxed);
}

void *scap_intake_run(void *argument)
{
	struct scap_feed *feed = argument;
	struct scap_source *source = feed->source;
	struct intake intake = { .feed = feed, .last_tick_ms = scap_clock_ms() };
	uint32_t tick_ms = scap_options_always_group(&feed->options) ?
				   (uint32_t)SCAP_MIN(feed->options.batch_timeout_ms / 2, TICK_MS) :
				   TICK_MS;
	uint32_t now_ms = intake.last_tick_ms;
	int count;

	do {
		uint32_t since_tick_ms = source->live ? now_ms - intake.last_tick_ms : 0;

		count = source->ops->read(source, intake.frames, BATCH,
					  (int)(tick_ms - SCAP_MIN(since_tick_ms, tick_ms)),
					  &feed->failure);
		now_ms = scap_clock_ms();
		if (count > 0) {
			int passed = prepare(&intake, count);

			scap_lane_count_unplaced(&feed->lanes[0], SCAP_REASON_BPF,
						 (uint64_t)(count - passed), false);
			dispatch(&intake, passed, now_ms);
		}
		if (count > 0 && !source->live)
			note_file_times(&intake, count);
		/* A file's only clock is its packets. An empty read need not have waited. */
		if (source->live && (count < 0 || now_ms - intake.last_tick_ms >= tick_ms))
			tick(&intake, now_ms);
	} while (count >= 0);

	if (source->live && count == SCAP_SOURCE_FAILED)
		feed->last_ns = scap_clock_ns(CLOCK_REALTIME);
	for (unsigned int i = 0; i < feed->lane_count; i++)
		scap_lane_end(&feed->lanes[i],
			      count == SCAP_SOURCE_END ? SCAP_FEED_END : SCAP_FEED_FAILED);
	return NULL;
}
