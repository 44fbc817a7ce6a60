/* SPDX-License-Identifier: GPL-2.0-only */
/* The workers of a capture in the kernel. Each takes its events straight from its own queue. */
#ifndef SCAP_STREAMS_QUEUES_H
#define SCAP_STREAMS_QUEUES_H

#include "lib/source/module.h"
#include "lib/streams/settings.h"

struct scap_queues;

/* The module has been set up. Returns NULL on failure. */
struct scap_queues *scap_queues_start(const struct scap_settings *settings,
				      const struct scap_module *module, struct scap_error *error);

/* After the module has stopped: runs what is left, and frees the workers. */
void scap_queues_stop(struct scap_queues *queues);

#endif
