/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/report/counters.h"

static const struct {
	const char *name;
	enum scap_outcome outcome;
} reasons[SCAP_REASONS] = {
	[SCAP_REASON_ORIGINAL] = { "original", SCAP_DELIVERED },
	[SCAP_REASON_MERGED] = { "merged", SCAP_DELIVERED },
	[SCAP_REASON_BPF] = { "bpf", SCAP_FILTERED },
	[SCAP_REASON_CUTOFF] = { "cutoff", SCAP_FILTERED },
	[SCAP_REASON_BYPASS] = { "bypass", SCAP_BYPASSED },
	[SCAP_REASON_OVERLOAD] = { "overload", SCAP_SHED },
	[SCAP_REASON_MEMORY] = { "memory", SCAP_SHED },
	[SCAP_REASON_EXPIRED] = { "expired", SCAP_SHED },
	[SCAP_REASON_SCANNED] = { "scanned", SCAP_SHED },
	[SCAP_REASON_SPOOL] = { "spool", SCAP_SHED },
	[SCAP_REASON_STOPPED] = { "stopped", SCAP_SHED },
	[SCAP_REASON_UNREASSEMBLED] = { "unreassembled", SCAP_DELIVERED },
	[SCAP_REASON_RING] = { "ring", SCAP_LOST },
	[SCAP_REASON_UNREAD] = { "unread", SCAP_LOST },
};

const char *scap_outcome_name(enum scap_outcome outcome)
{
	static const char *const names[] = { "delivered", "filtered", "bypassed", "shed", "lost" };

	return names[outcome];
}

const char *scap_reason_name(enum scap_reason reason)
{
	return reasons[reason].name;
}

const char *scap_depth_name(enum scap_depth depth)
{
	static const char *const names[] = { "none",	"first-packet", "first-message", "eighth",
					     "quarter", "half",		"whole",	 "all" };

	return names[depth];
}

enum scap_outcome scap_reason_outcome(enum scap_reason reason)
{
	return reasons[reason].outcome;
}

uint64_t scap_counters_total(const struct scap_counters *counters, enum scap_outcome outcome)
{
	uint64_t total = 0;

	for (int reason = 0; reason < SCAP_REASONS; reason++)
		if (reasons[reason].outcome == outcome)
			total += counters->by_reason[reason];
	return total;
}

void scap_counters_add(struct scap_counters *sum, const struct scap_counters *more)
{
	sum->seen += more->seen;
	sum->queued += more->queued;
	for (int reason = 0; reason < SCAP_REASONS; reason++)
		sum->by_reason[reason] += more->by_reason[reason];
	for (int outcome = 0; outcome < SCAP_OUTCOMES; outcome++)
		sum->dry_run[outcome] += more->dry_run[outcome];
	sum->kernel_dropped += more->kernel_dropped;
	sum->truncated += more->truncated;
	sum->flows += more->flows;
	sum->flows_evicted += more->flows_evicted;
	sum->paged += more->paged;
	sum->deferred += more->deferred;
	sum->flows_deferred += more->flows_deferred;
	sum->sources_marked += more->sources_marked;
	sum->rescues += more->rescues;
	sum->rescues_refused += more->rescues_refused;
	sum->resumptions += more->resumptions;
	sum->promotions += more->promotions;
	sum->flows_shortened += more->flows_shortened;
	sum->flows_passed_over += more->flows_passed_over;
}
