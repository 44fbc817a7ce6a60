/* SPDX-License-Identifier: GPL-2.0-only */
/* What a limit means for each packet of one flow. */
#ifndef SCAP_SPD_FLOW_H
#define SCAP_SPD_FLOW_H

#include "lib/spd/histogram.h"

struct scap_spd_policy {
	uint32_t limit;
	uint32_t allowance; /* further packets for a flow that has alerted */
	bool adaptive; /* the limit varies by flow, and a change of direction gets a new head */
};

struct scap_spd_packet {
	uint32_t payload_len;
	uint32_t sequence, acknowledged;
	uint8_t side; /* 0 or 1 */
	bool tcp, has_ack;
	bool closes; /* FIN or RST */
};

enum scap_spd_action {
	SCAP_SPD_INSPECT,
	SCAP_SPD_TRACK, /* no rules, but the engine's TCP window must follow it */
	SCAP_SPD_SKIP,
};

struct scap_spd_verdict {
	enum scap_spd_action action;
	uint32_t size; /* for scap_spd_controller_count() */
	bool flush;    /* after this packet, what the engine has queued of its peer is complete */
};

/* All zeros is a new flow. */
struct scap_spd_flow {
	uint32_t packets;
	uint32_t inspected_end[2];
	bool unacknowledged[2], unflushed[2];
	uint8_t stretch; /* the caller's: a random number, so that a sender cannot aim */
	uint8_t last_side;
	uint8_t head_left;
	uint8_t debt;
	bool alerted; /* the caller's */
};

struct scap_spd_verdict scap_spd_flow_judge(struct scap_spd_flow *flow,
					    const struct scap_spd_policy *policy,
					    const struct scap_spd_packet *packet);

#endif
