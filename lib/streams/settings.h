/* SPDX-License-Identifier: GPL-2.0-only */
/* What a program has asked of a capture. It is constant once the capture has started. */
#ifndef SCAP_STREAMS_SETTINGS_H
#define SCAP_STREAMS_SETTINGS_H

#include <streamcap/scap.h>

#include "core/rules.h"
#include "core/streams.h"

#define SCAP_MAX_WORKERS 256
#define SCAP_MAX_STREAM_SHARDS 64

struct scap_settings {
	struct scap_streams_config engine; /* as if one shard had all of the memory */
	struct scap_rules rules;
	void (*handler[3])(stream_t *sd); /* by enum scap_event_type */
	size_t memory_size;
	unsigned int worker_count, max_shards;
};

#endif
