/* SPDX-License-Identifier: GPL-2.0-only */
/* Has the kernel drop streams that are past their cutoff, and keeps their statistics right. */
#ifndef SCAP_STREAMS_KERNEL_CUTOFF_H
#define SCAP_STREAMS_KERNEL_CUTOFF_H

#include "core/streams.h"
#include "lib/source/cut_filter.h"

/* One shard's entries in the kernel. Zero it, and set the first two. */
struct scap_kernel_cutoff {
	struct scap_streams *engine;
	struct scap_cut_filter *filter; /* NULL if the kernel cannot drop */
	uint32_t entries;
	uint32_t collected_ms;
	uint64_t packets;		/* that the kernel dropped past a cutoff */
	uint32_t owner[SCAP_CUT_SLOTS]; /* connection numbers */
};

void scap_kernel_cutoff_add(struct scap_kernel_cutoff *cutoff, struct scap_connection *connection);
void scap_kernel_cutoff_remove(struct scap_kernel_cutoff *cutoff,
			       struct scap_connection *connection);

/* Books what the kernel has dropped, if that has not been done lately. */
void scap_kernel_cutoff_collect(struct scap_kernel_cutoff *cutoff);

#endif
