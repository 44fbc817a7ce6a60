/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/http/message.h"

#include <string.h>
#include <strings.h>

#include "tools/app/budget.h"

static const struct {
	const char *key, *header;
} names[HTTP_FIELD_COUNT] = {
	[HTTP_FIELD_TARGET] = { "target", NULL },
	[HTTP_FIELD_REASON] = { "reason", NULL },
	[HTTP_FIELD_HOST] = { "host", "Host" },
	[HTTP_FIELD_USER_AGENT] = { "user_agent", "User-Agent" },
	[HTTP_FIELD_REFERER] = { "referer", "Referer" },
	[HTTP_FIELD_SERVER] = { "server", "Server" },
	[HTTP_FIELD_LOCATION] = { "location", "Location" },
	[HTTP_FIELD_CONTENT_TYPE] = { "content_type", "Content-Type" },
	[HTTP_FIELD_CONTENT_ENCODING] = { "content_encoding", "Content-Encoding" },
	[HTTP_FIELD_UPGRADE] = { "upgrade", "Upgrade" },
};

enum http_field http_field_for_header(const char *name, size_t len)
{
	for (enum http_field field = 0; field < HTTP_FIELD_COUNT; field++)
		if (names[field].header && strlen(names[field].header) == len &&
		    strncasecmp(names[field].header, name, len) == 0)
			return field;
	return HTTP_FIELD_NONE;
}

const char *http_field_key(enum http_field field)
{
	return names[field].key;
}

void http_message_append(struct http_message *message, enum http_field field, const char *bytes,
			 size_t len)
{
	size_t limit = field == HTTP_FIELD_TARGET ? HTTP_MAX_TARGET : HTTP_MAX_HEADER_VALUE;
	size_t kept = message->fields[field].len, taken = SCAP_MIN(len, limit - kept);
	char *grown = taken ? budget_resize(message->fields[field].bytes, kept + taken) : NULL;

	if (grown) {
		memcpy(grown + kept, bytes, taken);
		message->fields[field].bytes = grown;
		message->fields[field].len += taken;
	}
	message->truncated |= message->fields[field].len < kept + len;
}

bool http_method_is(const struct http_message *request, const char *method)
{
	return strcmp(request->method, method) == 0;
}

void http_message_free(struct http_message *message)
{
	for (size_t field = 0; message && field < HTTP_FIELD_COUNT; field++)
		budget_free(message->fields[field].bytes);
	budget_free(message);
}
