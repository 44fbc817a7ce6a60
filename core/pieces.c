/* SPDX-License-Identifier: GPL-2.0-only */
#include "core/pieces.h"

/* After Shankar and Paxson's and Novak and Sturges's surveys of what receivers do. */
static bool newcomer_wins(const struct scap_insertion *newcomer, const struct scap_piece *old)
{
	bool starts_earlier = newcomer->start < old->from,
	     starts_equal = newcomer->start == old->from;
	bool ends_later = newcomer->end > old->to, ends_equal = newcomer->end == old->to;

	switch (newcomer->policy) {
	case SCAP_OVERLAP_FIRST:
		return false;
	case SCAP_OVERLAP_LAST:
		return true;
	case SCAP_OVERLAP_LINUX:
		return starts_earlier || (starts_equal && (newcomer->fragment || ends_later));
	case SCAP_OVERLAP_WINDOWS:
		return starts_earlier && (!newcomer->fragment || ends_later);
	case SCAP_OVERLAP_SOLARIS:
		if (newcomer->fragment)
			return starts_earlier && (ends_later || ends_equal);
		return ends_later || (ends_equal && (starts_earlier || starts_equal));
	default:
		return starts_earlier;
	}
}

static const uint8_t *bytes_at(const struct scap_insertion *insertion, int64_t offset)
{
	return insertion->bytes + (offset - insertion->start);
}

/* Takes from the old pieces what the newcomer wins. Returns how many bytes overlapped. */
static uint32_t settle_overlaps(struct scap_pieces *pieces, struct scap_pool *pool,
				struct scap_insertion *insertion)
{
	struct scap_piece **link = &pieces->first, *piece, *previous = NULL;
	uint32_t overlapped = 0;

	while ((piece = *link) && piece->from < insertion->to) {
		int64_t from = SCAP_MAX(piece->from, insertion->from),
			to = SCAP_MIN(piece->to, insertion->to);
		uint32_t len = from < to ? (uint32_t)(to - from) : 0;
		bool wins = len && newcomer_wins(insertion, piece);

		overlapped += len;
		if (len && __builtin_memcmp(scap_piece_at(piece, from), bytes_at(insertion, from),
					    len) != 0)
			insertion->conflict = true;
		if (wins && from > piece->from && to < piece->to) {
			__builtin_memcpy(scap_piece_at(piece, from), bytes_at(insertion, from),
					 len);
		} else if (wins) {
			pieces->bytes -= len;
			if (from == piece->from)
				piece->from = to;
			else
				piece->to = from;
		}
		if (piece->from < piece->to) {
			previous = piece;
			link = &piece->next;
			continue;
		}
		*link = piece->next;
		if (pieces->last == piece)
			pieces->last = previous;
		pieces->count--;
		scap_pool_free(pool, piece);
	}
	return overlapped;
}

static bool add_piece(struct scap_pieces *pieces, struct scap_pool *pool, struct scap_piece **link,
		      const struct scap_insertion *insertion, int64_t from, int64_t to)
{
	uint32_t len = (uint32_t)(to - from);
	struct scap_piece *piece = scap_pool_alloc(pool, (uint32_t)sizeof(*piece) + len);

	if (!piece)
		return false;
	*piece = (struct scap_piece){ *link, from, to, from };
	__builtin_memcpy(piece->bytes, bytes_at(insertion, from), len);
	*link = piece;
	if (!piece->next)
		pieces->last = piece;
	pieces->count++;
	pieces->bytes += len;
	return true;
}

bool scap_pieces_insert(struct scap_pieces *pieces, struct scap_pool *pool,
			struct scap_insertion *insertion)
{
	struct scap_piece **link = &pieces->first;
	int64_t at = insertion->from;

	insertion->fresh = (uint32_t)(insertion->to - at);
	if (pieces->first && pieces->last->to <= at)
		link = &pieces->last->next;
	else
		insertion->fresh -= settle_overlaps(pieces, pool, insertion);

	for (; at < insertion->to; link = &(*link)->next) {
		int64_t next_taken = *link ? SCAP_MIN((*link)->from, insertion->to) : insertion->to;

		if (at < next_taken && !add_piece(pieces, pool, link, insertion, at, next_taken))
			return false;
		if (!*link)
			break;
		at = SCAP_MAX(at, (*link)->to);
	}
	return true;
}

struct scap_piece *scap_pieces_pop(struct scap_pieces *pieces)
{
	struct scap_piece *piece = pieces->first;

	pieces->first = piece->next;
	pieces->count--;
	pieces->bytes -= (uint32_t)(piece->to - piece->from);
	return piece;
}

void scap_pieces_clear(struct scap_pieces *pieces, struct scap_pool *pool)
{
	while (pieces->first)
		scap_pool_free(pool, scap_pieces_pop(pieces));
}
