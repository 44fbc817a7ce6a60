/* SPDX-License-Identifier: GPL-2.0-only */
/* One of Snort's packet threads at work on its shard. Only that thread may call these. */
#ifndef SCAP_DAQ3_WORKER_H
#define SCAP_DAQ3_WORKER_H

#include <stdatomic.h>

#include "daq3-scap/pool.h"

struct scap_daq3_worker {
	struct scap_shard *shard;
	struct scap_daq3_pool pool;
	bool live, bypasses_all;
	unsigned int timeout_ms; /* 0 for none */
	uint32_t clock_ms;	 /* when Snort's clock last moved, by a packet or a timeout */
	atomic_bool is_interrupted;
	bool may_have_reloaded;
	const uint64_t *alerts;		      /* Snort's count, or NULL */
	uint64_t alerts_before;		      /* that count when the work on a message began */
	uint64_t received, received_at_reset; /* the wire's packets that Snort has been given */
	DAQ_Stats_t stats;		      /* only the verdicts */
	struct scap_counters reset; /* the shard's counters when the statistics were last reset */
};

/* Returns DAQ_RSTAT_OK with one message, or else with none. */
DAQ_RecvStatus scap_daq3_worker_receive(struct scap_daq3_worker *worker, unsigned int max,
					const DAQ_Msg_t **message);

/* Takes messages in any order. Returns false for one that Snort does not have. */
bool scap_daq3_worker_finalize(struct scap_daq3_worker *worker, const DAQ_Msg_t *message,
			       DAQ_Verdict verdict);

/* Any thread may call this one. */
void scap_daq3_worker_interrupt(struct scap_daq3_worker *worker);

/* Takes back what Snort has not finalized, as unread. */
void scap_daq3_worker_stop(struct scap_daq3_worker *worker);

DAQ_Stats_t scap_daq3_worker_stats(const struct scap_daq3_worker *worker);
void scap_daq3_worker_reset_stats(struct scap_daq3_worker *worker);

#endif
