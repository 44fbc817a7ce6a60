/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * llhttp reads each message. What lies between messages is read here, because llhttp knows a
 * fixed list of methods and cannot find its place again after a gap or an error.
 */
#include "tools/http/reader.h"

#include <string.h>

#include "tools/app/budget.h"

#define MIN_METHOD 3

void http_reader_init(struct http_reader *reader, llhttp_type_t type)
{
	*reader = (struct http_reader){ .phase = HTTP_BETWEEN };
	STAILQ_INIT(&reader->done);
	llhttp_init(&reader->parser, type, &http_parser_settings);
	reader->parser.data = reader;
	/* An observer has to follow what real peers accept. */
	llhttp_set_lenient_headers(&reader->parser, 1);
	llhttp_set_lenient_chunked_length(&reader->parser, 1);
}

struct http_message *http_reader_take(struct http_reader *reader)
{
	struct http_message *message = STAILQ_FIRST(&reader->done);

	if (message) {
		STAILQ_REMOVE_HEAD(&reader->done, link);
		reader->done_count--;
	}
	return message;
}

static bool reads_requests(const struct http_reader *reader)
{
	return reader->parser.type == HTTP_REQUEST;
}

static void advance(struct chunk_piece *piece, size_t len)
{
	piece->data += len;
	piece->len -= len;
}

static void lose_place(struct http_reader *reader)
{
	reader->phase = reader->seen_http || reader->adrift ? HTTP_BETWEEN : HTTP_CLOSED;
	reader->adrift = true;
	reader->word_len = 0;
}

/* Whether a message that broke off is HTTP all the same, and not text that began like it. */
static bool is_credible(const struct http_reader *reader)
{
	const struct http_message *message = reader->current;

	if (!reads_requests(reader))
		return message->status != 0;
	if (message->version[0])
		return true;
	return !reader->adrift && (reader->seen_http || http_method_is(message, "GET") ||
				   http_method_is(message, "POST"));
}

static void finish_message(struct http_reader *reader, const char *error)
{
	struct http_message *message = reader->current;

	if (error && !is_credible(reader)) {
		http_message_free(message);
	} else if (!error && message->status / 100 == 1 && message->status != 101) {
		reader->interim_status = message->status;
		reader->interim_after_loss |= reader->adrift;
		reader->seen_http = true;
		http_message_free(message);
	} else {
		message->error = error;
		message->end_ns = reader->clock_ns;
		message->after_loss = reader->adrift || reader->interim_after_loss;
		message->interim_status = reader->interim_status;
		STAILQ_INSERT_TAIL(&reader->done, message, link);
		reader->done_count++;
		reader->interim_status = 0;
		reader->interim_after_loss = false;
		reader->seen_http = true;
	}
	reader->current = NULL;
	if (error) {
		lose_place(reader);
	} else {
		reader->phase = HTTP_BETWEEN;
		reader->adrift = false;
		reader->word_len = 0;
	}
}

static void begin_message(struct http_reader *reader)
{
	const char *opening = HTTP_RESPONSE_OPENING;

	reader->current = budget_alloc(sizeof(*reader->current));
	if (!reader->current) {
		reader->adrift = true;
		reader->word_len = 0;
		return;
	}
	if (reads_requests(reader)) {
		memcpy(reader->current->method, reader->word, reader->word_len);
		/* PUT stands in for the rest: unlike GET, llhttp takes it only for HTTP, not RTSP.
		 */
		opening = http_method_is(reader->current, "CONNECT") ? "CONNECT " : "PUT ";
	}
	reader->current->start_ns = reader->word_time_ns;
	reader->phase = HTTP_IN_HEAD;
	reader->word_len = 0;
	reader->message_complete = reader->in_chunk = false;
	llhttp_reset(&reader->parser);
	llhttp_execute(&reader->parser, opening, strlen(opening));
}

static bool continues_opening(const struct http_reader *reader, char byte)
{
	if (!reads_requests(reader))
		return byte == HTTP_RESPONSE_OPENING[reader->word_len];
	return reader->word_len < HTTP_MAX_METHOD &&
	       ((byte >= 'A' && byte <= 'Z') || (reader->word_len && (byte == '-' || byte == '_')));
}

static void read_between(struct http_reader *reader, char byte)
{
	if (reads_requests(reader) && byte == ' ' && reader->word_len >= MIN_METHOD) {
		begin_message(reader);
		return;
	}
	if (!continues_opening(reader, byte)) {
		if (!reader->word_len && (byte == '\r' || byte == '\n'))
			return;
		lose_place(reader);
		if (reader->phase == HTTP_CLOSED || !continues_opening(reader, byte))
			return;
	}
	if (!reader->word_len)
		reader->word_time_ns = reader->clock_ns;
	reader->word[reader->word_len++] = byte;
	if (!reads_requests(reader) && reader->word_len == strlen(HTTP_RESPONSE_OPENING))
		begin_message(reader);
}

static bool announces_body(const struct http_reader *reader)
{
	const llhttp_t *parser = &reader->parser;
	unsigned status = parser->status_code;

	if (status / 100 == 1 || status == 204 || status == 304 ||
	    http_method_is(reader->current, "CONNECT"))
		return false;
	return parser->flags & F_TRANSFER_ENCODING || parser->content_length > 0 ||
	       llhttp_message_needs_eof(parser);
}

void http_reader_decide(struct http_reader *reader, bool has_body)
{
	if (has_body) {
		reader->phase = HTTP_IN_BODY;
		llhttp_resume(&reader->parser);
	} else {
		finish_message(reader, NULL);
	}
}

static void end_head(struct http_reader *reader)
{
	if (!reader->current->version[0])
		finish_message(reader, "No HTTP version");
	else if (reads_requests(reader) || !announces_body(reader))
		http_reader_decide(reader, announces_body(reader));
	else
		reader->phase = HTTP_BEFORE_BODY;
}

static void read_message(struct http_reader *reader, struct chunk_piece *piece)
{
	llhttp_errno_t result = llhttp_execute(&reader->parser, piece->data, piece->len);
	const char *stop = llhttp_get_error_pos(&reader->parser);

	advance(piece, result == HPE_OK ? piece->len : (size_t)(stop - piece->data));
	if (result == HPE_OK)
		return;
	if (result != HPE_PAUSED)
		finish_message(reader, llhttp_get_error_reason(&reader->parser));
	else if (reader->message_complete)
		finish_message(reader, NULL);
	else
		end_head(reader);
}

void http_reader_feed(struct http_reader *reader, struct chunk_piece *piece)
{
	reader->clock_ns = piece->time_ns;
	/* Capitals at the end of a lost request's body are no part of the next packet's method. */
	if (reader->phase == HTTP_BETWEEN && reader->adrift && reads_requests(reader) &&
	    piece->len > HTTP_MAX_METHOD / 2)
		reader->word_len = 0;
	while (piece->len && reader->phase != HTTP_BEFORE_BODY) {
		if (reader->phase == HTTP_CLOSED) {
			advance(piece, piece->len);
		} else if (reader->phase == HTTP_BETWEEN) {
			read_between(reader, *piece->data);
			advance(piece, 1);
		} else {
			read_message(reader, piece);
		}
	}
}

static bool body_ends_at_close(const struct http_reader *reader)
{
	return reader->phase == HTTP_IN_BODY && llhttp_message_needs_eof(&reader->parser);
}

static bool gap_lies_in_body(const struct http_reader *reader, uint64_t len)
{
	return reader->phase == HTTP_IN_BODY && len && len <= reader->parser.content_length &&
	       (reader->in_chunk || !(reader->parser.flags & F_TRANSFER_ENCODING));
}

void http_reader_skip_gap(struct http_reader *reader, uint64_t len)
{
	struct chunk_piece last_byte = { "?", 1, reader->clock_ns };

	if (body_ends_at_close(reader)) {
		reader->current->missing_bytes += len;
		reader->current->body_bytes += len;
	} else if (gap_lies_in_body(reader, len)) {
		reader->current->missing_bytes += len;
		/* The parser reads one stand-in byte, so that it notices if the body ends here. */
		reader->current->body_bytes += len - 1;
		reader->parser.content_length -= len - 1;
		http_reader_feed(reader, &last_byte);
	} else if (reader->phase != HTTP_CLOSED) {
		if (reader->current)
			finish_message(reader, "gap");
		reader->adrift = true;
		lose_place(reader);
	}
}

void http_reader_close(struct http_reader *reader, bool orderly)
{
	if (reader->current)
		finish_message(reader, orderly && body_ends_at_close(reader) ? NULL : "incomplete");
	reader->phase = HTTP_CLOSED;
}
