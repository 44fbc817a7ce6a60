/* SPDX-License-Identifier: GPL-2.0-only */
/* The state behind scap_t. Only the public calls see it. */
#ifndef SCAP_STREAMS_CAPTURE_H
#define SCAP_STREAMS_CAPTURE_H

#include <pthread.h>

#include "lib/streams/device.h"
#include "lib/streams/in_process.h"
#include "lib/streams/settings.h"

struct scap {
	struct scap_settings settings;
	struct scap_device device;
	bool started;

	pthread_mutex_t stats_lock; /* guards the rest */
	bool runs_in_kernel;
	struct scap_in_process *in_process; /* while it runs */
	scap_stats_t final_stats;
};

#endif
