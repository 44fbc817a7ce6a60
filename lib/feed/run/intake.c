/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/feed/run/intake.h"

#include <stdlib.h>
#include <string.h>

#include "lib/base/system.h"

#define BATCH SCAP_ADMIT_BATCH

static const struct scap_filter *current_filter(struct scap_intake *intake)
{
	if (intake->next_code) {
		free(intake->code);
		intake->code = atomic_exchange(&intake->next_code, NULL);
	}
	return intake->code ? intake->code : intake->config.filter;
}

/* Numbers the frames that pass the user's filter, and returns how many do. */
static int prepare(struct scap_intake *intake, const struct scap_frame *frames, int count,
		   struct scap_feed_packet *packets)
{
	const struct scap_filter *filter = current_filter(intake);
	uint32_t flags = *intake->config.ignored_checksums;
	/* A spool is exported in the order of the numbers, and rings share only the clock. */
	bool by_time = intake->config.source->ring_count > 1;
	int passed = 0;

	for (int i = 0; i < count; i++) {
		if (filter && !scap_filter_matches(filter, &frames[i]))
			continue;
		intake->number = SCAP_MAX(intake->number + 1, by_time ? frames[i].time_ns : 0);
		packets[passed] = (struct scap_feed_packet){ frames[i], intake->number };
		packets[passed++].frame.flags |= flags;
	}
	return passed;
}

/* Visits each shard once, with its packets in their order. */
static void steer(const struct scap_intake_config *config, const struct scap_feed_packet *packets,
		  int count, uint32_t now_ms)
{
	uint32_t shard_of[BATCH];
	bool done[BATCH] = { false };

	for (int i = 0; i < count; i++) {
		const struct scap_frame *frame = &packets[i].frame;
		struct scap_packet packet;

		scap_decode(&config->source->decoder, frame->data, frame->captured_len,
			    frame->wire_len, &packet);
		shard_of[i] = scap_route(config->routes, &packet);
	}
	for (int first = 0; first < count; first++) {
		struct scap_feed_packet group[BATCH];
		int size = 0;

		if (done[first])
			continue;
		for (int i = first; i < count; i++)
			if (shard_of[i] == shard_of[first]) {
				group[size++] = packets[i];
				done[i] = true;
			}
		scap_shard_admit(&config->shards[shard_of[first]], group, size, now_ms);
	}
}

static void hand_on(struct scap_intake *intake, const struct scap_frame *frames, int count,
		    uint32_t now_ms)
{
	const struct scap_intake_config *config = &intake->config;
	struct scap_feed_packet packets[BATCH];
	int passed = prepare(intake, frames, count, packets);

	scap_shard_count_unplaced(config->shards, SCAP_REASON_BPF, (uint64_t)(count - passed),
				  false);
	if (config->shard_count > 1)
		steer(config, packets, passed, now_ms);
	else if (passed)
		scap_shard_admit(config->shards, packets, passed, now_ms);
	for (int i = 0; config->lane && i < passed; i++)
		scap_archive_lane_add(config->lane, &packets[i].frame);
}

static void book_loss(const struct scap_intake_config *config, struct scap_span *span,
		      enum scap_reason reason)
{
	if (!span->packets)
		return;
	scap_shard_count_unplaced(config->shards, reason, span->packets, false);
	scap_ledger_add_span(config->ledger, "lost", span);
	if (config->lane)
		scap_archive_lane_miss(
			config->lane, (struct scap_archive_gap){ span->start_ns, span->end_ns,
								 span->packets, SCAP_MISSED_RING });
	span->packets = 0;
}

/* Random loss is the worst, so the intake gives up scanning, and the tails that only the archive
 * wants, as soon as it sees any. */
static void heed_overflow(struct scap_intake *intake)
{
	const struct scap_intake_config *config = &intake->config;
	uint64_t overflowed = config->source->losses[config->ring].overflowed.packets;

	for (unsigned int i = 0; overflowed > intake->overflowed && i < config->shard_count; i++)
		scap_shard_pause_scanning(&config->shards[i]);
	if (overflowed > intake->overflowed && config->lane)
		scap_archive_lane_yield(config->lane);
	intake->overflowed = overflowed;
}

static void note_cpu_time(struct scap_intake *intake, uint32_t now_ms)
{
	const struct scap_intake_config *config = &intake->config;
	uint64_t cpu_ns = scap_clock_ns(CLOCK_THREAD_CPUTIME_ID);

	for (unsigned int i = 0; i < config->shard_count; i++)
		scap_shard_note_intake_time(&config->shards[i],
					    (cpu_ns - intake->cpu_ns) / config->shard_count,
					    now_ms);
	intake->cpu_ns = cpu_ns;
}

/* The shards have just collected the kernel's counts, as they did at the tick before. */
static void tick_lane(struct scap_intake *intake, uint64_t now_ns)
{
	const struct scap_intake_config *config = &intake->config;
	struct scap_archive_gap gap = { config->lane->ticked_ns, now_ns, 0, SCAP_MISSED_KERNEL };

	for (unsigned int i = 0; i < config->shard_count; i++)
		gap.packets += scap_shard_take_kernel_drops(&config->shards[i]);
	scap_archive_lane_miss(config->lane, gap);
	scap_archive_lane_tick(config->lane, now_ns);
}

static void tick(struct scap_intake *intake, uint32_t now_ms)
{
	const struct scap_intake_config *config = &intake->config;
	struct scap_ring_losses *losses = &config->source->losses[config->ring];
	uint64_t now_ns = scap_clock_ns(CLOCK_REALTIME);

	intake->last_tick_ms = now_ms;
	intake->overflowed = 0;
	book_loss(config, &losses->overflowed, SCAP_REASON_RING);
	book_loss(config, &losses->unread, SCAP_REASON_UNREAD);
	scap_shard_count_unplaced(config->shards, SCAP_REASON_BPF, losses->rejected, true);
	losses->rejected = 0;
	note_cpu_time(intake, now_ms);
	for (unsigned int i = 0; i < config->shard_count; i++) {
		struct scap_watermark watermark =
			scap_shard_tick(&config->shards[i], now_ns, now_ms);

		if (config->follow_watermark)
			config->follow_watermark(config->watermark_context, config->ring + i,
						 &watermark);
	}
	if (config->lane)
		tick_lane(intake, now_ns);
}

static void note_file_times(struct scap_intake *intake, const struct scap_frame *frames, int count)
{
	struct scap_intake_news *news = intake->config.news;

	for (int i = 0; i < count; i++)
		scap_span_add(&intake->read, !(frames[i].flags & SCAP_FRAME_STRAY_TIME),
			      frames[i].time_ns, frames[i].time_ns);
	atomic_store_explicit(&news->first_ns, intake->read.start_ns, memory_order_relaxed);
	atomic_store_explicit(&news->last_ns, intake->read.end_ns, memory_order_relaxed);
}

/* A capture that went on without one ring would be blind to its flows. */
static void fail(struct scap_intake *intake)
{
	struct scap_source *source = intake->config.source;
	const struct scap_error *none = NULL;

	if (!atomic_compare_exchange_strong(&intake->config.news->failure, &none,
					    &intake->failure) ||
	    !source->live)
		return;
	intake->config.news->last_ns = scap_clock_ns(CLOCK_REALTIME);
	source->ops->interrupt(source);
}

static void *run(void *argument)
{
	struct scap_intake *intake = argument;
	const struct scap_intake_config *config = &intake->config;
	struct scap_source *source = config->source;
	uint32_t tick_ms = config->tick_ms, now_ms = intake->last_tick_ms = scap_clock_ms();
	struct scap_frame frames[BATCH];
	int count;

	do {
		uint32_t since_tick_ms = source->live ? now_ms - intake->last_tick_ms : 0;

		count = source->ops->read(source, config->ring, frames, BATCH,
					  (int)(tick_ms - SCAP_MIN(since_tick_ms, tick_ms)),
					  &intake->failure);
		now_ms = scap_clock_ms();
		heed_overflow(intake);
		if (count > 0)
			hand_on(intake, frames, count, now_ms);
		if (count > 0 && !source->live)
			note_file_times(intake, frames, count);
		/* A file's only clock is its packets. An empty read need not have waited. */
		if (source->live && (count < 0 || now_ms - intake->last_tick_ms >= tick_ms))
			tick(intake, now_ms);
	} while (count >= 0);

	if (count == SCAP_SOURCE_FAILED)
		fail(intake);
	if (config->lane)
		scap_archive_lane_end(config->lane, source->live ? config->news->last_ns : 0);
	for (unsigned int i = 0; i < config->shard_count; i++)
		scap_shard_end(&config->shards[i],
			       count == SCAP_SOURCE_END ? SCAP_FEED_END : SCAP_FEED_FAILED);
	return NULL;
}

bool scap_intake_start(struct scap_intake *intake, const struct scap_intake_config *config,
		       struct scap_error *error)
{
	intake->config = *config;
	return scap_thread_start(&intake->thread, "scap-intake", run, intake, error);
}

void scap_intake_join(struct scap_intake *intake)
{
	pthread_join(intake->thread, NULL);
}

void scap_intake_destroy(struct scap_intake *intake)
{
	free(intake->code);
	free(intake->next_code);
}

bool scap_intake_set_code(struct scap_intake *intake, const struct scap_filter *filter)
{
	size_t size = filter->count * sizeof(*filter->code);
	struct scap_filter *copy = malloc(sizeof(*copy) + size);

	if (!copy)
		return false;
	*copy = *filter;
	copy->code = memcpy(copy + 1, filter->code, size);
	free(atomic_exchange(&intake->next_code, copy));
	return true;
}
