/* SPDX-License-Identifier: GPL-2.0-only */
/* Matches a connection's requests with its responses, whichever is read first. */
#ifndef SCAP_TOOLS_HTTP_PAIRING_H
#define SCAP_TOOLS_HTTP_PAIRING_H

#include "tools/http/reader.h"

struct http_pairing {
	stream_hdr stream;
	struct http_reader requests, responses;
	/* Messages that were logged alone for lack of room. Their partners will be too. */
	uint64_t requests_ahead, responses_ahead;
};

/* Logs the transactions that are ready; with both readers closed, that is all of them. */
void http_pair(struct http_pairing *pairing);

/* The request that the response now being read answers, or NULL if that is not known yet. */
const struct http_message *http_request_being_answered(const struct http_pairing *pairing);

#endif
