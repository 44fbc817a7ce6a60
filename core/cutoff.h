/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The per-flow cutoff. It leaves packets out and changes none, so the engine sees a real gap.
 *
 * An engine rejects whatever lies past the last window that it has seen, and notices a gap only
 * by data that follows it. So a few packets pass through a cut: those that carry the window
 * forward, the ACK of whatever was delivered, and one segment from behind the gap.
 */
#ifndef SCAP_CORE_CUTOFF_H
#define SCAP_CORE_CUTOFF_H

#include "core/track.h"

#define SCAP_NO_CUTOFF 0x7fffffffffffffffLL
#define SCAP_SURE_WINDOW 65535

/* The engine's window may trail the wire's by this part of its size. */
#define SCAP_STEPS_PER_WINDOW 4

/* Sequence numbers wrap at 4 GiB, so an engine must get a segment well before it is 2 GiB behind.
 */
#define SCAP_LONGEST_GAP (1U << 29)

/* How far the packets that were let through have taken each side. */
struct scap_progress {
	int64_t end[2];
	int64_t acked[2];    /* by this side, of the other's bytes */
	int64_t answered[2]; /* the same, by its payload */
	bool fin[2];
};

/* Payload that starts at or past at[side] is cut. */
struct scap_cut {
	int64_t at[2];
};

/* What the engine can tell of a side's cut. Until it is shown, a cut file looks complete. */
enum scap_gap {
	SCAP_GAP_SHOWN,
	SCAP_GAP_UNOPENED, /* no payload has been left out yet */
	SCAP_GAP_HIDDEN,   /* the side's next segment will show it */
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

/*
 * Returns true if a window of this size, from ack on, has moved a step from the right edge that
 * the engine knows. A step back counts too, so that one stray ACK cannot mislead for long.
 */
SCAP_INLINE bool scap_window_has_moved(uint32_t known_edge, uint32_t ack, uint32_t size)
{
	uint32_t ahead = ack + size - known_edge;

	return ahead && SCAP_MIN(ahead, -ahead) >= size / SCAP_STEPS_PER_WINDOW;
}

/*
 * Returns true if the engine is waiting for this segment. It inspects data only when that is
 * acknowledged, and its parser needs the start of each answer. Only what lies before the other
 * side's cut calls for an answer, or each would call for the next.
 */
SCAP_INLINE bool scap_progress_awaits(const struct scap_progress *progress,
				      const struct scap_cut *cut,
				      const struct scap_segment *segment)
{
	int side = segment->side;
	int64_t delivered = progress->end[!side], asked = SCAP_MIN(delivered, cut->at[!side]);

	if (!(segment->tcp_flags & SCAP_TCP_ACK))
		return false;
	if (segment->len)
		return progress->answered[side] < asked && segment->acked >= asked;
	return progress->acked[side] < delivered && segment->acked > progress->acked[side];
}

/* It is true of each segment that the kernel passes for this reason, but perhaps the first. */
SCAP_INLINE bool scap_progress_is_far_behind(const struct scap_progress *progress,
					     const struct scap_segment *segment)
{
	return segment->offset - progress->end[segment->side] >= SCAP_LONGEST_GAP / 2;
}

SCAP_INLINE void scap_progress_advance(struct scap_progress *progress,
				       const struct scap_segment *segment)
{
	uint8_t side = segment->side;
	int64_t end = segment->offset + segment->len;

	/* The side goes back if a stray segment has taken it far ahead. */
	if (segment->len &&
	    (end > progress->end[side] || end < progress->end[side] - SCAP_SURE_WINDOW)) {
		progress->end[side] = end;
		progress->acked[!side] = SCAP_MIN(progress->acked[!side], end);
		progress->answered[!side] = SCAP_MIN(progress->answered[!side], end);
	}
	if (segment->tcp_flags & SCAP_TCP_ACK && segment->acked > progress->acked[side])
		progress->acked[side] =
			SCAP_MIN(segment->acked, progress->end[!side] + progress->fin[!side]);
	if (segment->len && segment->tcp_flags & SCAP_TCP_ACK)
		progress->answered[side] = SCAP_MIN(segment->acked, progress->end[!side]);
	if (segment->tcp_flags & SCAP_TCP_FIN)
		progress->fin[side] = true;
}

#endif
