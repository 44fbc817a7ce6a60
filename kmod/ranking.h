/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What a filling ring of packets turns away. The feed decides what an engine is spared, through the
 * cutoff table. This is for when the feed itself falls behind: the ring then loses tails and low
 * priorities first. The ring's lock guards it.
 */
#ifndef SCAP_KMOD_RANKING_H
#define SCAP_KMOD_RANKING_H

#include "core/flow_table.h"
#include "kmod/instance.h"

struct scap_ranking {
	struct scap_flow_table flows;
	u32 stride; /* a power of two; a calm ring tracks one TCP segment in this many bytes */
	u64 evicted;
};

size_t scap_ranking_size(u32 max_flows);
void scap_ranking_init(struct scap_ranking *ranking, void *memory, u32 max_flows, s64 head);

/* used is in thousandths of the ring. */
bool scap_ranking_admits(struct scap_ranking *ranking, const struct scap_instance *instance,
			 const struct scap_datagram *datagram, u32 used);

#endif
