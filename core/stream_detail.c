/* SPDX-License-Identifier: GPL-2.0-only */
/* Gives details out, takes them back when idle, and runs their flush and inactivity timers. */
#include "core/stream_detail.h"

#define NEVER (~0ULL)

struct scap_detail *scap_detail_get(struct scap_streams *engine, struct scap_connection *connection,
				    int side, int64_t assembled)
{
	struct scap_detail *detail;

	if (connection->stream[side].detail)
		return scap_detail_find(engine, &connection->stream[side]);
	detail = engine->free_details;
	if (detail)
		engine->free_details = detail->newer;
	else
		detail = &engine->details[engine->details_used++];
	*detail = (struct scap_detail){
		.connection = connection,
		.side = (uint8_t)side,
		.assembled = assembled,
		.parameters = engine->config.parameters,
	};
	detail->parameters.idle_seconds = 0;
	connection->stream[side].detail = (uint32_t)(detail - engine->details) + 1;
	return detail;
}

void scap_detail_forget_holder(struct scap_streams *engine, struct scap_detail *detail)
{
	struct scap_detail *older = detail->older_holder, *newer = detail->newer_holder;

	if (!scap_detail_is_holder(engine, detail))
		return;
	*(older ? &older->newer_holder : &engine->oldest_holder) = newer;
	*(newer ? &newer->older_holder : &engine->newest_holder) = older;
	detail->older_holder = detail->newer_holder = NULL;
}

void scap_detail_note_holder(struct scap_streams *engine, struct scap_detail *detail)
{
	scap_detail_forget_holder(engine, detail);
	detail->older_holder = engine->newest_holder;
	*(detail->older_holder ? &detail->older_holder->newer_holder : &engine->oldest_holder) =
		detail;
	engine->newest_holder = detail;
}

static void timer_cancel(struct scap_streams *engine, struct scap_detail *detail)
{
	if (!detail->timer_link)
		return;
	*detail->timer_link = detail->timer_next;
	if (detail->timer_next)
		detail->timer_next->timer_link = detail->timer_link;
	detail->timer_link = NULL;
	engine->timer_count--;
}

void scap_detail_free(struct scap_streams *engine, struct scap_detail *detail)
{
	timer_cancel(engine, detail);
	scap_detail_forget_holder(engine, detail);
	scap_pieces_clear(&detail->early, &engine->waiting);
	if (detail->carry)
		scap_pool_free(&engine->waiting, detail->carry);
	scap_detail_stream(detail)->detail = 0;
	detail->newer = engine->free_details;
	engine->free_details = detail;
}

static bool has_undelivered(const struct scap_detail *detail)
{
	return detail->chunk.size || detail->packets.size;
}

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
	if (!has_undelivered(detail) && !detail->carry && !detail->early.first && !detail->stays &&
	    !detail->packets_dropped && !detail->bytes_dropped && detail->assembled == half->next)
		scap_detail_free(engine, detail);
}

static uint64_t flush_deadline(const struct scap_streams *engine, const struct scap_detail *detail)
{
	bool waits = has_undelivered(detail) ||
		     (detail->early.first && !scap_detail_stream(detail)->strict);

	if (!waits || !detail->parameters.flush_ms)
		return NEVER;
	return scap_packet_clock_since(&engine->connections.clock, detail->waiting_since_ns) +
	       detail->parameters.flush_ms * SCAP_NS_PER_MS;
}

static uint64_t idle_deadline(const struct scap_streams *engine, const struct scap_detail *detail)
{
	if (!detail->parameters.idle_seconds)
		return NEVER;
	return scap_packet_clock_since(&engine->connections.clock,
				       detail->connection->flow.last_ns) +
	       detail->parameters.idle_seconds * SCAP_NS_PER_S;
}

/* A timer may fire early, or for nothing. Then it is only set again. */
void scap_timer_arm(struct scap_streams *engine, struct scap_detail *detail)
{
	uint64_t flush = flush_deadline(engine, detail), idle = idle_deadline(engine, detail);
	uint64_t tick = (SCAP_MIN(flush, idle) >> SCAP_TICK_BITS) + 1;
	struct scap_detail **slot;

	if (flush == NEVER && idle == NEVER)
		return;
	timer_cancel(engine, detail);
	slot = &engine->timers[SCAP_MAX(tick, engine->tick + 1) % SCAP_TIMER_SLOTS];
	detail->timer_next = *slot;
	detail->timer_link = slot;
	if (*slot)
		(*slot)->timer_link = &detail->timer_next;
	*slot = detail;
	engine->timer_count++;
}

static void fire(struct scap_streams *engine, struct scap_detail *detail)
{
	if (idle_deadline(engine, detail) <= engine->now_ns) {
		scap_connection_end(engine, detail->connection, SCAP_PHASE_TIMEOUT);
		return;
	}
	if (flush_deadline(engine, detail) <= engine->now_ns) {
		if (!scap_detail_stream(detail)->strict)
			scap_reassembly_give_up(engine, detail);
		scap_chunk_deliver(engine, detail);
	}
	scap_timer_arm(engine, detail);
	scap_detail_settle(engine, detail);
}

bool scap_timers_run(struct scap_streams *engine)
{
	uint64_t until = engine->now_ns >> SCAP_TICK_BITS;

	/* A clock that went back runs nothing; one that leapt runs each slot once. */
	if (engine->tick + SCAP_TIMER_SLOTS < until)
		engine->tick = until - SCAP_TIMER_SLOTS;
	while (engine->due || (engine->tick < until && engine->timer_count)) {
		struct scap_detail *detail = engine->due;

		if (!detail) {
			struct scap_detail **slot =
				&engine->timers[++engine->tick % SCAP_TIMER_SLOTS];

			engine->due = *slot;
			*slot = NULL;
			if (engine->due)
				engine->due->timer_link = &engine->due;
		} else if (engine->host->has_room(engine)) {
			timer_cancel(engine, detail);
			fire(engine, detail);
		} else {
			return false;
		}
	}
	engine->tick = until;
	return true;
}
