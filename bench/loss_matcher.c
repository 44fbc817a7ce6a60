/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * An application that is limited by its work for each byte: approximate matching.
 *
 * usage: loss_matcher DEVICE MEMORY none|class|callback FIRST_PORT LAST_PORT [WORKERS]
 *
 * Streams with a port in the range are counted apart, and are given a high priority by a class
 * or in the creation callback. SIGTERM ends the capture.
 */
#include <inttypes.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <streamcap/scap.h>
#include <string.h>

#define PATTERN "GET /cgi-bin/status.cgi?host=all"
enum { LENGTH = sizeof(PATTERN) - 1, MAX_EDITS = 3 };

static scap_t *sc;
static int first_port, last_port;
static _Atomic uint64_t matches, kept_packets[2];

static int least(int a, int b)
{
	return a < b ? a : b;
}

/* Sellers's algorithm: edits[i] is the distance of the pattern's first i bytes from a suffix. */
static void on_data(stream_t *sd)
{
	int edits[LENGTH + 1];
	uint64_t found = 0;

	for (int i = 0; i <= LENGTH; i++)
		edits[i] = i;
	for (int at = 0; at < sd->data_len; at++) {
		int diagonal = 0;

		for (int i = 1; i <= LENGTH; i++) {
			int replaced = diagonal + (PATTERN[i - 1] != sd->data[at]);

			diagonal = edits[i];
			edits[i] = least(replaced, least(edits[i], edits[i - 1]) + 1);
		}
		found += edits[LENGTH] <= MAX_EDITS;
	}
	matches += found;
}

static bool is_urgent(const stream_t *sd)
{
	return (sd->hdr.src_port >= first_port && sd->hdr.src_port <= last_port) ||
	       (sd->hdr.dst_port >= first_port && sd->hdr.dst_port <= last_port);
}

static void on_creation(stream_t *sd)
{
	if (is_urgent(sd))
		scap_set_stream_priority(sc, sd, 1);
}

static void on_termination(stream_t *sd)
{
	kept_packets[is_urgent(sd)] += sd->stats.pkts - sd->stats.pkts_dropped;
}

static void on_signal(int number)
{
	(void)number;
	scap_stop_capture(sc); /* NOLINT(bugprone-signal-handler,cert-*): it is safe here */
}

static int prioritize(const char *how)
{
	char filter[64];

	snprintf(filter, sizeof(filter), "portrange %d-%d", first_port, last_port);
	if (strcmp(how, "class") == 0)
		return scap_add_priority_class(sc, 1, filter);
	return strcmp(how, "callback") == 0 ? scap_dispatch_creation(sc, on_creation) : 0;
}

static int capture(scap_stats_t *stats)
{
	signal(SIGTERM, on_signal);
	puts("ready");
	fflush(stdout);
	return scap_start_capture(sc) || scap_get_stats(sc, stats);
}

int main(int argc, char **argv)
{
	scap_stats_t stats;

	if (argc != 6 && argc != 7)
		return 2;
	first_port = (int)strtol(argv[4], NULL, 10);
	last_port = (int)strtol(argv[5], NULL, 10);
	sc = scap_create(argv[1], (int)strtol(argv[2], NULL, 10), SCAP_TCP_FAST, 0);
	if (!sc || (argv[6] && scap_set_worker_threads(sc, (int)strtol(argv[6], NULL, 10))) ||
	    prioritize(argv[3]) || scap_dispatch_data(sc, on_data) ||
	    scap_dispatch_termination(sc, on_termination) || capture(&stats)) {
		fprintf(stderr, "%s\n", scap_geterr(sc));
		return 1;
	}
	printf("{\"low\":%" PRIu64 ",\"high\":%" PRIu64 ",\"ring\":%" PRIu64 ",\"matches\":%" PRIu64
	       "}\n",
	       kept_packets[0], kept_packets[1], stats.pkts_lost, matches);
	scap_close(sc);
	return 0;
}
