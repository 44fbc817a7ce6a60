/* SPDX-License-Identifier: GPL-2.0-only */
/* scap-http: one record for each HTTP/1 transaction, on any port. */
#include <netinet/in.h>

#include "tools/app/app.h"
#include "tools/http/connection.h"

/* Both streams share one state, which the first to have data holds. */
static struct http_connection *connection_of(const stream_t *one, const stream_t *other)
{
	if (one && one->user_state)
		return one->user_state;
	return other ? other->user_state : NULL;
}

static void on_data(stream_t *sd)
{
	struct http_connection *connection = connection_of(sd, sd->opposite);

	if (sd->hdr.protocol != IPPROTO_TCP) {
		app_discard(sd);
		return;
	}
	if (!connection && sd->data_len)
		sd->user_state = connection = http_connection_open(sd);
	if (!connection)
		return;
	http_connection_read(connection, sd);
	if (!http_connection_wants(connection, sd->hdr.direction))
		app_discard(sd);
	if (sd->opposite && !http_connection_wants(connection, sd->opposite->hdr.direction))
		app_discard(sd->opposite);
}

static bool was_read_to_its_close(const stream_t *sd)
{
	return sd && sd->status == SCAP_STREAM_FIN &&
	       (sd->cutoff < 0 || sd->stats.bytes <= (uint64_t)sd->cutoff);
}

static void on_connection_end(stream_t *to_server, stream_t *to_client)
{
	struct http_connection *connection = connection_of(to_server, to_client);

	if (connection)
		http_connection_close(connection, was_read_to_its_close(to_client));
}

int main(int argc, char **argv)
{
	static const struct app app = {
		.name = "scap-http",
		.purpose = "Writes a line of JSON for each HTTP/1 request and its response.",
		.features = APP_PAYLOAD,
		.cutoff = SCAP_CUTOFF_NONE,
		.needs_times = true,
		.on_data = on_data,
		.on_connection_end = on_connection_end,
	};

	return app_main(&app, argc, argv);
}
