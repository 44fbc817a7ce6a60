/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/triage/message.h"

#include <netinet/in.h>
#include <string.h>

#include "core/port.h"

#define MDNS_PORT 5353
#define LLMNR_PORT 5355

#define TLS_MAJOR_VERSION 3
#define TLS_RECORD_HEADER 5
#define TLS_HANDSHAKE_HEADER 4
#define TLS_CLIENT_HELLO 1
#define TLS_SERVER_HELLO_DONE 14

#define QUIC_VERSION_2 0x6b3343cf
#define QUIC_LONGEST_ID 20

#define HTTP_VERSION "HTTP/1."
#define LONGEST_METHOD 24
#define SSH_BANNER "SSH-"

_Static_assert(sizeof(struct scap_message) <= 8, "every flow has two");

/* What a payload does to the message. */
enum outcome {
	GOES_ON,
	ENDS,	   /* within this payload */
	HAD_ENDED, /* before this payload's first byte */
	MISTAKEN,  /* it is not of the kind that its opening suggested */
};

/* The outer steps of HTTP and SSH, which both open with a line of text. */
enum { FIRST_WORD, FIRST_LINE, LINE_START, IN_LINE };

/* Lengths come a byte at a time, the highest first. All that are too long count alike. */
static uint16_t lengthen(uint16_t len, uint8_t byte)
{
	return (uint16_t)SCAP_MIN((uint32_t)len << 8 | byte, UINT16_MAX);
}

/* Follows a length of width bytes, and then as many bytes as it says. */
static enum outcome follow_counted(struct scap_message *message, unsigned int width,
				   const uint8_t *at, const uint8_t *end)
{
	for (; message->inner_step < width; message->inner_step++) {
		if (at == end)
			return GOES_ON;
		message->inner_left = lengthen(message->inner_left, *at++);
	}
	if (end - at >= message->inner_left)
		return ENDS;
	message->inner_left -= (uint16_t)(end - at);
	return GOES_ON;
}

/* Takes bytes from within one record. */
static enum outcome follow_handshake(struct scap_message *message, const uint8_t *at,
				     const uint8_t *end)
{
	while (at < end) {
		if (!message->inner_step) {
			message->is_last = *at == TLS_CLIENT_HELLO || *at == TLS_SERVER_HELLO_DONE;
			message->inner_step++;
			at++;
		} else if (message->inner_step < TLS_HANDSHAKE_HEADER) {
			message->inner_left = lengthen(message->inner_left, *at++);
			message->inner_step++;
		} else {
			uint16_t len = (uint16_t)SCAP_MIN(end - at, message->inner_left);

			message->inner_left -= len;
			at += len;
		}
		if (message->inner_step == TLS_HANDSHAKE_HEADER && !message->inner_left) {
			if (message->is_last)
				return ENDS;
			message->inner_step = 0;
		}
	}
	return GOES_ON;
}

/* A server of TLS 1.3, or one that resumes a session, ends its flight with another record type. */
static enum outcome follow_tls(struct scap_message *message, const uint8_t *payload,
			       const uint8_t *end)
{
	for (const uint8_t *at = payload; at < end;) {
		if (message->outer_step == TLS_RECORD_HEADER) {
			uint16_t len = (uint16_t)SCAP_MIN(end - at, message->outer_left);

			if (follow_handshake(message, at, at + len) == ENDS)
				return ENDS;
			at += len;
			message->outer_left -= len;
			if (!message->outer_left)
				message->outer_step = 0;
			continue;
		}
		if (message->outer_step == 1 && *at != TLS_MAJOR_VERSION &&
		    message->taken + (at - payload) == 1)
			return MISTAKEN;
		if (!message->outer_step && *at != SCAP_TLS_HANDSHAKE)
			return at == payload ? HAD_ENDED : ENDS;
		if (message->outer_step >= TLS_RECORD_HEADER - 2)
			message->outer_left = lengthen(message->outer_left, *at);
		message->outer_step++;
		at++;
	}
	return GOES_ON;
}

static enum outcome follow_ssh(struct scap_message *message, const uint8_t *at, const uint8_t *end)
{
	if (message->outer_step == IN_LINE) {
		at = memchr(at, '\n', (size_t)(end - at));
		if (!at)
			return GOES_ON;
		at++;
		message->outer_step = LINE_START;
	}
	return follow_counted(message, sizeof(uint32_t), at, end);
}

/* As in the engines, a line may end without a carriage return. */
static enum outcome follow_fields(struct scap_message *message, const uint8_t *at,
				  const uint8_t *end)
{
	for (; at < end; at++) {
		if (message->outer_step == IN_LINE) {
			at = memchr(at, '\n', (size_t)(end - at));
			if (!at)
				break;
			message->outer_step = LINE_START;
		} else if (*at == '\n') {
			return ENDS;
		} else if (*at != '\r') {
			message->outer_step = IN_LINE;
		}
	}
	return GOES_ON;
}

/*
 * outer_left counts the bytes of the first word, and inner_left those of them that fit an SSH
 * banner. Returns false if the byte cannot belong to a method or to the version of a response.
 */
static bool follow_first_word(struct scap_message *message, uint8_t byte)
{
	if (!message->outer_left && (byte == '\r' || byte == '\n'))
		return true;
	if (message->outer_left && (byte == ' ' || (byte == '/' && message->outer_left == 4 &&
						    message->inner_step == 5))) {
		message->outer_step = FIRST_LINE;
		return true;
	}
	if (message->inner_left == message->outer_left &&
	    byte == (uint8_t)SSH_BANNER[message->inner_left])
		message->inner_left++;
	return ++message->outer_left <= LONGEST_METHOD &&
	       ((byte >= 'A' && byte <= 'Z') || byte == '-' || byte == '_');
}

/* inner_step counts how much of HTTP's version has been seen, which the first line must hold. */
static enum outcome follow_text(struct scap_message *message, const uint8_t *at, const uint8_t *end)
{
	for (; at < end && message->outer_step <= FIRST_LINE; at++) {
		if (*at == (uint8_t)HTTP_VERSION[message->inner_step])
			message->inner_step++;
		else
			message->inner_step = *at == *HTTP_VERSION;
		if (message->outer_step == FIRST_WORD ? !follow_first_word(message, *at) :
							*at < ' ' && *at != '\t')
			return MISTAKEN;
		if (message->inner_left == strlen(SSH_BANNER)) {
			*message = (struct scap_message){ .taken = message->taken,
							  .outer_step = IN_LINE,
							  .kind = SCAP_MESSAGE_SSH_OFFER };
			return follow_ssh(message, at, end);
		}
		if (message->inner_step == strlen(HTTP_VERSION))
			message->outer_step = IN_LINE;
	}
	return follow_fields(message, at, end);
}

static bool opens_quic(const uint8_t *payload, size_t len)
{
	enum { INITIAL = 0, RETRY = 3 };
	unsigned int type;
	uint32_t version;

	if (len < 7 || !(*payload & 0x80))
		return false;
	memcpy(&version, payload + 1, sizeof(version));
	version = ntohl(version);
	type = *payload >> 4 & 3;
	/* Version 2 has moved each type on by one. */
	if (version == QUIC_VERSION_2)
		type = (type - 1) & 3;
	if (type != INITIAL && type != RETRY)
		return false;
	/* Google's versions are Q0 or T0 and two digits, and some pack two lengths into a byte. */
	if (version >> 16 == ('Q' << 8 | '0') || version >> 16 == ('T' << 8 | '0'))
		return true;
	/* The last two are the IETF's drafts and Meta's versions. */
	return payload[5] <= QUIC_LONGEST_ID &&
	       (version == 1 || version == QUIC_VERSION_2 || version >> 8 == 0xff0000 ||
		version >> 8 == 0xfaceb0);
}

static bool has_port(const struct scap_subject *subject, uint16_t port)
{
	return subject->source_port == port || subject->destination_port == port;
}

static enum scap_message_kind guess_kind(const struct scap_subject *subject, const uint8_t *payload,
					 size_t len)
{
	if (subject->protocol == IPPROTO_TCP) {
		if (has_port(subject, SCAP_DNS_PORT))
			return SCAP_MESSAGE_DNS;
		return *payload == SCAP_TLS_HANDSHAKE ? SCAP_MESSAGE_TLS_HELLO :
							SCAP_MESSAGE_HTTP_HEADER;
	}
	if (subject->protocol != IPPROTO_UDP)
		return SCAP_MESSAGE_OTHER;
	if (has_port(subject, SCAP_DNS_PORT) || has_port(subject, MDNS_PORT) ||
	    has_port(subject, LLMNR_PORT))
		return SCAP_MESSAGE_DNS;
	return opens_quic(payload, len) ? SCAP_MESSAGE_QUIC_HELLO : SCAP_MESSAGE_OTHER;
}

static enum outcome follow(struct scap_message *message, const struct scap_subject *subject,
			   const uint8_t *payload, size_t len)
{
	const uint8_t *end = payload + len;

	switch (message->kind) {
	case SCAP_MESSAGE_DNS:
		return subject->protocol == IPPROTO_TCP ?
			       follow_counted(message, sizeof(uint16_t), payload, end) :
			       ENDS;
	case SCAP_MESSAGE_TLS_HELLO:
		return follow_tls(message, payload, end);
	case SCAP_MESSAGE_QUIC_HELLO:
		return opens_quic(payload, len) ? GOES_ON : HAD_ENDED;
	case SCAP_MESSAGE_HTTP_HEADER:
		return follow_text(message, payload, end);
	case SCAP_MESSAGE_SSH_OFFER:
		return follow_ssh(message, payload, end);
	default:
		return ENDS;
	}
}

bool scap_message_continues(struct scap_message *message, const struct scap_subject *subject,
			    const uint8_t *payload, size_t len)
{
	size_t room = SCAP_MAX_MESSAGE - message->taken;
	bool is_first = !message->taken;
	enum outcome outcome = HAD_ENDED;

	if (!len || !room)
		return room > 0;
	if (is_first)
		message->kind = guess_kind(subject, payload, len);
	if (is_first || len <= room)
		outcome = follow(message, subject, payload, SCAP_MIN(len, room));
	if (outcome == MISTAKEN)
		message->kind = SCAP_MESSAGE_OTHER;
	message->taken += (uint16_t)(outcome == GOES_ON ? SCAP_MIN(len, room) : room);
	return is_first || outcome == GOES_ON || outcome == ENDS;
}
