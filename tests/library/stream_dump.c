/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A client of the public API that prints every event as a line of JSON, then the statistics.
 *
 * usage: stream_dump DEVICE MEMORY MODE NEED_PKTS EVENTS [[WHEN] CALL]...
 *
 * EVENTS   the callbacks to register: any of c, d and t
 * CALL     NAME[,NUMBER[,NUMBER | ,TEXT]], made before the start unless WHEN precedes it
 * WHEN     @EVENT,PORT,CHUNK[,opposite]: make the call in this callback (c, d or t), for streams
 *          from this port, at this count of chunks (0 for any), on sd or else on sd->opposite
 *
 * SIGTERM stops the capture, SIGUSR1 ends a stall for good, and SIGUSR2 prints the statistics.
 */
#include "stream_print.h"

#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

struct call {
	char event; /* 0 for before the start */
	int port, chunk;
	bool opposite;
	const char *name, *text;
	int first, second;
};

static scap_t *sc;
static struct call calls[64];
static int call_count;
static atomic_int serial, running;
static atomic_bool released, finished;

static long long thread_microseconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1000000LL + now.tv_nsec / 1000;
}

static bool is(const struct call *call, const char *name)
{
	return strcmp(call->name, name) == 0;
}

static void act(const struct call *call, stream_t *sd)
{
	if (is(call, "discard")) {
		scap_discard_stream(sc, sd);
	} else if (is(call, "stop")) {
		scap_stop_capture(sc);
	} else if (is(call, "stats")) {
		print_stats("stats", sc);
	} else if (is(call, "stall")) {
		while (!released)
			usleep(1000);
	} else if (is(call, "release")) {
		released = true;
	} else if (is(call, "namespace")) {
		if (setns(open(call->text, O_RDONLY), CLONE_NEWNET) != 0)
			abort();
	} else if (is(call, "spin")) {
		long long until = thread_microseconds() + call->first;

		while (thread_microseconds() <= until)
			continue;
	} else {
		abort();
	}
}

static int make(const struct call *call, stream_t *sd)
{
	if (is(call, "filter"))
		return scap_set_filter(sc, call->text);
	if (is(call, "cutoff"))
		return scap_set_cutoff(sc, call->first);
	if (is(call, "cutoff_direction"))
		return scap_add_cutoff_direction(sc, call->first, call->second);
	if (is(call, "cutoff_class"))
		return scap_add_cutoff_class(sc, call->first, call->text);
	if (is(call, "priority_class"))
		return scap_add_priority_class(sc, call->first, call->text);
	if (is(call, "policy_subnet"))
		return scap_add_policy_subnet(sc, call->first, call->text);
	if (is(call, "workers"))
		return scap_set_worker_threads(sc, call->first);
	if (is(call, "parameter"))
		return scap_set_parameter(sc, call->first, call->second);
	if (is(call, "start"))
		return scap_start_capture(sc);
	if (is(call, "stream_cutoff"))
		return scap_set_stream_cutoff(sc, sd, call->first);
	if (is(call, "stream_priority"))
		return scap_set_stream_priority(sc, sd, call->first);
	if (is(call, "stream_parameter"))
		return scap_set_stream_parameter(sc, sd, call->first, call->second);
	if (is(call, "keep"))
		return scap_keep_stream_chunk(sc, sd);
	act(call, sd);
	return 0;
}

static void make_checked(const struct call *call, stream_t *sd)
{
	int result = make(call, sd);

	if (result == -1)
		print_error(call->name, sc);
	else if (result != 0)
		abort();
}

static void on_event(const char *event, stream_t *sd)
{
	int concurrent = running++;

	print_stream(event, sd, concurrent);
	if (!sd->user_state)
		sd->user_state = &stream_serials[++serial];
	for (const struct call *call = calls; call < calls + call_count; call++) {
		if (call->event == event[0] && (!call->port || call->port == sd->hdr.src_port) &&
		    (!call->chunk || call->chunk == sd->chunks) &&
		    (!call->opposite || sd->opposite))
			make_checked(call, call->opposite ? sd->opposite : sd);
	}
	running--;
}

static void on_creation(stream_t *sd)
{
	on_event("creation", sd);
}

static void on_data(stream_t *sd)
{
	on_event("data", sd);
}

static void on_termination(stream_t *sd)
{
	on_event("termination", sd);
}

static void on_signal(int number)
{
	released = true;
	if (number == SIGTERM)
		scap_stop_capture(sc); /* NOLINT(bugprone-signal-handler,cert-*): it is safe here */
}

static void *report_on_request(void *signals)
{
	int number;

	while (sigwait(signals, &number) == 0 && !finished)
		print_stats("stats", sc);
	return NULL;
}

static int integer(const char *text)
{
	return text ? (int)strtol(text, NULL, 10) : 0;
}

static void parse(char **words)
{
	for (; *words; words++) {
		struct call *call = &calls[call_count];
		char *rest = *words;
		const char *head = strsep(&rest, ",");

		if (call_count == sizeof(calls) / sizeof(*calls))
			abort();
		if (head[0] == '@') {
			call->event = head[1];
			call->port = integer(strsep(&rest, ","));
			call->chunk = integer(strsep(&rest, ","));
			call->opposite = rest != NULL;
			continue;
		}
		call->name = head;
		call->first = is(call, "filter") ? 0 : integer(strsep(&rest, ","));
		call->second = integer(rest);
		call->text = rest;
		call_count++;
	}
}

static void capture(void)
{
	struct sigaction action = { .sa_handler = on_signal };
	pthread_t reporter;
	sigset_t signals;

	sigaction(SIGTERM, &action, NULL);
	sigaction(SIGUSR1, &action, NULL);
	sigemptyset(&signals);
	sigaddset(&signals, SIGUSR2);
	if (pthread_create(&reporter, NULL, report_on_request, &signals) != 0)
		abort();
	print_stats("ready", sc);
	if (scap_start_capture(sc) != 0)
		print_error("start", sc);
	finished = true;
	pthread_kill(reporter, SIGUSR2);
	pthread_join(reporter, NULL);
	print_stats("final", sc);
	signal(SIGTERM, SIG_IGN);
}

int main(int argc, char **argv)
{
	sigset_t signals;

	if (argc < 6)
		return EXIT_FAILURE;
	/* Before any thread exists, so that only the reporter ever takes it. */
	sigemptyset(&signals);
	sigaddset(&signals, SIGUSR2);
	pthread_sigmask(SIG_BLOCK, &signals, NULL);
	parse(argv + 6);
	sc = scap_create(argv[1], integer(argv[2]), integer(argv[3]), integer(argv[4]));
	if (!sc) {
		print_error("create", NULL);
		scap_close(sc);
		return EXIT_SUCCESS;
	}
	if ((strchr(argv[5], 'c') && scap_dispatch_creation(sc, on_creation) != 0) ||
	    (strchr(argv[5], 'd') && scap_dispatch_data(sc, on_data) != 0) ||
	    (strchr(argv[5], 't') && scap_dispatch_termination(sc, on_termination) != 0))
		print_error("dispatch", sc);
	for (int i = 0; i < call_count; i++) {
		if (!calls[i].event)
			make_checked(&calls[i], NULL);
	}
	capture();
	scap_close(sc);
	return EXIT_SUCCESS;
}
