/* SPDX-License-Identifier: GPL-2.0-only */
/* The calls of the papers' HTTP analysis: a filter and kept chunks. Valid C and C++. */
#include <stdio.h>
#include <streamcap/scap.h>
#include <string.h>

static scap_t *sc;

static void on_data(stream_t *sd)
{
	if (sd->data_len < 4 || memcmp(sd->data, "GET ", 4) != 0)
		return;
	if (memcmp(sd->data + sd->data_len - 4, "\r\n\r\n", 4) != 0)
		scap_keep_stream_chunk(sc, sd);
	else
		printf("a header of %d bytes\n", sd->data_len);
}

int main(int argc, char **argv)
{
	sc = scap_create(argv[argc - 1], 512 << 20, SCAP_TCP_FAST, 0);
	scap_set_worker_threads(sc, 2);
	scap_set_filter(sc, "port 80");
	scap_dispatch_data(sc, on_data);
	scap_start_capture(sc);
	scap_close(sc);
	return 0;
}
