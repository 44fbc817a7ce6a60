/* SPDX-License-Identifier: GPL-2.0-only */
/* usage: delivery_libnids FILE */
#include "touch.h"

#include <nids.h>
#include <stdio.h>

static void on_tcp(struct tcp_stream *connection, void **state)
{
	(void)state;
	if (connection->nids_state == NIDS_JUST_EST) {
		connection->client.collect++;
		connection->server.collect++;
	} else if (connection->nids_state == NIDS_DATA) {
		struct half_stream *half =
			connection->client.count_new ? &connection->client : &connection->server;

		touch(half->data + (half->count - half->offset - half->count_new), half->count_new);
	}
}

int main(int argc, char **argv)
{
	if (argc != 2)
		return 2;
	nids_params.filename = argv[1];
	/* The default of 1,040 would evict live connections. */
	nids_params.n_tcp_streams = 16384;
	/* Port scan detection is work that the other side does not do. */
	nids_params.scan_num_hosts = 0;
	if (!nids_init()) {
		fprintf(stderr, "%s\n", nids_errbuf);
		return 1;
	}
	nids_register_tcp(on_tcp);
	nids_run();
	touch_report();
	return 0;
}
