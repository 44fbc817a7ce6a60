/* SPDX-License-Identifier: GPL-2.0-only */
/* Prioritized packet loss, and the counts of what streams have not captured. */
#include "core/stream_detail.h"
#include "core/watermark.h"

static uint32_t thousandths_used(const struct scap_arena *arena)
{
	/* In KiB and 32 bits, since a 32-bit kernel cannot divide more. */
	return (uint32_t)(arena->used >> 10) * 125 / (arena->page_count * (SCAP_ARENA_PAGE >> 13));
}

bool scap_loss_admits(const struct scap_streams *engine, const struct scap_connection *connection,
		      int side, int64_t offset)
{
	const struct scap_streams_config *config = &engine->config;
	const struct scap_stream *stream = &connection->stream[side];
	uint32_t base = SCAP_MIN(config->base_threshold, SCAP_WATERMARK_FULL), used, queued, in_use;
	struct scap_band band;

	if (config->lossless)
		return true;
	used = thousandths_used(&engine->chunks);
	queued = engine->host->pressure(engine, connection->worker);
	used = SCAP_MAX(used, queued);
	if (used <= base)
		return true;
	in_use = scap_streams_priorities(engine);
	band = scap_watermark_band(base, in_use, stream->priority);
	/* Its creation callback may be about to raise it, so it borrows half of the next band. */
	if (stream->unsettled && !stream->priority && in_use > 1)
		band.high += (band.high - base) / 2;
	return used <= (offset < config->overload_cutoff ? band.high : band.low);
}

void scap_count_discarded(struct scap_streams *engine, struct scap_stream *stream, uint64_t packets,
			  uint64_t bytes)
{
	stream->packets_discarded += (uint32_t)packets;
	stream->bytes_discarded += bytes;
	engine->totals.packets_discarded += packets;
	engine->totals.bytes_discarded += bytes;
}

void scap_count_dropped(struct scap_streams *engine, struct scap_detail *detail, uint32_t packets,
			uint32_t bytes)
{
	detail->packets_dropped += packets;
	detail->bytes_dropped += bytes;
	scap_detail_stream(detail)->faults_ever |= SCAP_FAULT_DROPPED;
	engine->totals.packets_dropped += packets;
	engine->totals.bytes_dropped += bytes;
}
