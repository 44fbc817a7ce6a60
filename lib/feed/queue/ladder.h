/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The overload policy, as pure functions of the backlog. With no state there is nothing
 * to oscillate: the cutoff settles where the engine keeps up, and lifts with the backlog.
 */
#ifndef SCAP_FEED_QUEUE_LADDER_H
#define SCAP_FEED_QUEUE_LADDER_H

#include "core/cutoff.h"

struct scap_backlog {
	uint64_t bytes;
	uint64_t capacity;
	uint32_t age_ms; /* of the oldest packet */
	uint32_t max_delay_ms;
};

/* Step 1: is this more than a ripple? */
bool scap_ladder_reorders(const struct scap_backlog *backlog);

/* Step 4: the cutoff for this backlog, from SCAP_NO_CUTOFF down to head. */
int64_t scap_ladder_cutoff(const struct scap_backlog *backlog, int64_t head);

/* Returns true if the backlog is far enough below the first cutoff for cut flows to go on. */
bool scap_ladder_resumes(const struct scap_backlog *backlog);

/* The last resort: what is left belongs to the flows that have already begun. */
bool scap_ladder_refuses_flows(const struct scap_backlog *backlog);

/* That reserve is shared out: how many packets a flow may have waiting when heads take this much
 * of the memory. UINT32_MAX while they leave it alone. */
uint32_t scap_ladder_allowance(uint64_t head_bytes, uint64_t capacity);

#endif
