/* SPDX-License-Identifier: GPL-2.0-only */
/* usage: delivery_scap DEVICE strict|fast */
#include "touch.h"

#include <stdio.h>
#include <streamcap/scap.h>
#include <string.h>

static void on_data(stream_t *sd)
{
	touch(sd->data, sd->data_len);
}

int main(int argc, char **argv)
{
	scap_t *sc;
	int failed;

	if (argc != 3)
		return 2;
	sc = scap_create(argv[1], SCAP_DEFAULT,
			 strcmp(argv[2], "strict") == 0 ? SCAP_TCP_STRICT : SCAP_TCP_FAST, 0);
	failed = !sc || scap_dispatch_data(sc, on_data) || scap_start_capture(sc);
	if (failed)
		fprintf(stderr, "%s\n", scap_geterr(sc));
	scap_close(sc);
	touch_report();
	return failed;
}
