/* SPDX-License-Identifier: GPL-2.0-only */
/* Fills a stream's chunk and its log of packets, and hands them to the client. */
#include "core/stream_detail.h"

#define LEAST_LOG_SIZE (32 * 1024U)

static void list_open(struct scap_streams *engine, struct scap_detail *detail)
{
	detail->older = engine->newest_open;
	detail->newer = NULL;
	*(detail->older ? &detail->older->newer : &engine->oldest_open) = detail;
	engine->newest_open = detail;
}

static void unlist_open(struct scap_streams *engine, const struct scap_detail *detail)
{
	*(detail->older ? &detail->older->newer : &engine->oldest_open) = detail->newer;
	*(detail->newer ? &detail->newer->older : &engine->newest_open) = detail->older;
}

static size_t footprint(const struct scap_streams *engine, const struct scap_block *block)
{
	return block->size ? scap_arena_size_of(&engine->chunks, block->at) : 0;
}

static bool make_room(struct scap_streams *engine, const struct scap_detail *for_whom)
{
	struct scap_detail *victim = engine->oldest_open;

	if (!engine->config.lossless || !engine->host->wait_for_memory)
		return false;
	if (engine->host->wait_for_memory(engine))
		return true;
	if (victim == for_whom)
		victim = victim->newer;
	if (victim)
		scap_chunk_deliver(engine, victim);
	return victim != NULL;
}

static bool open_block(struct scap_streams *engine, struct scap_detail *detail,
		       struct scap_block *block, uint32_t size)
{
	bool was_open = scap_detail_is_open(detail);
	size_t at;

	while ((at = scap_arena_alloc(&engine->chunks, size)) == SCAP_ARENA_FULL)
		if (!make_room(engine, detail))
			return false;
	*block = (struct scap_block){ at, size, 0 };
	engine->open_bytes += footprint(engine, block);
	if (!was_open) {
		list_open(engine, detail);
		detail->waiting_since_ns = engine->now_ns;
		scap_timer_arm(engine, detail);
	}
	return true;
}

void scap_chunk_drop_carry(struct scap_streams *engine, struct scap_detail *detail)
{
	if (detail->carry)
		scap_pool_free(&engine->waiting, detail->carry);
	detail->carry = NULL;
	detail->carry_len = 0;
}

static bool open_chunk(struct scap_streams *engine, struct scap_detail *detail)
{
	int64_t until_cutoff = scap_stream_limit(scap_detail_stream(detail)) - detail->assembled;
	uint32_t size = detail->parameters.chunk_size;
	uint32_t repeated = SCAP_MIN(detail->carry_len, size - 1);

	/* A stream with a small cutoff needs no more memory than that. */
	if (until_cutoff > 0 && until_cutoff < size - repeated)
		size = repeated + (uint32_t)until_cutoff;
	if (!open_block(engine, detail, &detail->chunk, size))
		return false;
	if (repeated)
		__builtin_memcpy(engine->chunk_memory + detail->chunk.at,
				 detail->carry + detail->carry_len - repeated, repeated);
	detail->chunk.len = detail->repeated = repeated;
	scap_chunk_drop_carry(engine, detail);
	return true;
}

static void save_carry(struct scap_streams *engine, struct scap_detail *detail)
{
	const struct scap_block *chunk = &detail->chunk;
	uint32_t len = SCAP_MIN(detail->parameters.overlap, chunk->len);

	if (!len)
		return;
	detail->carry = scap_pool_alloc(&engine->waiting, len);
	if (!detail->carry)
		return;
	detail->carry_len = len;
	scap_detail_note_holder(engine, detail);
	__builtin_memcpy(detail->carry, engine->chunk_memory + chunk->at + chunk->len - len, len);
}

/* A run of holes ends a chunk for each of its pieces, and a few bytes must not hold a whole one. */
static void compact(struct scap_streams *engine, struct scap_block *chunk)
{
	struct scap_arena *arena = &engine->chunks;
	size_t at;

	if (!chunk->len || chunk->len > chunk->size / 8 ||
	    arena->used < scap_arena_capacity(arena) / 2)
		return;
	at = scap_arena_alloc(arena, chunk->len);
	if (at == SCAP_ARENA_FULL)
		return;
	__builtin_memcpy(engine->chunk_memory + at, engine->chunk_memory + chunk->at, chunk->len);
	scap_arena_free(arena, chunk->at);
	*chunk = (struct scap_block){ at, chunk->len, chunk->len };
}

static void take_back(struct scap_streams *engine, struct scap_detail *detail,
		      const struct scap_event *event)
{
	struct scap_stream *stream = scap_detail_stream(detail);

	scap_chunk_free(engine, event);
	scap_count_dropped(engine, detail, 0, event->chunk.len - event->repeated);
	if (!event->chunk.size)
		return;
	scap_chunk_drop_carry(engine, detail);
	scap_stream_fault(stream,
			  event->stream[detail->side].faults | SCAP_FAULT_GAP | SCAP_FAULT_DROPPED);
}

void scap_chunk_free(struct scap_streams *engine, const struct scap_event *event)
{
	if (event->chunk.size)
		scap_arena_free(&engine->chunks, event->chunk.at);
	if (event->packets.size)
		scap_arena_free(&engine->chunks, event->packets.at);
}

bool scap_chunk_deliver(struct scap_streams *engine, struct scap_detail *detail)
{
	struct scap_stream *stream = scap_detail_stream(detail);
	struct scap_event *event;

	if (!scap_detail_is_open(detail))
		return true;
	save_carry(engine, detail);
	event = scap_connection_describe(engine, detail->connection, SCAP_EVENT_DATA, detail->side);
	event->chunk = detail->chunk;
	event->packets = detail->packets;
	event->repeated = detail->repeated;
	event->data_offset = (uint64_t)(detail->assembled - detail->chunk.len);
	event->stream[detail->side].faults =
		stream->faults | (stream->faults_ever & SCAP_FAULT_NO_HANDSHAKE);
	/* Faults wait for a chunk with data, which is what a gap comes before. */
	if (detail->chunk.size) {
		stream->faults_ever |= stream->faults;
		stream->faults = 0;
	}
	engine->open_bytes -=
		footprint(engine, &detail->chunk) + footprint(engine, &detail->packets);
	unlist_open(engine, detail);
	detail->chunk = detail->packets = (struct scap_block){ 0 };
	detail->repeated = 0;
	compact(engine, &event->chunk);
	if (engine->host->emit(engine, event))
		return true;
	take_back(engine, detail, event);
	return false;
}

uint32_t scap_chunk_append(struct scap_streams *engine, struct scap_detail *detail,
			   const uint8_t *bytes, uint32_t len)
{
	struct scap_block *chunk = &detail->chunk;
	uint32_t done = 0;

	if (!engine->config.wants_data) {
		detail->assembled += len;
		return len;
	}
	while (done < len && (chunk->size || open_chunk(engine, detail))) {
		uint32_t part = SCAP_MIN(len - done, chunk->size - chunk->len);
		uint8_t *to = engine->chunk_memory + chunk->at + chunk->len;

		if (engine->scattered)
			engine->host->gather(engine->scattered,
					     (uint32_t)(bytes + done - engine->scattered->data), to,
					     part);
		else
			__builtin_memcpy(to, bytes + done, part);
		chunk->len += part;
		detail->assembled += part;
		done += part;
		if (chunk->len == chunk->size && !scap_chunk_deliver(engine, detail))
			break;
	}
	return done;
}

bool scap_chunk_log(struct scap_streams *engine, struct scap_detail *detail,
		    const struct scap_datagram *datagram, int64_t offset)
{
	const struct scap_frame *frame = &datagram->frame;
	const struct scap_packet *packet = &datagram->packet;
	uint32_t payload_at = SCAP_MIN(packet->payload_at, frame->captured_len);
	struct scap_logged_packet header = {
		frame->time_ns,	     offset,
		frame->captured_len, frame->wire_len,
		payload_at,	     SCAP_MIN(packet->end_at, frame->captured_len) - payload_at,
	};
	uint32_t size = scap_logged_size(frame->captured_len);
	uint32_t usual = SCAP_MAX(LEAST_LOG_SIZE, 2 * detail->parameters.chunk_size);
	struct scap_block *log = &detail->packets;
	uint8_t *to;

	if (log->size && size > log->size - log->len)
		scap_chunk_deliver(engine, detail);
	if (!log->size && !open_block(engine, detail, log, SCAP_MAX(size, usual)))
		return false;
	scap_need_payload(engine, frame);
	to = engine->chunk_memory + log->at + log->len;
	__builtin_memcpy(to, &header, sizeof(header));
	__builtin_memcpy(to + sizeof(header), frame->data, frame->captured_len);
	log->len += size;
	return true;
}

/* A chunk never spans missing bytes. */
void scap_chunk_skip_to(struct scap_streams *engine, struct scap_detail *detail, int64_t offset)
{
	if (detail->chunk.size)
		scap_chunk_deliver(engine, detail);
	scap_chunk_drop_carry(engine, detail);
	detail->assembled = offset;
}
