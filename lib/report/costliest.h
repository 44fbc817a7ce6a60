/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Which flows and clients have lately taken most of the engine's work. Packets are sampled by
 * their work, into small tables where a newcomer replaces the least (Metwally's Space-Saving).
 */
#ifndef SCAP_REPORT_COSTLIEST_H
#define SCAP_REPORT_COSTLIEST_H

#include "core/flow.h"

#define SCAP_TALLIES 32

/* In nanoseconds or in bytes, whichever work is measured in. */
#define SCAP_WORK_PER_SAMPLE 250000

struct scap_tally {
	/* A client's has only side 0's address, the VLANs and the tunnel. */
	union scap_flow_key key;
	uint64_t work;	    /* at least */
	uint64_t inherited; /* from the entry that it replaced, and perhaps its own */
	uint8_t client;
};

/* Zero it. */
struct scap_costliest {
	uint64_t unsampled, total;
	uint32_t halved_ms;
	struct scap_tally flows[SCAP_TALLIES], clients[SCAP_TALLIES];
};

void scap_costliest_sample(struct scap_costliest *costliest, const struct scap_flow *flow);

static inline void scap_costliest_charge(struct scap_costliest *costliest,
					 const struct scap_flow *flow, uint64_t work)
{
	costliest->unsampled += work;
	if (costliest->unsampled >= SCAP_WORK_PER_SAMPLE)
		scap_costliest_sample(costliest, flow);
}

/* Lets old work count for less. */
void scap_costliest_age(struct scap_costliest *costliest, uint32_t now_ms);

void scap_costliest_merge(struct scap_costliest *sum, const struct scap_costliest *more);

/* Most work first. */
void scap_costliest_sort(struct scap_costliest *costliest);

#endif
