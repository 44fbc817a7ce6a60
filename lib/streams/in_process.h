/* SPDX-License-Identifier: GPL-2.0-only */
/* A capture whose stream engines run in this process: its shards, and their threads. */
#ifndef SCAP_STREAMS_IN_PROCESS_H
#define SCAP_STREAMS_IN_PROCESS_H

#include "lib/streams/device.h"
#include "lib/streams/settings.h"

struct scap_in_process;

/* Divides the device among as many shards as the settings allow. Returns NULL on failure. */
struct scap_in_process *scap_in_process_create(const struct scap_settings *settings,
					       struct scap_device *device,
					       struct scap_error *error);
void scap_in_process_destroy(struct scap_in_process *capture);

/* Returns once every callback has run. */
bool scap_in_process_run(struct scap_in_process *capture, struct scap_error *failure);

/* Any thread may call. The sums pkts and bytes_captured are left to the caller. */
void scap_in_process_read_stats(struct scap_in_process *capture, scap_stats_t *stats);

#endif
