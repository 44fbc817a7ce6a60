/* SPDX-License-Identifier: GPL-2.0-only */
/* Reads a spool's packets in their order of arrival, however its blocks overlap. */
#ifndef SCAP_TOOLS_SPOOL_ORDER_H
#define SCAP_TOOLS_SPOOL_ORDER_H

#include "tools/spool/input.h"

/* Returns false to stop. */
typedef bool spool_visit_fn(void *context, const struct scap_frame *frame);

/* Reports damage and goes on past it. Returns whether every packet was visited. */
bool spool_read_in_order(const struct spool_input *input, spool_visit_fn *visit, void *context);

#endif
