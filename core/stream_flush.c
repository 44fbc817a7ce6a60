/* SPDX-License-Identifier: GPL-2.0-only */
/* Sends unfinished data on: when no more of it will follow, and when memory is short. */
#include "core/stream_detail.h"

/* Delivers what no more data will follow, and frees the detail if it holds nothing. */
void scap_detail_settle(struct scap_streams *engine, struct scap_detail *detail)
{
	const struct scap_half *half = &detail->connection->flow.half[detail->side];
	struct scap_stream *stream = scap_detail_stream(detail);

	if (detail->assembled >= scap_stream_limit(stream)) {
		scap_pieces_clear(&detail->early, &engine->waiting);
		scap_chunk_deliver(engine, detail);
	}
	/* Its callback may have raised the cutoff. If it is raised later, data resumes after a gap.
	 */
	if (detail->assembled >= scap_stream_limit(stream) && detail->assembled < half->next) {
		scap_chunk_skip_to(engine, detail, half->next);
		stream->faults |= SCAP_FAULT_GAP;
	}
	if (detail->assembled < half->next)
		return;
	stream->wants_acks &= detail->stays || detail->early.first;
	if (half->flags & SCAP_HALF_FIN && detail->chunk.size)
		scap_chunk_deliver(engine, detail);
	if (!scap_detail_is_open(detail) && !detail->carry && !detail->early.first &&
	    !detail->stays && !detail->packets_dropped && !detail->bytes_dropped &&
	    detail->assembled == half->next)
		scap_detail_free(engine, detail);
}

/* Streams that never fill their holes must not keep others from waiting for theirs. */
static void trim_holders(struct scap_streams *engine)
{
	const struct scap_arena *arena = &engine->waiting.arena;
	size_t fragments = engine->defrag.pool == &engine->waiting ? engine->defrag.bytes : 0;

	while (engine->oldest_holder &&
	       arena->used - fragments > scap_arena_capacity(arena) / 8 * 5) {
		struct scap_detail *detail = engine->oldest_holder;

		scap_reassembly_give_up(engine, detail);
		scap_chunk_drop_carry(engine, detail);
		scap_detail_forget_holder(engine, detail);
	}
}

/* Unfinished chunks must not take the memory whose filling means overload. */
void scap_chunks_trim(struct scap_streams *engine)
{
	size_t limit = (scap_arena_capacity(&engine->chunks) >> 10) *
		       SCAP_MIN(256, engine->config.base_threshold / 2);

	trim_holders(engine);
	while (engine->open_bytes > limit && engine->oldest_open != engine->newest_open &&
	       engine->host->has_room(engine)) {
		struct scap_detail *detail = engine->oldest_open;

		if (detail->newer->newer) {
			const struct scap_detail *later = detail->newer->newer;

			engine->host->expect(engine, detail->newer->connection->flow.number);
			for (size_t at = 0; at < sizeof(*later->connection); at += 64)
				__builtin_prefetch((const uint8_t *)later->connection + at);
		}
		scap_chunk_deliver(engine, detail);
		scap_detail_settle(engine, detail);
	}
}
