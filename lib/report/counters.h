/* SPDX-License-Identifier: GPL-2.0-only */
/* seen = delivered + filtered + bypassed + shed + lost + queued, in wire packets. */
#ifndef SCAP_REPORT_COUNTERS_H
#define SCAP_REPORT_COUNTERS_H

#include "core/port.h"

enum scap_outcome {
	SCAP_DELIVERED,
	SCAP_FILTERED,
	SCAP_BYPASSED,
	SCAP_SHED,
	SCAP_LOST,
	SCAP_OUTCOMES,
};

/* Why a packet had its outcome. Zero doubles as "no reason to withhold it". */
enum scap_reason {
	SCAP_REASON_ORIGINAL,
	SCAP_REASON_MERGED,
	SCAP_REASON_BPF,
	SCAP_REASON_CUTOFF,
	SCAP_REASON_BYPASS,
	SCAP_REASON_OVERLOAD,
	SCAP_REASON_MEMORY,
	SCAP_REASON_EXPIRED,
	SCAP_REASON_SCANNED,
	SCAP_REASON_SPOOL,
	SCAP_REASON_STOPPED,
	SCAP_REASON_UNREASSEMBLED, /* delivered, but the engine had lost its connection */
	SCAP_REASON_RING,
	SCAP_REASON_UNREAD,
	SCAP_REASONS,
};

/* The reasons that can apply to a known flow, and so appear in its ledger record. */
#define SCAP_FIRST_FLOW_REASON SCAP_REASON_CUTOFF

/*
 * Returns true if a second look makes up for what a flow's range lists. The engine would bypass a
 * flow again, and a dry run gives up only what still waits when it stops.
 */
static inline bool scap_reason_is_owed(enum scap_reason reason, bool dry_run)
{
	return dry_run ? reason == SCAP_REASON_STOPPED : reason != SCAP_REASON_BYPASS;
}

/* The overload ladder. The numbers are those of the documentation. */
enum scap_step {
	SCAP_STEP_CALM = 0,
	SCAP_STEP_REORDER = 1,
	SCAP_STEP_PAGE = 2,
	SCAP_STEP_TRIAGE = 3,
	SCAP_STEP_SHED = 4
};

/* How much of its head a flow gets. The parts are of the head's size, each way. */
enum scap_depth {
	SCAP_DEPTH_NONE,
	SCAP_DEPTH_FIRST_PACKET,
	SCAP_DEPTH_FIRST_MESSAGE,
	SCAP_DEPTH_EIGHTH,
	SCAP_DEPTH_QUARTER,
	SCAP_DEPTH_HALF,
	SCAP_DEPTH_WHOLE,
	SCAP_DEPTH_ALL, /* also its later requests, and what passes through a cut */
};

struct scap_counters {
	uint64_t seen;
	uint64_t queued;
	uint64_t by_reason[SCAP_REASONS];
	uint64_t dry_run[SCAP_OUTCOMES];
	uint64_t kernel_dropped;
	uint64_t truncated;
	uint64_t flows;
	uint64_t flows_evicted;
	uint64_t paged, deferred; /* packets, whatever their outcome */
	uint64_t flows_deferred, sources_marked;
	uint64_t rescues, rescues_refused, resumptions, promotions;
	uint64_t flows_shortened, flows_passed_over;
};

/* The counters and the state of the moment. */
struct scap_status {
	struct scap_counters counters;
	enum scap_step step;
	int64_t cutoff;	       /* SCAP_NO_CUTOFF when there is none */
	enum scap_depth depth; /* the least that any flow without a hit gets */
	uint64_t backlog_bytes;
	uint32_t backlog_ms;
	uint64_t spool_packets, spool_bytes;
	bool spool_is_full, spool_is_overdue; /* the second says that age has closed it, not size */
	uint64_t deferred_packets;
	uint64_t watchdog_low_ns; /* 0 if it is off */
	uint32_t literals, literals_demoted;
	uint64_t settled_ns; /* earlier packets have been inspected, or handed to the ledger */
};

const char *scap_outcome_name(enum scap_outcome outcome);
const char *scap_reason_name(enum scap_reason reason);
const char *scap_depth_name(enum scap_depth depth);
enum scap_outcome scap_reason_outcome(enum scap_reason reason);

uint64_t scap_counters_total(const struct scap_counters *counters, enum scap_outcome outcome);
void scap_counters_add(struct scap_counters *sum, const struct scap_counters *more);

#endif
