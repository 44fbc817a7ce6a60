/* SPDX-License-Identifier: GPL-2.0-only */
/* Puts a stream's payload in order, and decides when a hole has become a gap. */
#include "core/stream_detail.h"

#define FAST_PATIENCE (64 * 1024)
#define STRICT_PATIENCE (256 * 1024)
#define MAX_EARLY_BYTES (4 << 20)
#define MAX_EARLY_PIECES 4096

/* No real window is this far ahead of what the receiver has acknowledged. */
#define MAX_LEAD (1 << 24)

static void skip(struct scap_streams *engine, struct scap_detail *detail, int64_t to, uint8_t why)
{
	scap_chunk_skip_to(engine, detail, to);
	scap_stream_fault(scap_detail_stream(detail), SCAP_FAULT_GAP | why);
}

void scap_reassembly_append(struct scap_streams *engine, struct scap_detail *detail,
			    const uint8_t *bytes, uint32_t len)
{
	uint32_t missing = len - scap_chunk_append(engine, detail, bytes, len);

	if (!missing)
		return;
	scap_count_dropped(engine, detail, 0, missing);
	skip(engine, detail, detail->assembled + missing, SCAP_FAULT_DROPPED);
}

static void append_what_waited(struct scap_streams *engine, struct scap_detail *detail)
{
	while (detail->early.first && detail->early.first->from <= detail->assembled) {
		struct scap_piece *piece = scap_pieces_pop(&detail->early);

		if (piece->to > detail->assembled)
			scap_reassembly_append(engine, detail,
					       scap_piece_at(piece, detail->assembled),
					       (uint32_t)(piece->to - detail->assembled));
		scap_pool_free(&engine->waiting, piece);
	}
}

static void give_up_first_hole(struct scap_streams *engine, struct scap_detail *detail)
{
	if (detail->early.first->from > detail->assembled)
		skip(engine, detail, detail->early.first->from, 0);
	append_what_waited(engine, detail);
}

void scap_reassembly_give_up(struct scap_streams *engine, struct scap_detail *detail)
{
	while (detail->early.first)
		give_up_first_hole(engine, detail);
}

static bool sees_receiver(const struct scap_detail *detail)
{
	return detail->connection->stream[!detail->side].exists;
}

static bool is_crowded(const struct scap_detail *detail)
{
	return detail->early.bytes >= MAX_EARLY_BYTES || detail->early.count >= MAX_EARLY_PIECES;
}

/* Strict mode takes only the receiver's word, or a sender could talk it out of real data. */
static bool hole_seems_lost(const struct scap_detail *detail)
{
	bool acknowledged = detail->acked >= detail->early.first->from;

	if (is_crowded(detail) && (acknowledged || !sees_receiver(detail)))
		return true;
	if (scap_detail_stream(detail)->strict)
		return acknowledged && detail->early.bytes >= STRICT_PATIENCE;
	return acknowledged || detail->early.bytes >= FAST_PATIENCE;
}

void scap_reassembly_acknowledged(struct scap_streams *engine, struct scap_detail *detail,
				  int64_t acked)
{
	detail->acked = SCAP_MAX(detail->acked, acked);
	while (detail->early.first && hole_seems_lost(detail))
		give_up_first_hole(engine, detail);
}

/* Returns false if memory ran out. Otherwise *fresh is how many of the bytes were new. */
static bool hold(struct scap_streams *engine, struct scap_detail *detail,
		 const struct scap_intake *intake, int64_t from, int64_t to, uint32_t *fresh)
{
	struct scap_stream *stream = scap_detail_stream(detail);
	bool first = !detail->early.first && !detail->chunk.size && !detail->packets.size;
	struct scap_insertion insertion = {
		.bytes = intake->bytes,
		.start = intake->segment.offset,
		.end = intake->segment.offset + intake->segment.len,
		.from = from,
		.to = to,
		.policy = stream->policy,
	};
	bool stored = scap_pieces_insert(&detail->early, &engine->waiting, &insertion);

	if (insertion.conflict)
		scap_stream_fault(stream, SCAP_FAULT_OVERLAP);
	stream->wants_acks = 1;
	if (!scap_detail_is_holder(engine, detail))
		scap_detail_note_holder(engine, detail);
	if (first) {
		detail->waiting_since_ns = engine->now_ns;
		scap_timer_arm(engine, detail);
	}
	*fresh = insertion.fresh;
	return stored;
}

/* Counted before any chunk goes out, so that the statistics in its event add up. */
static void count(struct scap_streams *engine, struct scap_detail *detail,
		  const struct scap_intake *intake, uint32_t used)
{
	scap_count_discarded(engine, scap_detail_stream(detail), used ? 0 : intake->wire_packets,
			     intake->segment.len - used);
	engine->totals.packets_captured += used ? intake->wire_packets : 0;
}

/* With no room to wait in, everything before this packet has been waited for long enough. */
static void place_without_waiting(struct scap_streams *engine, struct scap_detail *detail,
				  const struct scap_intake *intake, int64_t from, int64_t to)
{
	while (detail->assembled < to) {
		int64_t until = detail->early.first ? SCAP_MIN(detail->early.first->from, to) : to;

		if (until <= from)
			give_up_first_hole(engine, detail);
		else if (detail->assembled < from)
			skip(engine, detail, from, 0);
		else if (until > detail->assembled)
			scap_reassembly_append(engine, detail,
					       intake->bytes +
						       (detail->assembled - intake->segment.offset),
					       (uint32_t)(until - detail->assembled));
		append_what_waited(engine, detail);
	}
}

static void place(struct scap_streams *engine, struct scap_detail *detail,
		  const struct scap_intake *intake, int64_t from, int64_t to)
{
	int64_t direct_to = from;
	uint32_t fresh = 0;
	bool stored = true;

	if (from == detail->assembled)
		direct_to = detail->early.first ? SCAP_MIN(to, detail->early.first->from) : to;
	direct_to = SCAP_MAX(direct_to, from);
	if (direct_to < to)
		stored = hold(engine, detail, intake, direct_to, to, &fresh);
	count(engine, detail, intake, (uint32_t)(direct_to - from) + fresh);
	if (!stored)
		place_without_waiting(engine, detail, intake, from, to);
	else if (direct_to > from)
		scap_reassembly_append(engine, detail,
				       intake->bytes + (from - intake->segment.offset),
				       (uint32_t)(direct_to - from));
}

static void drop(struct scap_streams *engine, struct scap_detail *detail,
		 const struct scap_intake *intake, int64_t from, int64_t to)
{
	uint32_t len = (uint32_t)(to - from);

	scap_count_dropped(engine, detail, intake->wire_packets, len);
	scap_count_discarded(engine, scap_detail_stream(detail), 0, intake->segment.len - len);
	/* Nobody will send it again for our sake, so it is no use waiting for. */
	while (detail->early.first && detail->early.first->from <= from)
		give_up_first_hole(engine, detail);
	if (detail->early.first)
		to = SCAP_MIN(to, detail->early.first->from);
	if (to > detail->assembled)
		skip(engine, detail, to, SCAP_FAULT_DROPPED);
}

static bool is_out_of_place(const struct scap_detail *detail, int64_t from)
{
	if (from == detail->assembled)
		return false;
	return is_crowded(detail) || (sees_receiver(detail) &&
				      from - SCAP_MAX(detail->assembled, detail->acked) > MAX_LEAD);
}

/* The stream has not come that far. If it really has, the receiver's next ACK will say so. */
static void disbelieve(struct scap_detail *detail)
{
	struct scap_half *half = &detail->connection->flow.half[detail->side];

	scap_stream_fault(scap_detail_stream(detail), SCAP_FAULT_SEQUENCE);
	if (is_crowded(detail))
		return;
	half->next = detail->early.first ? detail->early.last->to : detail->assembled;
	detail->stays = true;
	scap_detail_stream(detail)->wants_acks = 1;
}

void scap_reassemble(struct scap_streams *engine, struct scap_detail *detail,
		     const struct scap_intake *intake, const struct scap_datagram *datagram)
{
	const struct scap_segment *segment = &intake->segment;
	struct scap_stream *stream = scap_detail_stream(detail);
	int64_t limit = scap_stream_limit(stream);
	int64_t from = SCAP_MAX(segment->offset, detail->assembled);
	int64_t to = SCAP_MIN(segment->offset + intake->present, limit);
	int64_t claimed_to = SCAP_MIN(segment->offset + segment->len, limit);
	bool wanted = from < to && !is_out_of_place(detail, from);
	bool admitted = segment->tcp_flags & SCAP_TCP_SYN ||
			scap_loss_admits(engine, detail->connection, detail->side, from);

	if (admitted && engine->config.wants_packets)
		admitted = scap_chunk_log(engine, detail, datagram, segment->offset);
	if (!wanted) {
		if (from < to)
			disbelieve(detail);
		count(engine, detail, intake, 0);
	} else if (admitted) {
		place(engine, detail, intake, from, to);
	} else {
		drop(engine, detail, intake, from, to);
	}
	append_what_waited(engine, detail);
	if (intake->present < segment->len && segment->offset <= detail->assembled &&
	    detail->assembled < claimed_to) {
		skip(engine, detail, claimed_to, SCAP_FAULT_TRUNCATED);
		append_what_waited(engine, detail);
	}
	if (detail->early.first)
		scap_reassembly_acknowledged(engine, detail, 0);
}
