/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/http/transaction.h"

#include "tools/app/record.h"

_Static_assert(HTTP_MAX_TARGET + 2 * (HTTP_FIELD_COUNT - 2) * HTTP_MAX_HEADER_VALUE +
			       HTTP_MAX_HEADER_VALUE <=
		       RECORD_MAX_STRING_BYTES,
	       "a record fits");

bool http_opens_tunnel(const struct http_message *request, const struct http_message *response)
{
	if (!request || !response)
		return false;
	/* An unasked 101 must not be a way to end the logging. */
	return (response->status == 101 && request->fields[HTTP_FIELD_UPGRADE].len) ||
	       (response->status / 100 == 2 && http_method_is(request, "CONNECT"));
}

static void add_message(struct scap_json *json, const char *key, const struct http_message *message)
{
	if (!message) {
		scap_json_null(json, key);
		return;
	}
	scap_json_open(json, key, '{');
	scap_json_time(json, "time", message->start_ns);
	if (message->method[0])
		scap_json_string(json, "method", message->method);
	else
		scap_json_number(json, "status", message->status);
	if (message->interim_status)
		scap_json_number(json, "interim_status", message->interim_status);
	if (message->version[0])
		scap_json_string(json, "http_version", message->version);
	for (enum http_field field = 0; field < HTTP_FIELD_COUNT; field++)
		if (message->fields[field].len)
			scap_json_bytes(json, http_field_key(field), message->fields[field].bytes,
					message->fields[field].len);
	scap_json_number(json, "body_bytes", message->body_bytes);
	if (message->missing_bytes)
		scap_json_number(json, "missing_bytes", message->missing_bytes);
	if (message->truncated)
		scap_json_bool(json, "truncated", true);
	if (message->error)
		scap_json_string(json, "error", message->error);
	scap_json_close(json, '}');
}

static bool is_uncertain(const struct http_message *request, const struct http_message *response)
{
	if (response && response->body_doubted && !(request && http_method_is(request, "HEAD")))
		return true;
	return request && response && (request->after_loss || response->after_loss);
}

void http_write_transaction(const stream_hdr *stream, const struct http_message *request,
			    const struct http_message *response)
{
	const struct http_message *first = request ? request : response;
	const struct http_message *last = response ? response : request;
	struct scap_json json;

	if (!first)
		return;
	json = record_begin("http", stream);
	scap_json_time(&json, "start", SCAP_MIN(first->start_ns, last->start_ns));
	scap_json_time(&json, "end", SCAP_MAX(first->end_ns, last->end_ns));
	add_message(&json, "request", request);
	add_message(&json, "response", response);
	if (http_opens_tunnel(request, response))
		scap_json_bool(&json, "tunnel", true);
	if (is_uncertain(request, response))
		scap_json_bool(&json, "uncertain", true);
	record_write(&json);
}
