/* SPDX-License-Identifier: GPL-2.0-only */
/* A capture whose stream engine runs in the module. The calling thread only starts and ends it. */
#ifndef SCAP_STREAMS_IN_KERNEL_H
#define SCAP_STREAMS_IN_KERNEL_H

#include "lib/streams/device.h"
#include "lib/streams/settings.h"

/* Returns false if the module does not take the capture on. */
bool scap_in_kernel_prepare(const struct scap_settings *settings, struct scap_device *device,
			    struct scap_error *error);

/* Returns once every callback has run. */
bool scap_in_kernel_run(const struct scap_settings *settings, struct scap_device *device,
			struct scap_error *failure);

/* Any thread may call. The sums pkts and bytes_captured are left to the caller. */
void scap_in_kernel_read_stats(const struct scap_device *device, scap_stats_t *stats);

#endif
