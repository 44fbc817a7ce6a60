/* SPDX-License-Identifier: GPL-2.0-only */
#include "daq3-scap/worker.h"

#include "daq-scap/totals.h"
#include "daq3-scap/reload.h"
#include "daq3-scap/snort.h"
#include "lib/base/system.h"

#define LONGEST_WAIT_MS 1000

/* Returns true if Snort has alerted since the last call. */
static bool has_alerted(struct scap_daq3_worker *worker)
{
	uint64_t before = worker->alerts_before;

	worker->alerts_before = worker->alerts ? *worker->alerts : 0;
	/* A count that has fallen was reset, by perf_monitor for one. */
	return worker->alerts_before && worker->alerts_before != before;
}

/*
 * Snort answers a timeout by moving its clock on by that much, and expiring sessions. So it gets
 * one only when the time has passed, never from a file, and not while late packets need those
 * sessions.
 */
static DAQ_RecvStatus without_packet(struct scap_daq3_worker *worker)
{
	if (!worker->live || !worker->timeout_ms ||
	    scap_clock_ms() - worker->clock_ms < worker->timeout_ms)
		return DAQ_RSTAT_WOULD_BLOCK;
	worker->clock_ms = scap_clock_ms();
	return scap_shard_may_idle(worker->shard, scap_clock_ns(CLOCK_REALTIME), 0) ?
		       DAQ_RSTAT_TIMEOUT :
		       DAQ_RSTAT_WOULD_BLOCK;
}

static unsigned int wait_ms(const struct scap_daq3_worker *worker, uint32_t now_ms)
{
	uint32_t idle_ms = now_ms - worker->clock_ms;

	/* Snort may be holding a message for another thread, and looks for the result between
	 * calls. */
	if (!worker->live && worker->pool.info.available < worker->pool.info.size)
		return 1;
	if (!worker->live || !worker->timeout_ms)
		return LONGEST_WAIT_MS;
	return worker->timeout_ms - SCAP_MIN(idle_ms, worker->timeout_ms - 1);
}

/*
 * A batch is one message long, whatever Snort asks for. A verdict then acts on the flow's very next
 * packet, and the watchdog can still defer it. Snort expires old sessions between a finalize and
 * its next receive, so no flow is charged with their time or credited with their alerts.
 */
DAQ_RecvStatus scap_daq3_worker_receive(struct scap_daq3_worker *worker, unsigned int max,
					const DAQ_Msg_t **message)
{
	const struct scap_feed_packet *packet;
	int result;

	/* Snort runs its commands only after an interruption, and tells a DAQ nothing of a reload.
	 */
	if (worker->may_have_reloaded)
		scap_daq3_reload_note(scap_snort_reload_id());
	worker->may_have_reloaded =
		worker->is_interrupted && atomic_exchange(&worker->is_interrupted, false);
	if (worker->may_have_reloaded)
		return DAQ_RSTAT_INTERRUPTED;
	/* DAQ_RSTAT_NOBUF would end the packet thread. */
	if (!max || !worker->pool.info.available)
		return DAQ_RSTAT_WOULD_BLOCK;
	result = scap_shard_receive(worker->shard, &packet, 1, wait_ms(worker, scap_clock_ms()));
	has_alerted(worker);
	if (result < 0)
		return result == SCAP_FEED_END ? DAQ_RSTAT_EOF : DAQ_RSTAT_ERROR;
	if (!result)
		return without_packet(worker);
	worker->clock_ms = scap_clock_ms();
	worker->received += scap_shard_wire_packets(worker->shard, packet);
	*message = &scap_daq3_pool_take(&worker->pool, packet)->daq;
	return DAQ_RSTAT_OK;
}

static bool ends_inspection(const struct scap_daq3_worker *worker, DAQ_Verdict verdict)
{
	if (verdict == DAQ_VERDICT_BLACKLIST || verdict == DAQ_VERDICT_IGNORE)
		return worker->bypasses_all;
	return verdict == DAQ_VERDICT_WHITELIST;
}

bool scap_daq3_worker_finalize(struct scap_daq3_worker *worker, const DAQ_Msg_t *message,
			       DAQ_Verdict verdict)
{
	struct scap_daq3_message *own = (struct scap_daq3_message *)message;

	if (!own->packet)
		return false;
	if ((unsigned int)verdict >= MAX_DAQ_VERDICT)
		verdict = DAQ_VERDICT_PASS;
	worker->stats.verdicts[verdict] += scap_shard_wire_packets(worker->shard, own->packet);
	scap_shard_end_work(worker->shard, own->packet);
	if (has_alerted(worker))
		scap_shard_promote(worker->shard, own->packet);
	if (ends_inspection(worker, verdict))
		scap_shard_bypass(worker->shard, own->packet, NULL);
	scap_shard_finalize(worker->shard, own->packet, SCAP_VERDICT_INSPECTED);
	scap_daq3_pool_put(&worker->pool, own);
	return true;
}

void scap_daq3_worker_interrupt(struct scap_daq3_worker *worker)
{
	worker->is_interrupted = true;
	scap_shard_wake(worker->shard);
}

void scap_daq3_worker_stop(struct scap_daq3_worker *worker)
{
	for (uint32_t i = 0; i < worker->pool.info.size; i++) {
		struct scap_daq3_message *message = &worker->pool.messages[i];

		if (message->packet) {
			scap_shard_finalize(worker->shard, message->packet, SCAP_VERDICT_UNREAD);
			scap_daq3_pool_put(&worker->pool, message);
		}
	}
	scap_shard_flush(worker->shard);
}

DAQ_Stats_t scap_daq3_worker_stats(const struct scap_daq3_worker *worker)
{
	DAQ_Stats_t stats = worker->stats;
	uint64_t in_hand;
	struct scap_status status;
	const struct scap_counters *now = &status.counters;

	scap_shard_status(worker->shard, &status);
	stats.packets_received = worker->received - worker->received_at_reset;
	stats.hw_packets_dropped = scap_daq_dropped(now) - scap_daq_dropped(&worker->reset);
	stats.packets_filtered = scap_daq_filtered(now) - scap_daq_filtered(&worker->reset);
	stats.hw_packets_received = stats.packets_received + stats.packets_filtered;
	/* The shard counts a packet as queued until it books the whole batch. */
	in_hand = worker->received -
		  SCAP_MIN(worker->received, scap_counters_total(now, SCAP_DELIVERED));
	stats.packets_outstanding = worker->live ? now->queued - SCAP_MIN(now->queued, in_hand) : 0;
	return stats;
}

void scap_daq3_worker_reset_stats(struct scap_daq3_worker *worker)
{
	struct scap_status status;

	scap_shard_status(worker->shard, &status);
	worker->reset = status.counters;
	worker->received_at_reset = worker->received;
	worker->stats = (DAQ_Stats_t){ 0 };
}
