/* SPDX-License-Identifier: GPL-2.0-only */
/* The calls of the papers' classifier: user_state and a discard. Valid C and C++. */
#include <stdio.h>
#include <streamcap/scap.h>
#include <string.h>

static scap_t *sc;
static char http[] = "http";

static void on_data(stream_t *sd)
{
	if (sd->user_state != NULL) {
		puts("data after the discard");
	} else if (sd->data_len >= 5 && memcmp(sd->data, "HTTP/", 5) == 0) {
		sd->user_state = http;
		scap_discard_stream(sc, sd);
	}
}

static void on_close(stream_t *sd)
{
	printf("%u %s\n", sd->hdr.src_port, sd->user_state ? (char *)sd->user_state : "unknown");
}

int main(int argc, char **argv)
{
	sc = scap_create(argv[argc - 1], 512 << 20, SCAP_TCP_FAST, 0);
	scap_set_cutoff(sc, 10485760);
	scap_set_worker_threads(sc, 2);
	scap_dispatch_data(sc, on_data);
	scap_dispatch_termination(sc, on_close);
	scap_start_capture(sc);
	scap_close(sc);
	return 0;
}
