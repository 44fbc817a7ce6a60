/* SPDX-License-Identifier: GPL-2.0-only */
/* The libpcap calls that read packets. */
#include <poll.h>
#include <sys/eventfd.h>
#include <time.h>

#include "pcap-shim/capture.h"

/* What stands for libpcap's "one bufferful", so that pcap_dispatch returns under any load. */
#define BUFFERFUL 1024

#define FOREVER (-1)

/* Besides these, PCAP_ERROR and PCAP_ERROR_BREAK. */
enum { NOTHING, PACKET, UNWANTED, HANDED_OVER };

/*
 * Programs exit, close and print statistics in signal handlers, which needs the lock that a new
 * batch holds for a while. So signals wait for that, at the price of two system calls a batch.
 */
static bool hold_signals_if_due(const struct shim_capture *capture, sigset_t *previous)
{
	sigset_t all;

	if (capture->has_batch)
		return false;
	sigfillset(&all);
	return pthread_sigmask(SIG_BLOCK, &all, previous) == 0;
}

static int receive(struct shim_capture *capture)
{
	eventfd_t rings;
	int result;

	shim_finalize(capture);
	result = scap_shard_receive(capture->shard, &capture->current, 1, 0);
	/* The bell may have rung just now, so look again after silencing it. */
	if (!result && eventfd_read(capture->bell, &rings) == 0) {
		result = scap_shard_receive(capture->shard, &capture->current, 1, 0);
		if (result)
			eventfd_write(capture->bell, 1);
	}
	atomic_store_explicit(&capture->has_batch, scap_shard_has_batch(capture->shard),
			      memory_order_relaxed);
	return result;
}

static int present(struct shim_capture *capture, const struct scap_frame *frame,
		   const u_char **data)
{
	/* The feed has filtered it, but perhaps by an earlier filter. */
	if (!scap_filter_matches(&capture->filter, frame) ||
	    (capture->state == SHIM_DRAINING && frame->time_ns >= capture->handover_ns)) {
		capture->rejected++;
		return UNWANTED;
	}
	capture->header = (struct pcap_pkthdr){
		.ts = { (time_t)(frame->time_ns / SCAP_NS_PER_S),
			(suseconds_t)(frame->time_ns % SCAP_NS_PER_S / capture->ns_per_tick) },
		.caplen = SCAP_MIN(frame->captured_len, capture->snaplen),
		.len = frame->wire_len,
	};
	*data = frame->data;
	return PACKET;
}

static int take_locked(struct shim_capture *capture, const u_char **data)
{
	eventfd_t rings;
	int result;

	if (capture->state == SHIM_STOCK)
		return HANDED_OVER;
	/* A thread whose loop ended now would take it for a failure, and might call exit again. */
	if (capture->state == SHIM_EXITED) {
		eventfd_read(capture->bell, &rings);
		return NOTHING;
	}
	if (capture->state == SHIM_FAILED ||
	    (capture->state == SHIM_LISTENING && !shim_start(capture)))
		return PCAP_ERROR;
	result = receive(capture);
	if (result >= 0)
		return result ? present(capture, &capture->current->frame, data) : NOTHING;
	if (capture->state != SHIM_DRAINING)
		return shim_fail(capture->pcap, scap_feed_error(capture->feed));
	shim_end_handover(capture);
	return HANDED_OVER;
}

static int take(struct shim_capture *capture, const u_char **data)
{
	sigset_t previous;
	bool held = hold_signals_if_due(capture, &previous);
	int result;

	if (shim_lock(capture)) {
		result = take_locked(capture, data);
		shim_unlock(capture);
	} else {
		result = shim_fail(capture->pcap, "scap: cannot read in this signal handler");
	}
	if (held)
		pthread_sigmask(SIG_SETMASK, &previous, NULL);
	return result;
}

/* What the program does between its loops is not the last packet's fault. */
static void end_work(struct shim_capture *capture)
{
	if (!shim_lock(capture))
		return;
	if (capture->feed && capture->current)
		scap_shard_end_work(capture->shard, capture->current);
	shim_unlock(capture);
}

static bool is_broken_off(struct shim_capture *capture)
{
	return capture->break_loop && atomic_exchange(&capture->break_loop, false);
}

/* Returns false once the time is up. deadline_ms is set by the first call. */
static bool wait_for_bell(const struct shim_capture *capture, int timeout_ms, uint64_t *deadline_ms)
{
	struct pollfd bell = { .fd = capture->bell, .events = POLLIN };

	if (timeout_ms > 0) {
		struct timespec now;
		uint64_t now_ms;

		clock_gettime(CLOCK_MONOTONIC, &now);
		now_ms = (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / SCAP_NS_PER_MS;
		if (!*deadline_ms)
			*deadline_ms = now_ms + (uint64_t)timeout_ms;
		timeout_ms = (int)(*deadline_ms - SCAP_MIN(now_ms, *deadline_ms));
	}
	return timeout_ms && poll(&bell, 1, timeout_ms) != 0;
}

/* As in libpcap, a signal ends the wait only by way of pcap_breakloop. */
static int next_packet(struct shim_capture *capture, int timeout_ms, const u_char **data)
{
	uint64_t deadline_ms = 0;

	while (!is_broken_off(capture)) {
		int result = take(capture, data);

		if (result == PACKET || result < 0)
			return result;
		/* Taking may have silenced the bell of a pcap_breakloop. */
		if (result == UNWANTED || capture->break_loop)
			continue;
		if (result == HANDED_OVER || !wait_for_bell(capture, timeout_ms, &deadline_ms))
			return result;
	}
	end_work(capture);
	return PCAP_ERROR_BREAK;
}

static int timeout_of(const struct shim_capture *capture)
{
	struct pollfd bell = { .fd = capture->bell, .events = POLLIN };

	if (capture->nonblocking)
		return 0;
	/* The bell can ring with no packet behind it, and a program that saw it must not block. */
	if (capture->watched && (capture->has_batch || poll(&bell, 1, 0) > 0))
		return 0;
	return capture->timeout_ms > 0 ? capture->timeout_ms : FOREVER;
}

SHIM_EXPORT int pcap_loop(pcap_t *pcap, int count, pcap_handler callback, u_char *user)
{
	struct shim_capture *capture = shim_find_served(pcap);

	while (capture) {
		const u_char *data = NULL;
		int result = next_packet(capture, FOREVER, &data);

		if (result < 0)
			return result;
		if (result != PACKET)
			break;
		callback(user, &capture->header, data);
		if (count > 0 && --count == 0) {
			end_work(capture);
			return 0;
		}
	}
	return shim_real()->pcap_loop(pcap, count, callback, user);
}

SHIM_EXPORT int pcap_dispatch(pcap_t *pcap, int count, pcap_handler callback, u_char *user)
{
	struct shim_capture *capture = shim_find_served(pcap);
	int done = 0;

	if (!capture)
		return shim_real()->pcap_dispatch(pcap, count, callback, user);
	for (; done < (count > 0 ? count : BUFFERFUL); done++) {
		const u_char *data = NULL;
		int result = next_packet(capture, done ? 0 : timeout_of(capture), &data);

		if (result == HANDED_OVER && !done && !capture->watched)
			return shim_real()->pcap_dispatch(pcap, count, callback, user);
		/* The count comes first. The next call reports the break or the error. */
		if (result == PCAP_ERROR_BREAK && done)
			pcap_breakloop(pcap);
		if (result != PACKET)
			return result < 0 && !done ? result : done;
		callback(user, &capture->header, data);
	}
	end_work(capture);
	return done;
}

SHIM_EXPORT int pcap_next_ex(pcap_t *pcap, struct pcap_pkthdr **header, const u_char **data)
{
	struct shim_capture *capture = shim_find_served(pcap);
	int result = capture ? next_packet(capture, timeout_of(capture), data) : HANDED_OVER;

	if (result == HANDED_OVER)
		return capture && capture->watched ? NOTHING :
						     shim_real()->pcap_next_ex(pcap, header, data);
	*header = &capture->header;
	return result;
}

SHIM_EXPORT const u_char *pcap_next(pcap_t *pcap, struct pcap_pkthdr *header)
{
	struct pcap_pkthdr *ours;
	const u_char *data = NULL;

	if (!shim_find_served(pcap))
		return shim_real()->pcap_next(pcap, header);
	if (pcap_next_ex(pcap, &ours, &data) != PACKET)
		return NULL;
	*header = *ours;
	return data;
}
