/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Counts the connections of a capture on standard input, and how they end.
 *
 * usage: scale_counter MAX_CONNECTIONS
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <streamcap/scap.h>

static uint64_t open_now, peak, delivered, whole_streams, evicted;

static void on_creation(stream_t *sd)
{
	if (!sd->opposite && ++open_now > peak)
		peak = open_now;
}

static void on_data(stream_t *sd)
{
	delivered += sd->data_len;
}

static void on_termination(stream_t *sd)
{
	whole_streams += sd->status == SCAP_STREAM_FIN && !sd->error && sd->chunks == 1;
	if (sd->hdr.direction == SCAP_TO_SERVER || !sd->opposite) {
		open_now--;
		evicted += sd->status == SCAP_STREAM_EVICTED;
	}
}

int main(int argc, char **argv)
{
	scap_stats_t stats;
	scap_t *sc;

	if (argc != 2)
		return 2;
	sc = scap_create("file:-", SCAP_DEFAULT, SCAP_TCP_FAST, 0);
	if (!sc ||
	    scap_set_parameter(sc, SCAP_PARAM_MAX_CONNECTIONS, (int)strtol(argv[1], NULL, 10)) ||
	    scap_dispatch_creation(sc, on_creation) || scap_dispatch_data(sc, on_data) ||
	    scap_dispatch_termination(sc, on_termination) || scap_start_capture(sc) ||
	    scap_get_stats(sc, &stats)) {
		fprintf(stderr, "%s\n", scap_geterr(sc));
		return 1;
	}
	printf("{\"packets\":%" PRIu64 ",\"peak\":%" PRIu64 ",\"bytes\":%" PRIu64
	       ",\"whole_streams\":%" PRIu64 ",\"seen_evicted\":%" PRIu64
	       ",\"counted_evicted\":%" PRIu64 "}\n",
	       stats.pkts, peak, delivered, whole_streams, evicted, stats.connections_evicted);
	scap_close(sc);
	return 0;
}
