/* SPDX-License-Identifier: GPL-2.0-only */
/* The calls of the papers' pattern matching: eight workers and sd->len. Valid C and C++. */
#include <stdio.h>
#include <streamcap/scap.h>
#include <string.h>

static void find(const char *word, char *text, int size)
{
	for (int at = 0; at + (int)strlen(word) <= size; at++) {
		if (memcmp(text + at, word, strlen(word)) == 0)
			printf("%s at %d\n", word, at);
	}
}

static void on_data(stream_t *sd)
{
	find("needle", sd->data, sd->len);
}

int main(int argc, char **argv)
{
	scap_t *sc = scap_create(argv[argc - 1], 512 << 20, SCAP_TCP_FAST, 0);

	scap_set_worker_threads(sc, 8);
	scap_dispatch_data(sc, on_data);
	scap_start_capture(sc);
	scap_close(sc);
	return 0;
}
