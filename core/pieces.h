/* SPDX-License-Identifier: GPL-2.0-only */
/* Data that waits for what comes before it: TCP segments past a hole, or IP fragments. */
#ifndef SCAP_CORE_PIECES_H
#define SCAP_CORE_PIECES_H

#include "core/arena.h"

/* The values of the public enum scap_policy. */
enum scap_overlap_policy {
	SCAP_OVERLAP_BSD,
	SCAP_OVERLAP_FIRST,
	SCAP_OVERLAP_LAST,
	SCAP_OVERLAP_LINUX,
	SCAP_OVERLAP_WINDOWS,
	SCAP_OVERLAP_SOLARIS,
	SCAP_OVERLAP_POLICIES,
};

struct scap_piece {
	struct scap_piece *next;
	struct scap_piece *child[2]; /* earlier and later, in the search tree */
	int64_t from, to;
	int64_t base; /* the offset of bytes[0]; from moves on when the piece is trimmed */
	uint8_t bytes[];
};

/* In order, and without overlaps. Zero it to begin. */
struct scap_pieces {
	struct scap_piece *first, *last;
	struct scap_piece *root;
	uint32_t count;
	uint32_t bytes;
};

struct scap_insertion {
	const uint8_t *bytes; /* those of offset start */
	int64_t start, end;   /* as it was sent, which is what policies compare */
	int64_t from, to;     /* the part to store */
	uint8_t policy;
	bool fragment;

	/* Results. */
	uint32_t fresh; /* bytes that were not covered before */
	bool conflict;	/* it overlapped other bytes, and differed */
};

/* False if the pool ran out, in which case only a part may have been stored. */
bool scap_pieces_insert(struct scap_pieces *pieces, struct scap_pool *pool,
			struct scap_insertion *insertion);

/* The caller frees the piece. */
struct scap_piece *scap_pieces_pop(struct scap_pieces *pieces);
void scap_pieces_clear(struct scap_pieces *pieces, struct scap_pool *pool);

SCAP_INLINE uint8_t *scap_piece_at(struct scap_piece *piece, int64_t offset)
{
	return piece->bytes + (offset - piece->base);
}

#endif
