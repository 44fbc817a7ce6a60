/* SPDX-License-Identifier: GPL-2.0-only */
/* Follows one TCP connection, and logs its HTTP transactions. */
#ifndef SCAP_TOOLS_HTTP_CONNECTION_H
#define SCAP_TOOLS_HTTP_CONNECTION_H

#include <streamcap/scap.h>

#include "core/port.h"

struct http_connection;

/* Returns NULL when the budget is spent. */
struct http_connection *http_connection_open(const stream_t *sd);

/* In a data callback. */
void http_connection_read(struct http_connection *connection, stream_t *sd);
bool http_connection_wants(const struct http_connection *connection, int direction);

/* Logs what is left, and frees it. orderly says that the server closed its stream. */
void http_connection_close(struct http_connection *connection, bool orderly);

#endif
