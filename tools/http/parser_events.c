/* SPDX-License-Identifier: GPL-2.0-only */
/* Copies what llhttp finds into the current message. */
#include <string.h>

#include "tools/http/reader.h"

static struct http_message *message_of(const llhttp_t *parser)
{
	return ((struct http_reader *)parser->data)->current;
}

static int on_url(llhttp_t *parser, const char *at, size_t len)
{
	http_message_append(message_of(parser), HTTP_FIELD_TARGET, at, len);
	return 0;
}

static int on_status(llhttp_t *parser, const char *at, size_t len)
{
	message_of(parser)->status = parser->status_code;
	http_message_append(message_of(parser), HTTP_FIELD_REASON, at, len);
	return 0;
}

static int on_status_complete(llhttp_t *parser)
{
	message_of(parser)->status = parser->status_code;
	return 0;
}

static int on_version_complete(llhttp_t *parser)
{
	if (parser->http_major != 1)
		return -1;
	memcpy(message_of(parser)->version, "1.", 2);
	message_of(parser)->version[2] = (char)('0' + parser->http_minor);
	return 0;
}

/* A line without a version is HTTP/0.9 to llhttp, but so are many commands of other protocols. */
static int on_header_field(llhttp_t *parser, const char *at, size_t len)
{
	struct http_reader *reader = parser->data;
	size_t taken = SCAP_MIN(len, sizeof(reader->word) - reader->word_len);

	if (!reader->current->version[0]) {
		llhttp_set_error_reason(parser, "No HTTP version");
		return HPE_USER;
	}
	memcpy(reader->word + reader->word_len, at, taken);
	reader->word_len += taken;
	return 0;
}

static int on_header_field_complete(llhttp_t *parser)
{
	struct http_reader *reader = parser->data;
	/* Trailers must not pass for headers. */
	enum http_field field = reader->phase == HTTP_IN_HEAD ?
					http_field_for_header(reader->word, reader->word_len) :
					HTTP_FIELD_NONE;

	if (field != HTTP_FIELD_NONE && reader->current->fields[field].len)
		http_message_append(reader->current, field, ", ", 2);
	reader->field = field;
	reader->word_len = 0;
	return 0;
}

static int on_header_value(llhttp_t *parser, const char *at, size_t len)
{
	struct http_reader *reader = parser->data;

	if (reader->field != HTTP_FIELD_NONE)
		http_message_append(reader->current, reader->field, at, len);
	return 0;
}

static int on_headers_complete(llhttp_t *parser)
{
	message_of(parser)->status = parser->status_code;
	return HPE_PAUSED;
}

static int on_body(llhttp_t *parser, const char *at, size_t len)
{
	(void)at;
	message_of(parser)->body_bytes += len;
	return 0;
}

static int on_chunk_header(llhttp_t *parser)
{
	((struct http_reader *)parser->data)->in_chunk = parser->content_length > 0;
	return 0;
}

static int on_chunk_complete(llhttp_t *parser)
{
	((struct http_reader *)parser->data)->in_chunk = false;
	return 0;
}

static int on_message_complete(llhttp_t *parser)
{
	((struct http_reader *)parser->data)->message_complete = true;
	return HPE_PAUSED;
}

const llhttp_settings_t http_parser_settings = {
	.on_url = on_url,
	.on_status = on_status,
	.on_status_complete = on_status_complete,
	.on_version_complete = on_version_complete,
	.on_header_field = on_header_field,
	.on_header_field_complete = on_header_field_complete,
	.on_header_value = on_header_value,
	.on_headers_complete = on_headers_complete,
	.on_body = on_body,
	.on_chunk_header = on_chunk_header,
	.on_chunk_complete = on_chunk_complete,
	.on_message_complete = on_message_complete,
};
