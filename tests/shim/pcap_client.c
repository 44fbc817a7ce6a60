/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * An ordinary libpcap program that saves what it captures, in the way that its words choose:
 *
 *     pcap_client INTERFACE OUTPUT [NAME[=VALUE]]...
 *
 * SIGUSR1 ends a hold, and SIGTERM the capture.
 */
#include <pcap/pcap.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/spin.h"

#define SPIN_NS 50000000LL
#define NOBODY 65534

static char **words;
static pcap_t *pcap;
static pcap_dumper_t *dumper;
static atomic_bool released, stopped;
static unsigned int idle_reads, wakeups;

static const char *word(const char *name)
{
	size_t len = strlen(name);

	for (char **at = words; *at; at++)
		if (strncmp(*at, name, len) == 0 && (!(*at)[len] || (*at)[len] == '='))
			return *at + len + ((*at)[len] == '=');
	return NULL;
}

static bool is(const char *name, const char *value)
{
	return word(name) && strcmp(word(name), value) == 0;
}

static int number(const char *name, int otherwise)
{
	return word(name) ? (int)strtol(word(name), NULL, 10) : otherwise;
}

static void require(bool condition)
{
	if (condition)
		return;
	printf("error: %s\n", pcap_geterr(pcap));
	pcap_close(pcap);
	exit(EXIT_FAILURE);
}

/* Signals end each sleep. Waking often would add up to a slow packet. */
static void wait_for(const atomic_bool *flag)
{
	while (!*flag && !stopped)
		usleep(500000);
}

static void on_signal(int signal_number)
{
	struct pcap_stat stats;

	if (signal_number == SIGUSR1) {
		released = true;
	} else if (signal_number == SIGALRM) {
		pcap_stats(pcap, &stats);
	} else if (is("end", "handler")) {
		exit(EXIT_SUCCESS);
	} else {
		stopped = true;
		if (pcap && !is("end", "thread"))
			pcap_breakloop(pcap);
	}
}

static void set_filter(const char *expression)
{
	struct bpf_program program;

	require(pcap_compile(pcap, &program, expression, 1, PCAP_NETMASK_UNKNOWN) == 0);
	require(pcap_setfilter(pcap, &program) == 0);
	pcap_freecode(&program);
}

static void switch_over(const u_char *data, size_t len)
{
	if (word("then-filter"))
		set_filter(word("then-filter"));
	if (word("then-inbound"))
		require(pcap_setdirection(pcap, PCAP_D_IN) == 0);
	if (word("then-inject"))
		require(pcap_inject(pcap, data, len) == (int)len);
	if (word("then-break"))
		pcap_breakloop(pcap);
	puts("switched");
}

static void on_packet(u_char *user, const struct pcap_pkthdr *header, const u_char *data)
{
	(void)user;
	pcap_dump((u_char *)dumper, header, data);
	pcap_dump_flush(dumper);
	if (is("hold", "callback"))
		wait_for(&released);
	if (memmem(data, header->caplen, "SWITCH", 6))
		switch_over(data, header->caplen);
	if (memmem(data, header->caplen, "SLOW", 4))
		spin_for(SPIN_NS);
}

static int read_once(void)
{
	struct pcap_pkthdr copy, *header = &copy;
	const u_char *data;
	int result;

	if (is("read", "dispatch"))
		return pcap_dispatch(pcap, number("count", -1), on_packet, NULL);
	if (is("read", "next")) {
		data = pcap_next(pcap, header);
		result = data != NULL;
	} else if (is("read", "next_ex")) {
		result = pcap_next_ex(pcap, &header, &data);
	} else {
		return pcap_loop(pcap, number("count", -1), on_packet, NULL);
	}
	if (result == 1)
		on_packet(NULL, header, data);
	return result;
}

static void *read_all(void *unused)
{
	struct pollfd readable = { word("poll") ? pcap_get_selectable_fd(pcap) : -1, POLLIN, 0 };

	while (!stopped) {
		int result;

		if (word("poll") && poll(&readable, 1, 100) <= 0)
			continue;
		wakeups++;
		result = read_once();
		require(result != PCAP_ERROR);
		if (word("trace") && (result || !idle_reads++))
			printf("returned %d\n", result);
	}
	return unused;
}

static void open_handle(const char *device)
{
	char errbuf[PCAP_ERRBUF_SIZE];
	int snaplen = number("snaplen", 65535), timeout_ms = number("timeout", 0);

	pcap = word("create") ?
		       pcap_create(device, errbuf) :
		       pcap_open_live(device, snaplen, !!word("promisc"), timeout_ms, errbuf);
	if (!pcap) {
		printf("error: %s\n", errbuf);
		exit(EXIT_FAILURE);
	}
	if (word("create")) {
		pcap_set_snaplen(pcap, snaplen);
		pcap_set_timeout(pcap, timeout_ms);
		pcap_set_promisc(pcap, !!word("promisc"));
		pcap_set_protocol_linux(pcap, number("protocol", 0));
		pcap_set_tstamp_precision(pcap, word("nano") ? PCAP_TSTAMP_PRECISION_NANO :
							       PCAP_TSTAMP_PRECISION_MICRO);
		require(pcap_activate(pcap) >= 0);
	}
	if (word("filter"))
		set_filter(word("filter"));
	if (word("nonblock"))
		require(pcap_setnonblock(pcap, 1, errbuf) == 0 && pcap_getnonblock(pcap, errbuf));
}

/* The parent closes its copy of the handle, and then stands in for the child. */
static void continue_in_child(void)
{
	pid_t child = fork();
	int status;

	if (!child) {
		require(setgid(NOBODY) == 0 && setuid(NOBODY) == 0);
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		return;
	}
	pcap_close(pcap);
	pcap = NULL;
	printf("the parent has closed, leaving %d\n", child);
	wait_for(&stopped);
	kill(child, SIGTERM);
	waitpid(child, &status, 0);
	exit(status != 0);
}

static void try_in_child(void)
{
	pid_t child = fork();

	if (!child) {
		printf("child: %d %s\n", pcap_dispatch(pcap, 1, on_packet, NULL),
		       pcap_geterr(pcap));
		pcap_close(pcap);
		_exit(EXIT_SUCCESS);
	}
	waitpid(child, NULL, 0);
}

int main(int argc, char **argv)
{
	struct sigaction action = { .sa_handler = on_signal, .sa_flags = SA_RESTART };
	struct pcap_stat stats;
	pthread_t reader;

	if (argc < 3)
		return EXIT_FAILURE;
	words = argv + 3;
	setvbuf(stdout, NULL, _IOLBF, 0);
	open_handle(argv[1]);
	dumper = pcap_dump_open(pcap, argv[2]);
	require(dumper && pcap_dump_flush(dumper) == 0);
	sigaction(SIGUSR1, &action, NULL);
	sigaction(SIGTERM, &action, NULL);
	sigaction(SIGALRM, &action, NULL);
	if (is("fork", "early"))
		continue_in_child();
	if (is("fork", "late") && read_once() == 0)
		try_in_child();
	if (word("alarms"))
		ualarm(200, 200);
	puts("started");
	if (is("hold", "start"))
		wait_for(&released);
	if (is("end", "thread")) {
		pthread_create(&reader, NULL, read_all, NULL);
		pthread_detach(reader);
		wait_for(&stopped);
		return EXIT_SUCCESS;
	}
	read_all(NULL);
	ualarm(0, 0);
	require(pcap_stats(pcap, &stats) == 0);
	printf("{\"received\": %u, \"dropped\": %u, \"reads\": %u}\n", stats.ps_recv, stats.ps_drop,
	       wakeups);
	pcap_dump_close(dumper);
	if (!is("end", "return"))
		pcap_close(pcap);
	return EXIT_SUCCESS;
}
