/* SPDX-License-Identifier: GPL-2.0-only */
/* A worker's receive loop. */
#include "suricata-capture-scap/capture.h"

#include "packet.h"
#include "source-pcap-file-helper.h"
#include "suricata.h"
#include "tmqh-packetpool.h"
#include "util-checksum.h"
#include "util-time.h"

#include "lib/base/system.h"

#define IDLE_TIMEOUT_MS 100
#define PUBLISH_INTERVAL_MS 100
#define FINISH_POLL_US 2000

/* The stream engine counts a file's bad checksums here, whoever reads the file. */
extern PcapFileGlobalVars pcap_g;

__thread struct scap_worker *scap_this_worker;

static atomic_bool capture_failed;

/* Without a first time for every worker, an idle one would hold up the flow manager. */
static void start_file_clock(SCTime_t time)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	static atomic_bool started;

	if (started)
		return;
	pthread_mutex_lock(&lock);
	if (!started)
		TmThreadsInitThreadsTimestamp(time);
	started = true;
	pthread_mutex_unlock(&lock);
}

/* checksum-checks: auto gives up on checksums if a tenth of the first packets have wrong ones. */
static void sample_checksums(struct scap_capture *capture)
{
	uint64_t invalid;

	if (capture->sampled >= CHECKSUM_SAMPLE_COUNT ||
	    ++capture->sampled != CHECKSUM_SAMPLE_COUNT)
		return;
	invalid = capture->live ? LiveDeviceInvalidChecksumsGet(capture->device) :
				  SC_ATOMIC_GET(pcap_g.invalid_checksums);
	if (!ChecksumAutoModeCheck(CHECKSUM_SAMPLE_COUNT, CHECKSUM_SAMPLE_COUNT, invalid))
		return;
	capture->ignore_checksums = true;
	/* A file is read ahead by a chance amount, and its results must repeat. */
	if (capture->live)
		scap_feed_ignore_checksums(capture->feed);
}

/* A worker finishes a packet, and all inside it, before this returns; so the data is only lent. */
static TmEcode process(struct scap_worker *worker, const struct scap_feed_packet *from)
{
	struct scap_capture *capture = worker->capture;
	const struct scap_frame *frame = &from->frame;
	Packet *packet = PacketGetFromQueueOrAlloc();
	TmEcode result;

	if (!packet)
		return TM_ECODE_FAILED;
	PKT_SET_SRC(packet, PKT_SRC_WIRE);
	packet->ts = scap_engine_time(frame->time_ns);
	packet->datalink = scap_feed_source(capture->feed)->datalink;
	packet->livedev = capture->device;
	if (!capture->live) {
		start_file_clock(packet->ts);
		packet->pcap_cnt = from->number;
	}
	if (capture->sample_checksums)
		sample_checksums(capture);
	if (frame->flags & (SCAP_FRAME_CHECKSUM_UNFINISHED | SCAP_FRAME_VERIFIED) ||
	    capture->ignore_checksums)
		packet->flags |= PKT_IGNORE_CHECKSUM;
	PacketSetData(packet, frame->data, frame->captured_len);
	scap_bypass_offer(packet);
	worker->current = packet;
	worker->received = from;
	worker->verdict = SCAP_VERDICT_INSPECTED;
	scap_clock_begin_packet(worker);
	result = TmThreadsSlotProcessPkt(worker->thread, worker->next_slot, packet);
	scap_clock_end_packet(worker);
	worker->current = NULL;
	/* A packet that skipped detection has cost nothing worth blaming. */
	scap_shard_cancel_work(worker->shard);
	scap_shard_finalize(worker->shard, from, worker->verdict);
	return result;
}

/* Suricata has no way to shut down in good order and still report a failure. */
static void exit_with_failure(void)
{
	fflush(NULL);
	_exit(EXIT_FAILURE);
}

static void leave(struct scap_worker *worker, int result)
{
	struct scap_capture *capture = worker->capture;

	if (result == SCAP_FEED_FAILED && !atomic_exchange(&capture_failed, true)) {
		SCLogError("scap: %s", scap_feed_error(capture->feed));
		atexit(exit_with_failure);
	}
	scap_shard_flush(worker->shard);
	/* Only the last worker may stop the engine: the others still have packets. */
	if (--capture->workers_running == 0) {
		scap_feed_finish(capture->feed);
		scap_clock_close(capture);
		capture->finished = true;
		EngineStop();
	}
	/* Finishing books the last packets, and Suricata logs its last statistics before threads
	 * exit. */
	while (!capture->finished && !TmThreadsCheckFlag(worker->thread, THV_KILL)) {
		scap_clock_keep(worker);
		TmThreadsCaptureHandleTimeout(worker->thread, NULL);
		usleep(FINISH_POLL_US);
	}
	scap_counters_publish(worker);
	StatsSyncCounters(worker->thread);
}

static TmEcode receive_loop(ThreadVars *thread, void *data, void *slot)
{
	struct scap_worker *worker = data;
	struct scap_feed *feed = worker->capture->feed;
	uint32_t published_ms = 0, stopped_ms = 0;
	bool stopping = false;
	int result = 0;

	scap_this_worker = worker;
	worker->next_slot = ((TmSlot *)slot)->slot_next;
	scap_clock_start(worker);
	TmThreadsSetFlag(thread, THV_RUNNING);
	while (result >= 0) {
		const struct scap_feed_packet *packet;
		uint32_t now_ms;

		scap_evidence_review(worker);
		result = scap_shard_receive(worker->shard, &packet, 1, IDLE_TIMEOUT_MS);
		if (result > 0 && process(worker, packet) != TM_ECODE_OK)
			FatalError("scap: Suricata failed to process a packet");
		if (result == 0)
			TmThreadsCaptureHandleTimeout(thread, NULL);
		if (scap_shard_has_batch(worker->shard) && !suricata_ctl_flags)
			continue;

		now_ms = scap_clock_ms();
		if (now_ms - published_ms >= PUBLISH_INTERVAL_MS || result == 0) {
			scap_counters_publish(worker);
			scap_clock_keep(worker);
			published_ms = now_ms;
		}
		StatsSyncCountersIfSignalled(thread);
		if (suricata_ctl_flags && !stopping) {
			stopping = true;
			stopped_ms = now_ms;
			scap_feed_stop(feed);
		}
		if (stopping && now_ms - stopped_ms >= scap_feed_options(feed)->drain_time_ms)
			break;
	}
	leave(worker, result);
	return TM_ECODE_DONE;
}

static TmEcode wake(ThreadVars *thread, void *data)
{
	struct scap_worker *worker = data;

	(void)thread;
	if (worker)
		scap_shard_wake(worker->shard);
	return TM_ECODE_OK;
}

static TmEcode init_thread(ThreadVars *thread, const void *initial, void **data)
{
	struct scap_capture *capture = (struct scap_capture *)initial;
	struct scap_worker *worker = SCCalloc(1, sizeof(*worker));
	unsigned int number = capture->workers_created++;
	struct scap_error error;

	if (!worker)
		return TM_ECODE_FAILED;
	worker->capture = capture;
	worker->thread = thread;
	worker->shard = scap_feed_shard(capture->feed, number);
	worker->clock = capture->live ? &capture->clocks[number] : NULL;
	scap_counters_register(worker);
	/* Earlier, threads would die in the fork of -D; later, limit-noproc would forbid them. */
	if (number + 1 == scap_feed_options(capture->feed)->threads &&
	    !scap_feed_start(capture->feed, &error))
		FatalError("scap: %s", error.text);
	*data = worker;
	return TM_ECODE_OK;
}

static TmEcode free_thread(ThreadVars *thread, void *data)
{
	struct scap_worker *worker = data;

	/* A stop during start-up skips the loop altogether. */
	(void)thread;
	scap_feed_finish(worker->capture->feed);
	scap_this_worker = NULL;
	SCFree(worker);
	return TM_ECODE_OK;
}

void scap_receive_register(int slot)
{
	tmm_modules[slot] = (TmModule){
		.name = SCAP_RECEIVE_MODULE,
		.ThreadInit = init_thread,
		.PktAcqLoop = receive_loop,
		.PktAcqBreakLoop = wake,
		.ThreadDeinit = free_thread,
		.flags = TM_FLAG_RECEIVE_TM,
	};
}
