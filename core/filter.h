/* SPDX-License-Identifier: GPL-2.0-only */
/* Runs a user's compiled BPF expression, with the same result in the kernel as outside it. */
#ifndef SCAP_CORE_FILTER_H
#define SCAP_CORE_FILTER_H

#include "core/frame.h"
#include "core/packet.h"

/* Classic BPF, laid out as libpcap has it. */
struct scap_instruction {
	uint16_t opcode;
	uint8_t if_true, if_false;
	uint32_t operand;
};

/* The code need not be sane. */
struct scap_filter {
	const struct scap_instruction *code;
	uint32_t count;		/* 0 for no filter */
	uint32_t mentions_vlan; /* otherwise it ignores a stripped tag, as in stock live capture */
};

enum scap_verdict {
	SCAP_VERDICT_REJECT,
	SCAP_VERDICT_ACCEPT,
	SCAP_VERDICT_BEYOND, /* it read past the captured bytes, which rejects */
};

/* With mirrored, it sees the frame with that packet's addresses and ports exchanged. */
enum scap_verdict scap_filter_run(const struct scap_filter *filter, const struct scap_frame *frame,
				  const struct scap_packet *mirrored);

SCAP_INLINE bool scap_filter_matches(const struct scap_filter *filter,
				     const struct scap_frame *frame)
{
	return !filter->count || scap_filter_run(filter, frame, NULL) == SCAP_VERDICT_ACCEPT;
}

uint32_t scap_filter_most_steps(const struct scap_filter *filter);

/* Whether the packet matches, or would if it went the other way. */
bool scap_filter_matches_flow(const struct scap_filter *filter, const struct scap_frame *frame,
			      const struct scap_packet *packet);

#endif
