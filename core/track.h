/* SPDX-License-Identifier: GPL-2.0-only */
/* Follows a flow's opening, progress, close and reuse, and places each packet within it. */
#ifndef SCAP_CORE_TRACK_H
#define SCAP_CORE_TRACK_H

#include "core/flow.h"

/* A packet's place in its flow. An offset is negative before the point where tracking began. */
struct scap_segment {
	int64_t offset;
	int64_t acked; /* in the other side's offsets; only with SCAP_TCP_ACK */
	uint32_t len;
	uint8_t side;
	uint8_t tcp_flags;
	bool tcp : 1;
	bool fragment : 1;
	/* The tracker leaves these false, for its owner to set. */
	bool anchor : 1;  /* an engine needs it to follow the connection */
	bool leaps : 1;	  /* it acknowledges more than the last anchor's window allows */
	bool in_step : 1; /* its numbers fit what was announced and sent */
};

/*
 * Whether this packet shows that a new connection has taken over the tuple. If so, the
 * caller finishes with the old one and calls scap_track_restart() before scap_track().
 * A packet that is not intact (its checksum is wrong) never opens or closes anything.
 */
bool scap_track_reopens(struct scap_flow *flow, const struct scap_packet *packet, bool intact);
void scap_track_restart(struct scap_flow *flow, uint64_t now_ns);

void scap_track(struct scap_flow *flow, const struct scap_packet *packet, bool intact,
		struct scap_segment *segment);

/* The offset that a sequence number stands for, after so many bytes have gone by untracked, which
 * may be more than 2^31. */
SCAP_INLINE int64_t scap_half_offset_after(const struct scap_half *half, uint64_t bytes,
					   uint32_t seq)
{
	int64_t estimate = half->next + (int64_t)bytes;

	return estimate + (int32_t)(seq - half->base - (uint32_t)estimate);
}

/* The one nearest to half->next. */
SCAP_INLINE int64_t scap_half_offset(const struct scap_half *half, uint32_t seq)
{
	return scap_half_offset_after(half, 0, seq);
}

SCAP_INLINE uint32_t scap_half_seq(const struct scap_half *half, int64_t offset)
{
	return half->base + (uint32_t)offset;
}

#endif
