/* SPDX-License-Identifier: GPL-2.0-only */
/* scap-flows: one record for each connection. No payload is ever copied. */
#include "tools/app/app.h"
#include "tools/app/record.h"

static void export_flow(stream_t *to_server, stream_t *to_client)
{
	struct scap_json json = record_begin("flow", to_server ? &to_server->hdr : &to_client->hdr);

	record_add_totals(&json, to_server, to_client);
	record_write(&json);
}

int main(int argc, char **argv)
{
	static const struct app app = {
		.name = "scap-flows",
		.purpose = "Writes a line of JSON for each connection, with its times and counts.",
		.cutoff = 0,
		.on_connection_end = export_flow,
	};

	return app_main(&app, argc, argv);
}
