/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Stream delivery from an interface, until SIGTERM. A cutoff of -1 is none.
 *
 * usage: delivery_live DEVICE MEMORY CUTOFF VERIFY_CHECKSUMS
 */
#include "touch.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <streamcap/scap.h>

static scap_t *sc;

static void on_data(stream_t *sd)
{
	touch(sd->data, sd->data_len);
}

static void on_signal(int number)
{
	(void)number;
	scap_stop_capture(sc); /* NOLINT(bugprone-signal-handler,cert-*): it is safe here */
}

static int number(const char *text)
{
	return (int)strtol(text, NULL, 10);
}

static int capture(int cutoff, int checksums, scap_stats_t *stats)
{
	signal(SIGTERM, on_signal);
	return (cutoff >= 0 && scap_set_cutoff(sc, cutoff)) ||
	       scap_set_parameter(sc, SCAP_PARAM_CHECKSUMS, checksums) ||
	       scap_dispatch_data(sc, on_data) || scap_start_capture(sc) ||
	       scap_get_stats(sc, stats);
}

int main(int argc, char **argv)
{
	scap_stats_t stats;

	if (argc != 5)
		return 2;
	sc = scap_create(argv[1], number(argv[2]), SCAP_TCP_FAST, 0);
	if (!sc || capture(number(argv[3]), number(argv[4]), &stats)) {
		fprintf(stderr, "%s\n", scap_geterr(sc));
		return 1;
	}
	printf("{\"packets\":%" PRIu64 ",\"lost\":%" PRIu64 "}\n", stats.pkts,
	       stats.pkts_lost + stats.pkts_dropped);
	scap_close(sc);
	touch_report();
	return 0;
}
