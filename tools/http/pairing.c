/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/http/pairing.h"

#include "tools/http/transaction.h"

/* More messages than fit in one chunk, which is how far a direction can run ahead by chance. */
#define MAX_WAITING 1024

const struct http_message *http_request_being_answered(const struct http_pairing *pairing)
{
	const struct http_reader *requests = &pairing->requests, *responses = &pairing->responses;
	const struct http_message *request = STAILQ_FIRST(&requests->done);

	if (responses->done_count || responses->adrift || responses->interim_after_loss ||
	    pairing->requests_ahead || pairing->responses_ahead)
		return NULL;
	if (!request)
		return requests->phase == HTTP_IN_BODY && !requests->adrift ? requests->current :
									      NULL;
	return request->after_loss && request->start_ns > responses->current->start_ns ? NULL :
											 request;
}

static void forget_the_rest(struct http_reader *reader)
{
	http_reader_close(reader, false);
	while (reader->done_count)
		http_message_free(http_reader_take(reader));
}

static void log_oldest(struct http_pairing *pairing, bool with_request, bool with_response)
{
	struct http_message *request = with_request ? http_reader_take(&pairing->requests) : NULL;
	struct http_message *response =
		with_response ? http_reader_take(&pairing->responses) : NULL;

	if (response && http_opens_tunnel(request, response)) {
		/* If the request came late, the tunnel's bytes were read as a body, or as messages.
		 */
		response->body_bytes = response->missing_bytes = 0;
		response->end_ns = response->start_ns;
		response->error = NULL;
		response->body_doubted = false;
		forget_the_rest(&pairing->requests);
		forget_the_rest(&pairing->responses);
	}
	http_write_transaction(&pairing->stream, request, response);
	http_message_free(request);
	http_message_free(response);
}

/* Order pairs messages. Where some may be missing, a response takes the last request before it. */
static bool pair_oldest(struct http_pairing *pairing)
{
	const struct http_message *request = STAILQ_FIRST(&pairing->requests.done);
	const struct http_message *response = STAILQ_FIRST(&pairing->responses.done);
	const struct http_message *next = STAILQ_NEXT(request, link);

	if (request->after_loss && request->start_ns > response->start_ns) {
		log_oldest(pairing, false, true);
		return true;
	}
	if (response->after_loss && !next && pairing->requests.phase != HTTP_CLOSED &&
	    pairing->requests.clock_ns <= response->start_ns)
		return false;
	log_oldest(pairing, true,
		   !(response->after_loss && next && next->start_ns <= response->start_ns));
	return true;
}

/* A tunnel has no end that would finish its response in time. */
static void cut_tunnel_short(struct http_pairing *pairing)
{
	struct http_reader *responses = &pairing->responses;

	if (responses->phase == HTTP_IN_BODY &&
	    http_opens_tunnel(http_request_being_answered(pairing), responses->current))
		http_reader_close(responses, true);
}

static bool must_go_alone(const struct http_reader *reader, const struct http_reader *other)
{
	bool no_partner_can_come = other->phase == HTTP_CLOSED && !other->done_count;

	return reader->done_count > (no_partner_can_come ? 0 : MAX_WAITING);
}

static bool log_one(struct http_pairing *pairing)
{
	const struct http_reader *requests = &pairing->requests, *responses = &pairing->responses;

	cut_tunnel_short(pairing);
	if (requests->done_count && pairing->responses_ahead) {
		pairing->responses_ahead--;
		log_oldest(pairing, true, false);
	} else if (responses->done_count && pairing->requests_ahead) {
		pairing->requests_ahead--;
		log_oldest(pairing, false, true);
	} else if (requests->done_count && responses->done_count && pair_oldest(pairing)) {
		return true;
	} else if (must_go_alone(requests, responses)) {
		pairing->requests_ahead++;
		log_oldest(pairing, true, false);
	} else if (must_go_alone(responses, requests)) {
		pairing->responses_ahead++;
		log_oldest(pairing, false, true);
	} else {
		return false;
	}
	return true;
}

void http_pair(struct http_pairing *pairing)
{
	while (log_one(pairing))
		continue;
}
