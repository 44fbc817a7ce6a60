/* SPDX-License-Identifier: GPL-2.0-only */
/* Copies a shard's counters into stats.log, EVE and iface-stat. */
#include "suricata-capture-scap/capture.h"

#include "counters.h"

void scap_counters_register(struct scap_worker *worker)
{
	/* Suricata keeps the pointers. */
	static const char *const outcome_names[SCAP_OUTCOMES] = {
		[SCAP_DELIVERED] = "capture.scap.delivered",
		[SCAP_FILTERED] = "capture.scap.filtered",
		[SCAP_BYPASSED] = "capture.scap.bypassed",
		[SCAP_SHED] = "capture.scap.shed",
		[SCAP_LOST] = "capture.scap.lost",
	};
	struct scap_counter_ids *ids = &worker->ids;
	ThreadVars *thread = worker->thread;

	ids->kernel_packets = StatsRegisterCounter("capture.kernel_packets", thread);
	ids->kernel_drops = StatsRegisterCounter("capture.kernel_drops", thread);
	ids->errors = StatsRegisterCounter("capture.errors", thread);
	ids->seen = StatsRegisterCounter("capture.scap.seen", thread);
	for (int outcome = 0; outcome < SCAP_OUTCOMES; outcome++)
		ids->outcome[outcome] = StatsRegisterCounter(outcome_names[outcome], thread);
	ids->queued = StatsRegisterCounter("capture.scap.queued", thread);
	ids->kernel_dropped = StatsRegisterCounter("capture.scap.kernel_dropped", thread);
	ids->truncated = StatsRegisterCounter("capture.scap.truncated", thread);
	ids->backlog_bytes = StatsRegisterCounter("capture.scap.backlog_bytes", thread);
	ids->paged = StatsRegisterCounter("capture.scap.paged", thread);
	ids->spool_bytes = StatsRegisterCounter("capture.scap.spool_bytes", thread);
	ids->deferred = StatsRegisterCounter("capture.scap.deferred", thread);
	ids->flows_deferred = StatsRegisterCounter("capture.scap.flows_deferred", thread);
}

/* Suricata adds up its workers' counters, so only the first carries these. */
static uint64_t link_errors(const struct scap_worker *worker)
{
	struct scap_feed *feed = worker->capture->feed;

	if (worker->shard != scap_feed_shard(feed, 0))
		return 0;
	return scap_source_link_errors(scap_feed_source(feed));
}

void scap_counters_publish(struct scap_worker *worker)
{
	const struct scap_counter_ids *ids = &worker->ids;
	ThreadVars *thread = worker->thread;
	struct scap_status status;
	const struct scap_counters *counters = &status.counters;
	uint64_t packets, drops;

	scap_shard_status(worker->shard, &status);
	/* As with af-packet: packets include drops, but not what the BPF filter rejected. */
	packets = counters->seen - counters->by_reason[SCAP_REASON_BPF];
	drops = scap_counters_total(counters, SCAP_SHED) + scap_counters_total(counters, SCAP_LOST);
	StatsSetUI64(thread, ids->kernel_packets, packets);
	StatsSetUI64(thread, ids->kernel_drops, drops);
	StatsSetUI64(thread, ids->errors, link_errors(worker));
	StatsSetUI64(thread, ids->seen, counters->seen);
	for (int outcome = 0; outcome < SCAP_OUTCOMES; outcome++)
		StatsSetUI64(thread, ids->outcome[outcome], scap_counters_total(counters, outcome));
	StatsSetUI64(thread, ids->queued, counters->queued);
	StatsSetUI64(thread, ids->kernel_dropped, counters->kernel_dropped);
	StatsSetUI64(thread, ids->truncated, counters->truncated);
	StatsSetUI64(thread, ids->backlog_bytes, status.backlog_bytes);
	StatsSetUI64(thread, ids->spool_bytes, status.spool_bytes);
	StatsSetUI64(thread, ids->paged, counters->paged);
	StatsSetUI64(thread, ids->deferred, counters->deferred);
	StatsSetUI64(thread, ids->flows_deferred, counters->flows_deferred);

	if (!worker->capture->device)
		return;
	LiveDevicePktsAdd(worker->capture->device, packets - worker->device_packets);
	LiveDeviceDropAdd(worker->capture->device, drops - worker->device_drops);
	worker->device_packets = packets;
	worker->device_drops = drops;
}
