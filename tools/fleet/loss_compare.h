/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Finds the packets that one sensor has counted and the other has not, as in section 3.1 of the
 * thesis on DiMAPI. Counts can be compared only if no packet was on its way at their start and end.
 */
#ifndef SCAP_TOOLS_FLEET_LOSS_COMPARE_H
#define SCAP_TOOLS_FLEET_LOSS_COMPARE_H

#include "tools/fleet/loss_counts.h"

/* One direction of a flow, between two such moments. */
struct loss_flow {
	const struct flow_count *name;
	int64_t start_ns, end_ns;
	struct loss_side {
		uint64_t packets, payload_packets, bytes, repeats;
		uint32_t smallest, largest;
		uint8_t ttl;
	} at[2];
	const char *unknown; /* why the counts say nothing of loss, or NULL */
	int lacking;	     /* the sensor with fewer packets */
	uint64_t lost, lost_bytes;
};

typedef void loss_visit_fn(void *context, const struct loss_flow *flow);

/* The counts have been aligned. */
void loss_compare(const struct loss_counts *counts, loss_visit_fn *visit, void *context);

/* Returns the reason in words. */
const char *loss_explain(const char *unknown);

#endif
