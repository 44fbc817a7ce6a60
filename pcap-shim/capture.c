/* SPDX-License-Identifier: GPL-2.0-only */
/* The life of the feed behind a handle. */
#include "pcap-shim/capture.h"

#include <inttypes.h>
#include <net/if.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <syslog.h>
#include <time.h>
#include <unistd.h>

void shim_log(enum scap_log_level level, const char *text)
{
	struct stat target;
	bool daemon = fstat(STDERR_FILENO, &target) != 0 ||
		      (S_ISCHR(target.st_mode) && !isatty(STDERR_FILENO));

	if (daemon)
		syslog(level == SCAP_LOG_WARNING ? LOG_WARNING : LOG_NOTICE, "scap: %s", text);
	else /* not through stdio, whose lock the program may hold */
		dprintf(STDERR_FILENO, "%sscap: %s\n", level == SCAP_LOG_WARNING ? "WARNING: " : "",
			text);
}

int shim_fail(pcap_t *pcap, const char *text)
{
	snprintf(pcap_geterr(pcap), PCAP_ERRBUF_SIZE, "%.*s", PCAP_ERRBUF_SIZE - 1, text);
	return PCAP_ERROR;
}

static void log_bypass(const struct shim_capture *capture, const char *why)
{
	scap_log(shim_log, SCAP_LOG_WARNING,
		 "%s: left to libpcap, without paging or the watchdog, because of %s",
		 capture->device, why);
}

static const char *obstacle(const struct shim_capture *capture)
{
	int datalink = pcap_datalink(capture->pcap);

	if (strchr(capture->device, ':') || !if_nametoindex(capture->device))
		return "a device that is not one network interface";
	if (capture->monitor)
		return "monitor mode";
	if (datalink != DLT_EN10MB && datalink != DLT_RAW)
		return "its link type";
	if (capture->one_protocol)
		return "pcap_set_protocol_linux";
	return capture->foreign_clock ? "the time stamp type" : NULL;
}

/* Makes libpcap's own socket accept everything, or nothing. */
static bool let_through(struct shim_capture *capture, uint32_t bytes)
{
	struct bpf_insn verdict = BPF_STMT(BPF_RET | BPF_K, bytes);

	return shim_real()->pcap_setfilter(capture->pcap, &(struct bpf_program){ 1, &verdict }) ==
	       0;
}

static bool watch(const struct shim_capture *capture, int fd)
{
	return epoll_ctl(capture->selectable, EPOLL_CTL_ADD, fd,
			 &(struct epoll_event){ .events = EPOLLIN }) == 0;
}

static bool prepare(struct shim_capture *capture, struct scap_error *error)
{
	bool nano = pcap_get_tstamp_precision(capture->pcap) == PCAP_TSTAMP_PRECISION_NANO;

	capture->snaplen = (uint32_t)pcap_snapshot(capture->pcap);
	capture->ns_per_tick = nano ? 1 : 1000;
	/* Rung from the start: a program that polls must come and read, which starts the feed. */
	capture->bell = eventfd(1, EFD_CLOEXEC | EFD_NONBLOCK);
	capture->selectable = epoll_create1(EPOLL_CLOEXEC);
	if (capture->bell < 0 || capture->selectable < 0 || !watch(capture, capture->bell))
		return scap_fail(error, "cannot capture on %s: %m", capture->device);
	return let_through(capture, 0) || scap_fail(error, "%s", pcap_geterr(capture->pcap));
}

bool shim_attach(struct shim_capture *capture, struct scap_options *options,
		 struct scap_error *error)
{
	const char *why = obstacle(capture);

	if (why) {
		log_bypass(capture, why);
		scap_options_free(options);
		return true;
	}
	capture->state = SHIM_FAILED;
	options->promiscuous = capture->promiscuous;
	if (prepare(capture, error) &&
	    scap_options_set(options, "interface", capture->device, error))
		capture->feed = scap_feed_open(options, shim_log, error);
	scap_options_free(options);
	if (!capture->feed || !scap_feed_listen(capture->feed, error))
		return false;
	capture->shard = scap_feed_shard(capture->feed, 0);
	scap_shard_set_bell(capture->shard, capture->bell);
	capture->state = SHIM_LISTENING;
	return true;
}

bool shim_start(struct shim_capture *capture)
{
	struct scap_error error;

	capture->shared = false;
	capture->state = scap_feed_start(capture->feed, &error) ? SHIM_RUNNING : SHIM_FAILED;
	if (capture->state == SHIM_FAILED)
		shim_fail(capture->pcap, error.text);
	return capture->state == SHIM_RUNNING;
}

/* Both sockets are open for a moment. The time of the handover decides whose a packet is. */
void shim_hand_over(struct shim_capture *capture, const char *why)
{
	struct timespec now;

	if (capture->state != SHIM_LISTENING && capture->state != SHIM_RUNNING)
		return;
	log_bypass(capture, why);
	if (capture->program.bf_insns)
		shim_real()->pcap_setfilter(capture->pcap, &capture->program);
	else
		let_through(capture, capture->snaplen);
	clock_gettime(CLOCK_REALTIME, &now);
	capture->handover_ns = (uint64_t)now.tv_sec * SCAP_NS_PER_S + (uint64_t)now.tv_nsec;
	watch(capture, shim_real()->pcap_get_selectable_fd(capture->pcap));
	if (capture->state == SHIM_RUNNING) {
		scap_feed_stop(capture->feed);
		capture->state = SHIM_DRAINING;
		eventfd_write(capture->bell, 1);
	} else {
		shim_end_handover(capture);
	}
}

/* As on stock Linux, "received" is what passed the filter, read or not, dropped or not. */
void shim_count(struct shim_capture *capture)
{
	struct scap_status status;
	const struct scap_counters *now = &status.counters;

	if (!capture->feed || capture->shared)
		return;
	scap_feed_status(capture->feed, &status);
	capture->counted.ps_recv =
		(u_int)(now->seen - now->by_reason[SCAP_REASON_BPF] - capture->rejected);
	capture->counted.ps_drop =
		(u_int)(scap_counters_total(now, SCAP_SHED) + scap_counters_total(now, SCAP_LOST));
}

void shim_finalize(struct shim_capture *capture)
{
	if (capture->current)
		scap_shard_finalize(capture->shard, capture->current, SCAP_VERDICT_INSPECTED);
	capture->current = NULL;
}

/* Leaves the memory in place, for a callback that may still be running. */
void shim_finish(struct shim_capture *capture)
{
	struct scap_status status;
	uint64_t unread;

	if (!capture->feed || capture->shared || capture->state == SHIM_EXITED)
		return;
	/* What is in the ring must be counted even if the program never read. */
	if (capture->state == SHIM_LISTENING)
		shim_start(capture);
	scap_feed_stop(capture->feed);
	if (capture->shard) {
		/* The reading thread may be another, and then this one's CPU time says nothing. */
		scap_shard_cancel_work(capture->shard);
		shim_finalize(capture);
		scap_shard_flush(capture->shard);
	}
	scap_feed_finish(capture->feed);
	scap_feed_status(capture->feed, &status);
	unread = status.counters.by_reason[SCAP_REASON_STOPPED];
	/* The program has printed its statistics by now, and they showed no loss. */
	if (unread)
		scap_log(shim_log, SCAP_LOG_WARNING,
			 "%s: the program left %" PRIu64 " waiting packet%s unread",
			 capture->device, unread, unread == 1 ? "" : "s");
}

void shim_detach(struct shim_capture *capture)
{
	shim_finish(capture);
	shim_count(capture);
	/* Closing the copy of a running feed would wait for threads that are in another process. */
	if (!capture->shared || capture->state == SHIM_LISTENING)
		scap_feed_close(capture->feed);
	capture->feed = NULL;
	capture->shard = NULL;
	capture->has_batch = false;
}

void shim_end_handover(struct shim_capture *capture)
{
	eventfd_t rings;

	shim_detach(capture);
	capture->state = SHIM_STOCK;
	eventfd_read(capture->bell, &rings);
}
