/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Keeps Suricata from forgetting flows whose packets are late, times each packet's own work,
 * and tells the feed which flows have alerted.
 */
#include "suricata-capture-scap/capture.h"

#include "action-globals.h"
#include "flow-hash.h"
#include "flow-private.h"
#include "output-packet.h"
#include "output.h"

/* Less than this is how late any capture is. */
#define LATE_FROM_SECONDS 2

/* A flow may be gone by the time that it is looked for, so its address is only compared. */
static uint64_t handle_of(const Flow *flow)
{
	return (uint64_t)flow->flow_hash << 32 | (uint32_t)((uintptr_t)flow >> 3) | 1;
}

static uint32_t lateness_of(const Flow *flow)
{
	int64_t seconds = (int64_t)time(NULL) - (int64_t)SCTIME_SECS(flow->lastts);

	return (uint32_t)SCAP_MIN(SCAP_MAX(seconds, 0), INT32_MAX / 2);
}

/* The timeout runs from the last packet's capture, and alerts and logs must keep that time. */
enum scap_hold scap_flows_hold(uint64_t handle, unsigned int seconds)
{
	FlowBucket *bucket = &flow_hash[(handle >> 32) % flow_config.hash_size];
	enum scap_hold result = SCAP_HOLD_GONE;

	if (FBLOCK_TRYLOCK(bucket) != 0)
		return SCAP_HOLD_BUSY;
	for (Flow *flow = bucket->head; flow && result == SCAP_HOLD_GONE; flow = flow->next) {
		if (handle_of(flow) != handle)
			continue;
		result = FLOWLOCK_TRYWRLOCK(flow) == 0 ? SCAP_HOLD_DONE : SCAP_HOLD_BUSY;
		if (result == SCAP_HOLD_DONE) {
			flow->timeout_policy =
				FlowGetTimeoutPolicy(flow) + lateness_of(flow) + seconds;
			FLOWLOCK_UNLOCK(flow);
		}
	}
	FBLOCK_UNLOCK(bucket);
	return result;
}

static void note_flow(struct scap_worker *worker, Flow *flow)
{
	uint32_t late = lateness_of(flow);

	scap_reader_note_handle(&worker->reader, handle_of(flow));
	flow->timeout_policy =
		FlowGetTimeoutPolicy(flow) + (late < LATE_FROM_SECONDS ? 0 : late + 1);
}

/* The stream engine's own packets count too, but not those that end other, timed-out flows. */
static bool alerts_on_flow_of(const Packet *packet, const Packet *current)
{
	if (packet != current && packet->root != current &&
	    (!packet->flow || packet->flow != current->flow))
		return false;
	for (uint16_t i = 0; i < packet->alerts.cnt; i++)
		if ((packet->alerts.alerts[i].action & (ACTION_ALERT | ACTION_PASS)) ==
		    ACTION_ALERT)
			return true;
	return false;
}

/*
 * Asked of every packet after detection, with its flow locked. What follows, the logs of
 * transactions and the last inspection of other flows that have timed out, is not its doing.
 */
static bool after_detection(ThreadVars *thread, void *data, const Packet *packet)
{
	struct scap_worker *worker = scap_this_worker;

	(void)thread, (void)data;
	if (!worker || !worker->current || !worker->capture->live)
		return false;
	/* The innermost packet of a tunnel comes first, and has the flow that the feed means. */
	if (packet->flow && !worker->flow_noted && !(packet->flags & PKT_PSEUDO_STREAM_END) &&
	    (packet == worker->current || packet->root == worker->current)) {
		worker->flow_noted = true;
		note_flow(worker, packet->flow);
	}
	if (packet == worker->current)
		scap_reader_end_work(&worker->reader);
	if (alerts_on_flow_of(packet, worker->current))
		scap_reader_promote(&worker->reader);
	return false;
}

static int log_nothing(ThreadVars *thread, void *data, const Packet *packet)
{
	(void)thread, (void)data, (void)packet;
	return 0;
}

TmEcode scap_logger_begin_thread(ThreadVars *thread, const void *initial, void **data)
{
	(void)initial;
	*data = thread;
	return TM_ECODE_OK;
}

static void register_logger(void *unused)
{
	(void)unused;
	if (SCOutputRegisterPacketLogger(LOGGER_USER, "scap", log_nothing, after_detection, NULL,
					 scap_logger_begin_thread, NULL) != 0)
		FatalError("scap: out of memory");
	/* Suricata has already left out the kinds of logger that its own outputs do not need. */
	OutputClearActiveLoggers();
	OutputSetupActiveLoggers();
}

void scap_flows_register(void)
{
	if (SCRegisterOnLoggingReady(register_logger, NULL) != 0)
		FatalError("scap: out of memory");
}
