/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Snort expires old sessions after every packet, inspecting what they have left, and the watchdog
 * would blame that packet's flow. So Snort is first sent back to its idle work, which expires the
 * same sessions at nobody's cost. One such turn is a sweep.
 */
#ifndef SCAP_DAQ_SWEEP_H
#define SCAP_DAQ_SWEEP_H

#include "lib/feed/feed.h"

/* Zero it to begin. */
struct scap_sweep {
	uint64_t second;   /* the latest in which a packet was captured */
	uint64_t began_ns; /* the last sweep, if another may follow it */
	int left;
};

/* Has Snort sweep before its next packet. */
void scap_sweep_request(struct scap_sweep *sweep);

/*
 * Returns true if Snort must go idle before it gets the received packet, which was captured at
 * time_ns. It keeps the watchdog from counting the sweeps.
 */
bool scap_sweep_is_due(struct scap_sweep *sweep, struct scap_shard *shard, uint64_t time_ns);

#endif
