/* SPDX-License-Identifier: GPL-2.0-only */
#include "core/pieces.h"

/*
 * A sender chooses where its pieces go, so finding the place must not take a walk through
 * thousands. This splays the piece that starts at offset to the root, or else a neighbour.
 */
static struct scap_piece *splay(struct scap_piece *root, int64_t offset)
{
	struct scap_piece *trees[2] = { NULL, NULL }, **ends[2] = { &trees[0], &trees[1] };

	while (root->from != offset) {
		int way = offset > root->from;
		struct scap_piece *child = root->child[way];

		if (child && child->from != offset && (offset > child->from) == way) {
			root->child[way] = child->child[!way];
			child->child[!way] = root;
			root = child;
			child = root->child[way];
		}
		if (!child)
			break;
		*ends[!way] = root;
		ends[!way] = &root->child[way];
		root = child;
	}
	for (int side = 0; side < 2; side++) {
		*ends[side] = root->child[side];
		root->child[side] = trees[side];
	}
	return root;
}

static void tree_insert(struct scap_pieces *pieces, struct scap_piece *piece)
{
	if (pieces->root) {
		struct scap_piece *root = splay(pieces->root, piece->from);
		int way = piece->from > root->from;

		piece->child[way] = root->child[way];
		piece->child[!way] = root;
		root->child[way] = NULL;
	}
	pieces->root = piece;
}

static void tree_remove(struct scap_pieces *pieces, struct scap_piece *piece)
{
	splay(pieces->root, piece->from);
	pieces->root = piece->child[1];
	if (!piece->child[0])
		return;
	pieces->root = splay(piece->child[0], piece->from);
	pieces->root->child[1] = piece->child[1];
}

/* The last piece that starts before offset, or NULL. */
static struct scap_piece *last_before(struct scap_pieces *pieces, int64_t offset)
{
	struct scap_piece *root;

	if (!pieces->first || pieces->first->from >= offset)
		return NULL;
	if (pieces->last->from < offset)
		return pieces->last;
	root = pieces->root = splay(pieces->root, offset);
	if (root->from < offset)
		return root;
	root->child[0] = splay(root->child[0], offset);
	return root->child[0];
}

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
	struct scap_piece *previous = last_before(pieces, insertion->from), *piece;
	/* One that starts earlier may be trimmed but never goes, so its link is not needed. */
	struct scap_piece *start = previous, **link = previous ? &start : &pieces->first;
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
			if (from == piece->from && to == piece->to)
				tree_remove(pieces, piece);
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
	*piece = (struct scap_piece){ .next = *link, .from = from, .to = to, .base = from };
	tree_insert(pieces, piece);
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
	int64_t at = insertion->from;
	struct scap_piece *before, **link;

	insertion->fresh =
		(uint32_t)(insertion->to - at) - settle_overlaps(pieces, pool, insertion);
	before = last_before(pieces, at);
	link = before ? &before->next : &pieces->first;
	if (before)
		at = SCAP_MAX(at, before->to);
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

	tree_remove(pieces, piece);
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
