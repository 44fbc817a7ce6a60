/* SPDX-License-Identifier: GPL-2.0-only */
/* A shard's watchdog: cost.c finds the costly flows, and deferral.c makes them wait. */
#ifndef SCAP_FEED_WATCHDOG_WATCHDOG_H
#define SCAP_FEED_WATCHDOG_WATCHDOG_H

#include "lib/feed/policy/policy.h"
#include "lib/feed/tcp/engine_view.h"
#include "lib/watchdog/marks.h"

/* Costly flows' packets. Those that are not at hand are in a spill. */
struct scap_deferral {
	struct scap_flow_list flows; /* with packets at hand, oldest first */
	uint64_t packets;
	uint32_t flow_count;
	uint32_t since_ms;
	uint32_t credited_ms;
	int64_t credit_ns; /* of the guaranteed share */
	struct scap_feed_flow *current;
	uint64_t turn_ns;
	bool charges_share; /* the packet that the engine has now */
};

struct scap_watchdog {
	struct scap_store *store;
	const struct scap_engine *engine;
	struct scap_paging *paging;
	struct scap_parking *parking;
	struct scap_policy *policy;
	struct scap_marks *marks; /* NULL if the watchdog is off */

	struct scap_timer timer;
	struct scap_deferral deferral;
};

#endif
