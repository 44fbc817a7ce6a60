/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The per-flow cutoff.
 *
 * An engine that merely stops getting one side's data soon rejects the rest of the
 * connection, whose numbers run out of its window. So what still passes is renumbered:
 * to the engine the cut side has fallen silent, and the other side and the close stay valid.
 */
#ifndef SCAP_CORE_CUTOFF_H
#define SCAP_CORE_CUTOFF_H

#include "core/track.h"

#define SCAP_NO_CUTOFF 0x7fffffffffffffffLL
#define SCAP_SURE_WINDOW 65535

/* How far the packets that were let through have taken each side. */
struct scap_progress {
	int64_t start[2]; /* where the side was last resumed; 0 if never */
	int64_t end[2];
	int64_t latest_end[2];
	int64_t acked[2]; /* by this side, of the other's bytes */
	bool fin[2];
};

/* Payload that starts at or past at[side] is cut. */
struct scap_cut {
	int64_t at[2];
};

/* How a segment takes up a side again, wherever that had stopped. */
enum scap_resumption {
	SCAP_RESUMES_NOTHING,
	SCAP_RESUMES_SIDE,
	SCAP_RESUMES_AFRESH, /* the engine is to take it for the start of a new connection */
};

/* In order of how much of the packet is changed. */
enum scap_fate {
	SCAP_FATE_PASS,
	SCAP_FATE_RENUMBER,
	SCAP_FATE_STRIP, /* and renumber */
	SCAP_FATE_DROP,
};

#define SCAP_UNCUT ((struct scap_cut){ { SCAP_NO_CUTOFF, SCAP_NO_CUTOFF } })

SCAP_INLINE bool scap_cut_any(const struct scap_cut *cut)
{
	return cut->at[0] != SCAP_NO_CUTOFF || cut->at[1] != SCAP_NO_CUTOFF;
}

/* Whether this is payload past the limit that a cutoff may take. SYNs and fragments never are. */
SCAP_INLINE bool scap_cutoff_exceeded(const struct scap_segment *segment, int64_t limit)
{
	return segment->offset >= limit && segment->len && !segment->fragment &&
	       !(segment->tcp_flags & SCAP_TCP_SYN);
}

/* Where to cut for a segment that exceeds the limit: never behind what has passed. */
SCAP_INLINE int64_t scap_cutoff_point(const struct scap_progress *progress,
				      const struct scap_segment *segment, int64_t limit)
{
	int64_t passed = SCAP_MIN(progress->end[segment->side], segment->offset);

	return SCAP_MAX(limit, passed);
}

/* Decides a segment's fate, and changes it into what the engine should see. */
enum scap_fate scap_cutoff_apply(const struct scap_cut *cut, const struct scap_progress *progress,
				 struct scap_segment *segment);

/* Moves a side to where a sequence or ACK number puts it. Such a number also counts a FIN. */
SCAP_INLINE void scap_progress_resync(struct scap_progress *progress, int side, int64_t offset)
{
	if (offset == progress->end[side] || offset == progress->end[side] + progress->fin[side])
		return;
	progress->start[side] = progress->end[side] = offset;
	progress->acked[!side] = SCAP_MIN(progress->acked[!side], offset);
}

SCAP_INLINE void scap_progress_advance(struct scap_progress *progress,
				       const struct scap_segment *segment)
{
	uint8_t side = segment->side;
	int64_t end = segment->offset + segment->len;

	if (segment->resyncs)
		scap_progress_resync(progress, side, segment->offset);
	if (segment->resyncs && segment->tcp_flags & SCAP_TCP_ACK)
		scap_progress_resync(progress, !side, segment->acked);
	if (segment->resumes == SCAP_RESUMES_AFRESH)
		progress->fin[0] = progress->fin[1] = false;
	if (segment->resumes) {
		progress->start[side] = progress->end[side] = segment->offset;
		progress->acked[!side] = SCAP_MIN(progress->acked[!side], segment->offset);
	}
	if (segment->len) {
		/* The engine rejects a stray segment, so a long jump counts once it is continued.
		 */
		if (end > progress->end[side] &&
		    (segment->offset - progress->end[side] <= SCAP_SURE_WINDOW ||
		     segment->offset == progress->latest_end[side]))
			progress->end[side] = end;
		progress->latest_end[side] = end;
	}
	if (segment->tcp_flags & SCAP_TCP_ACK && segment->acked > progress->acked[side])
		progress->acked[side] =
			SCAP_MIN(segment->acked, progress->end[!side] + progress->fin[!side]);
	if (segment->tcp_flags & SCAP_TCP_FIN)
		progress->fin[side] = true;
}

#endif
