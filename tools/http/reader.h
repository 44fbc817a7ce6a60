/* SPDX-License-Identifier: GPL-2.0-only */
/* Turns one direction of a connection into a queue of messages. */
#ifndef SCAP_TOOLS_HTTP_READER_H
#define SCAP_TOOLS_HTTP_READER_H

#include <llhttp.h>

#include "tools/app/chunk.h"
#include "tools/http/message.h"

#define HTTP_RESPONSE_OPENING "HTTP/1."

enum http_phase {
	HTTP_BETWEEN, /* looking for the start of a message */
	HTTP_IN_HEAD,
	HTTP_BEFORE_BODY, /* a response that waits for http_reader_decide() */
	HTTP_IN_BODY,
	HTTP_CLOSED, /* the stream is not HTTP/1, or no longer */
};

struct http_reader {
	llhttp_t parser;
	enum http_phase phase;
	struct http_message *current;
	struct http_queue done;
	size_t done_count;
	uint64_t clock_ns; /* when the latest bytes came */

	char word[HTTP_MAX_METHOD]; /* a message's opening, or a header's name, so far */
	size_t word_len;
	uint64_t word_time_ns;
	enum http_field field; /* where the current header's value goes */
	bool message_complete;
	bool in_chunk;

	bool seen_http;
	bool adrift; /* the next byte need not start a message */
	uint16_t interim_status;
	bool interim_after_loss;
};

void http_reader_init(struct http_reader *reader, llhttp_type_t type);

/* Consumes the piece, or its beginning if the phase becomes HTTP_BEFORE_BODY. */
void http_reader_feed(struct http_reader *reader, struct chunk_piece *piece);
void http_reader_decide(struct http_reader *reader, bool has_body);

/* len is 0 if unknown. Not in the phase HTTP_BEFORE_BODY. */
void http_reader_skip_gap(struct http_reader *reader, uint64_t len);

/* orderly says that the sender closed the stream, which is how some bodies end. */
void http_reader_close(struct http_reader *reader, bool orderly);

/* The oldest finished message, now the caller's, or NULL. */
struct http_message *http_reader_take(struct http_reader *reader);

/* The callbacks that fill in reader->current. They pause after the head and after the body. */
extern const llhttp_settings_t http_parser_settings;

#endif
