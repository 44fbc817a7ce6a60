/* SPDX-License-Identifier: GPL-2.0-only */
/* The scap module for libdaq 2, and so for Snort 2.9. */
#include <pcap/dlt.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "daq-scap/framing.h"
#include "daq-scap/log.h"
#include "daq-scap/readiness.h"
#include "daq-scap/sweep.h"
#include "daq-scap/totals.h"
#include "daq-scap/variables.h"
#include "lib/base/system.h"
#include "lib/feed/feed.h"
#include "lib/spd/spd_link.h"

#define MODULE_VERSION 1
#define LONGEST_WAIT_MS 1000

struct context {
	struct scap_feed *feed;
	struct scap_shard *shard;
	DAQ_State state;
	unsigned int timeout_ms;
	atomic_bool break_loop;
	const struct scap_feed_packet *next;	/* taken, and kept back while Snort sweeps */
	const struct scap_feed_packet *current; /* the one that Snort is inspecting */
	struct scap_sweep sweep;
	bool sweeps;
	DAQ_Stats_t stats;	    /* only what the feed does not count */
	struct scap_counters reset; /* the feed's counters when the statistics were last reset */
	char error[DAQ_ERRBUF_SIZE];
	enum scap_link link;
	uint8_t framed[SCAP_FRAMING_MAX_LEN];
};

/* Snort makes a new instance for each file of --pcap-dir. The statistics file covers them all. */
static struct scap_counters earlier_files;

/* Snort goes on after a damaged file, and takes its exit status from the last file alone. */
static struct scap_error earlier_damage;

static void set_error(void *handle, const char *text)
{
	struct context *context = handle;

	snprintf(context->error, sizeof(context->error), "%.255s", text ? text : "");
}

static int fail(struct context *context, const char *text)
{
	set_error(context, text);
	return DAQ_ERROR;
}

static int initialize(const DAQ_Config_t *config, void **handle, char *errbuf, size_t len)
{
	struct context *context = calloc(1, sizeof(*context));
	struct scap_error error = { "out of memory" };
	struct scap_options options;

	scap_options_init(&options);
	/* Snort tells a DAQ nothing of a reload, but the preprocessor does. */
	options.host.reports_reloads = scap_spd_link_has_preprocessor();
	/* Snort logs an alert's packets by default, and gains little from merging. */
	options.host.logs_packets = true;
	if (context && scap_daq_read_config(config, &options, &error))
		context->feed = scap_feed_open(&options, scap_daq_log, &error);
	scap_options_free(&options);
	if (!context || !context->feed) {
		snprintf(errbuf, len, "%s", error.text);
		free(context);
		return DAQ_ERROR;
	}
	if (!scap_feed_source(context->feed)->live)
		scap_feed_carry_over(context->feed, &earlier_files);
	context->link = scap_feed_source(context->feed)->decoder.link;
	context->shard = scap_feed_shard(context->feed, 0);
	scap_spd_link_join(context->feed, &context->current);
	context->sweeps =
		scap_feed_source(context->feed)->live && scap_feed_options(context->feed)->watchdog;
	context->timeout_ms = config->timeout;
	context->state = DAQ_STATE_INITIALIZED;
	*handle = context;
	return DAQ_SUCCESS;
}

static int set_filter(void *handle, const char *filter)
{
	struct context *context = handle;
	struct scap_error error;

	if (context->state != DAQ_STATE_INITIALIZED)
		return fail(context, "the filter must be set before the capture starts");
	return scap_feed_set_filter(context->feed, filter, &error) ? DAQ_SUCCESS :
								     fail(context, error.text);
}

static int start(void *handle)
{
	struct context *context = handle;
	struct scap_error error;

	if (!scap_feed_start(context->feed, &error))
		return fail(context, error.text);
	context->state = DAQ_STATE_STARTED;
	if (!scap_readiness_announce(&error))
		scap_daq_log(SCAP_LOG_WARNING, error.text);
	return DAQ_SUCCESS;
}

static bool ends_inspection(const struct context *context, DAQ_Verdict verdict)
{
	if (verdict == DAQ_VERDICT_BLACKLIST || verdict == DAQ_VERDICT_IGNORE)
		return scap_feed_options(context->feed)->bypass == SCAP_BYPASS_ALL;
	return verdict == DAQ_VERDICT_WHITELIST;
}

static void finalize(struct context *context, const struct scap_feed_packet **packet,
		     enum scap_feed_verdict verdict)
{
	if (*packet)
		scap_shard_finalize(context->shard, *packet, verdict);
	*packet = NULL;
}

static void inspect(struct context *context, DAQ_Analysis_Func_t callback, void *user)
{
	const struct scap_frame frame =
		scap_framing_is_needed(context->link) ?
			scap_framing_apply(context->link, &context->next->frame, context->framed) :
			context->next->frame;
	DAQ_PktHdr_t header = {
		.ts = { (time_t)(frame.time_ns / SCAP_NS_PER_S),
			(suseconds_t)(frame.time_ns % SCAP_NS_PER_S / 1000) },
		.caplen = frame.captured_len,
		.pktlen = frame.wire_len,
		.ingress_index = DAQ_PKTHDR_UNKNOWN,
		.egress_index = DAQ_PKTHDR_UNKNOWN,
		.ingress_group = DAQ_PKTHDR_UNKNOWN,
		.egress_group = DAQ_PKTHDR_UNKNOWN,
	};
	unsigned int wire_packets = scap_shard_wire_packets(context->shard, context->next);
	DAQ_Verdict verdict;

	context->current = context->next;
	context->next = NULL;
	context->stats.packets_received += wire_packets;
	verdict = callback ? callback(user, &header, frame.data) : DAQ_VERDICT_PASS;
	if ((unsigned int)verdict >= MAX_DAQ_VERDICT)
		verdict = DAQ_VERDICT_PASS;
	context->stats.verdicts[verdict] += wire_packets;
	/* The callback may have stopped the capture. */
	if (!context->current)
		return;
	/* One live session can hold up Snort's expiry, which then catches up in mid-second. */
	if (scap_shard_end_work(context->shard, context->current))
		scap_sweep_request(&context->sweep);
	if (ends_inspection(context, verdict))
		scap_shard_bypass(context->shard, context->current, NULL);
	finalize(context, &context->current, SCAP_VERDICT_INSPECTED);
}

/*
 * Snort acts on a signal at its next packet or when acquire returns, and a silent pipe brings
 * neither. So the signals that end it are held back during the wait, where they can be seen.
 */
static int wait_for_file(struct context *context, unsigned int wait_ms)
{
	sigset_t stops, previous, pending;
	int result;

	sigemptyset(&stops);
	sigaddset(&stops, SIGINT);
	sigaddset(&stops, SIGQUIT);
	sigaddset(&stops, SIGTERM);
	pthread_sigmask(SIG_BLOCK, &stops, &previous);
	result = scap_shard_receive(context->shard, &context->next, 1, wait_ms);
	if (!result && sigpending(&pending) == 0 &&
	    (sigismember(&pending, SIGINT) || sigismember(&pending, SIGQUIT) ||
	     sigismember(&pending, SIGTERM)))
		context->break_loop = true;
	pthread_sigmask(SIG_SETMASK, &previous, NULL);
	return result;
}

static int take_next(struct context *context, unsigned int wait_ms)
{
	bool live = scap_feed_source(context->feed)->live;
	int result = scap_shard_receive(context->shard, &context->next, 1, live ? wait_ms : 0);

	return result || live ? result : wait_for_file(context, wait_ms);
}

static int end_of_source(struct context *context, int result)
{
	const char *failure = scap_feed_error(context->feed);

	if (result != SCAP_FEED_FAILED)
		return *earlier_damage.text ? fail(context, earlier_damage.text) : DAQ_READFILE_EOF;
	if (!scap_feed_source(context->feed)->live)
		scap_fail(&earlier_damage, "this file is whole, but %s", failure);
	return fail(context, failure);
}

static int acquire(void *handle, int count, DAQ_Analysis_Func_t callback, DAQ_Meta_Func_t metaback,
		   void *user)
{
	struct context *context = handle;
	/* Each return makes Snort expire sessions by the wall clock, which a file must not see. */
	bool may_time_out = context->timeout_ms && scap_feed_source(context->feed)->live;
	unsigned int wait_ms = may_time_out ? context->timeout_ms : LONGEST_WAIT_MS;

	(void)metaback;
	if (context->next)
		scap_shard_begin_work(context->shard);
	for (int64_t done = 0; count <= 0 || done < count;) {
		int result;

		if (context->state != DAQ_STATE_STARTED ||
		    (context->break_loop && atomic_exchange(&context->break_loop, false)))
			break;
		result = context->next ? 1 : take_next(context, wait_ms);
		if (result < 0)
			return end_of_source(context, result);
		if (result && context->sweeps &&
		    scap_sweep_is_due(&context->sweep, context->shard,
				      context->next->frame.time_ns))
			break;
		if (result) {
			inspect(context, callback, user);
			done++;
		} else if (may_time_out &&
			   scap_shard_may_idle(context->shard, scap_clock_ns(CLOCK_REALTIME), 0)) {
			context->break_loop = false;
			break;
		}
	}
	return DAQ_SUCCESS;
}

static int inject(void *handle, const DAQ_PktHdr_t *header, const uint8_t *data, uint32_t len,
		  int reverse)
{
	(void)header, (void)data, (void)len, (void)reverse;
	set_error(handle, "the scap DAQ is passive and sends nothing");
	return DAQ_ERROR_NOTSUP;
}

static int break_loop(void *handle)
{
	struct context *context = handle;

	context->break_loop = true;
	scap_shard_wake(context->shard);
	return DAQ_SUCCESS;
}

static int stop(void *handle)
{
	struct context *context = handle;
	struct scap_status status;

	if (context->state != DAQ_STATE_STARTED)
		return DAQ_SUCCESS;
	context->state = DAQ_STATE_STOPPED;
	scap_spd_link_leave(context->feed);
	/* Stopping first leaves the packet intact that Snort may still be looking at. */
	scap_feed_stop(context->feed);
	finalize(context, &context->current, SCAP_VERDICT_INSPECTED);
	finalize(context, &context->next, SCAP_VERDICT_UNREAD);
	scap_shard_flush(context->shard);
	scap_feed_finish(context->feed);
	scap_feed_status(context->feed, &status);
	if (!scap_feed_source(context->feed)->live)
		scap_counters_add(&earlier_files, &status.counters);
	return DAQ_SUCCESS;
}

static void shut_down(void *handle)
{
	struct context *context = handle;

	stop(context);
	scap_spd_link_leave(context->feed);
	scap_feed_close(context->feed);
	free(context);
}

static DAQ_State check_status(void *handle)
{
	return ((struct context *)handle)->state;
}

static int get_stats(void *handle, DAQ_Stats_t *stats)
{
	struct context *context = handle;
	struct scap_status status;

	scap_feed_status(context->feed, &status);
	*stats = context->stats;
	stats->hw_packets_dropped =
		scap_daq_dropped(&status.counters) - scap_daq_dropped(&context->reset);
	stats->packets_filtered =
		scap_daq_filtered(&status.counters) - scap_daq_filtered(&context->reset);
	stats->hw_packets_received = stats->packets_received + stats->packets_filtered;
	return DAQ_SUCCESS;
}

static void reset_stats(void *handle)
{
	struct context *context = handle;
	struct scap_status status;

	scap_feed_status(context->feed, &status);
	context->reset = status.counters;
	memset(&context->stats, 0, sizeof(context->stats));
}

static int get_snaplen(void *handle)
{
	const struct context *context = handle;

	return scap_framing_is_needed(context->link) ? SCAP_FRAMING_MAX_LEN :
						       scap_feed_source(context->feed)->snaplen;
}

static uint32_t get_capabilities(void *handle)
{
	(void)handle;
	return DAQ_CAPA_WHITELIST | DAQ_CAPA_BREAKLOOP | DAQ_CAPA_BPF;
}

static int get_datalink_type(void *handle)
{
	const struct context *context = handle;

	return scap_framing_is_needed(context->link) ? DLT_EN10MB :
						       scap_feed_source(context->feed)->datalink;
}

static const char *get_error(void *handle)
{
	return ((struct context *)handle)->error;
}

static int get_device_index(void *handle, const char *device)
{
	(void)handle, (void)device;
	return DAQ_ERROR_NOTSUP;
}

__attribute__((visibility("default"))) const DAQ_Module_t DAQ_MODULE_DATA = {
	.api_version = DAQ_API_VERSION,
	.module_version = MODULE_VERSION,
	.name = "scap",
	/* Not inline, which libdaq therefore refuses: the feed reorders and withholds packets. */
	.type = DAQ_TYPE_FILE_CAPABLE | DAQ_TYPE_INTF_CAPABLE | DAQ_TYPE_MULTI_INSTANCE,
	.initialize = initialize,
	.set_filter = set_filter,
	.start = start,
	.acquire = acquire,
	.inject = inject,
	.breakloop = break_loop,
	.stop = stop,
	.shutdown = shut_down,
	.check_status = check_status,
	.get_stats = get_stats,
	.reset_stats = reset_stats,
	.get_snaplen = get_snaplen,
	.get_capabilities = get_capabilities,
	.get_datalink_type = get_datalink_type,
	.get_errbuf = get_error,
	.set_errbuf = set_error,
	.get_device_index = get_device_index,
};
