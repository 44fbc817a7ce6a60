/* SPDX-License-Identifier: GPL-2.0-only */
/* Shedding packets that already wait reaches into every place where they do. */
#ifndef SCAP_FEED_SHED_SHEDDER_H
#define SCAP_FEED_SHED_SHEDDER_H

#include "lib/feed/policy/lookback.h"
#include "lib/feed/policy/screen.h"
#include "lib/feed/watchdog/watchdog.h"

struct scap_shedder {
	struct scap_store *store;
	const struct scap_engine *engine;
	struct scap_queue *queue;
	struct scap_gathering *gathering;
	struct scap_paging *paging;
	struct scap_parking *parking;
	struct scap_pressure *pressure;
	const struct scap_scan *scan;
	struct scap_offload *offload;
	struct scap_lookbacks *lookbacks;
	struct scap_policy *policy;
	struct scap_screen *screen;
	struct scap_watchdog *watchdog;

	enum scap_step peak_step; /* since the reporter last asked */
};

#endif
