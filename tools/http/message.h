/* SPDX-License-Identifier: GPL-2.0-only */
/* What is kept of a request or a response until it can be logged. */
#ifndef SCAP_TOOLS_HTTP_MESSAGE_H
#define SCAP_TOOLS_HTTP_MESSAGE_H

#include <sys/queue.h>

#include "core/port.h"

#define HTTP_MAX_METHOD 24
#define HTTP_MAX_TARGET 8192
#define HTTP_MAX_HEADER_VALUE 1024

enum http_field {
	HTTP_FIELD_TARGET,
	HTTP_FIELD_REASON,
	HTTP_FIELD_HOST,
	HTTP_FIELD_USER_AGENT,
	HTTP_FIELD_REFERER,
	HTTP_FIELD_SERVER,
	HTTP_FIELD_LOCATION,
	HTTP_FIELD_CONTENT_TYPE,
	HTTP_FIELD_CONTENT_ENCODING,
	HTTP_FIELD_UPGRADE,
	HTTP_FIELD_COUNT,
	HTTP_FIELD_NONE = HTTP_FIELD_COUNT,
};

struct http_message {
	STAILQ_ENTRY(http_message) link;
	struct {
		char *bytes; /* NULL if the field is absent or empty */
		size_t len;
	} fields[HTTP_FIELD_COUNT];
	char method[HTTP_MAX_METHOD + 1]; /* empty in a response */
	char version[4];		  /* empty if the first line broke off before it */
	uint16_t status, interim_status;
	uint64_t start_ns, end_ns;
	uint64_t body_bytes;	/* without the framing of chunks */
	uint64_t missing_bytes; /* of those, how many fell into gaps */
	const char *error;	/* static text; NULL if it was read to its end */
	bool truncated;		/* a field is longer than what was kept */
	bool after_loss;	/* whole messages may be missing before it */
	bool body_doubted;	/* taken for the answer to a HEAD without seeing the request */
};

STAILQ_HEAD(http_queue, http_message);

/* The field that keeps this header, in any case, or HTTP_FIELD_NONE. */
enum http_field http_field_for_header(const char *name, size_t len);
const char *http_field_key(enum http_field field);

void http_message_append(struct http_message *message, enum http_field field, const char *bytes,
			 size_t len);
bool http_method_is(const struct http_message *request, const char *method);

/* message may be NULL. */
void http_message_free(struct http_message *message);

#endif
