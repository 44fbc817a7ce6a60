/* SPDX-License-Identifier: GPL-2.0-only */
/* Writes the record of a request and its response. */
#ifndef SCAP_TOOLS_HTTP_TRANSACTION_H
#define SCAP_TOOLS_HTTP_TRANSACTION_H

#include <streamcap/scap.h>

#include "tools/http/message.h"

/* Either message may be NULL. */
void http_write_transaction(const stream_hdr *stream, const struct http_message *request,
			    const struct http_message *response);

/* Whether what follows these two is another protocol. */
bool http_opens_tunnel(const struct http_message *request, const struct http_message *response);

#endif
