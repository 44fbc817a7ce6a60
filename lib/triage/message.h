/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Finds where the first message of one direction of a flow ends. Its kind is told by content, and
 * for DNS by port. The result does not depend on where TCP's segments are divided. Nothing here
 * locks or allocates.
 */
#ifndef SCAP_TRIAGE_MESSAGE_H
#define SCAP_TRIAGE_MESSAGE_H

#include <stddef.h>

#include "lib/triage/subject.h"

/* A payload that would take a message past this many bytes is no part of it, unless it is first. */
#define SCAP_MAX_MESSAGE 8192

#define SCAP_DNS_PORT 53
#define SCAP_TLS_HANDSHAKE 22 /* the type of its records */

enum scap_message_kind {
	SCAP_MESSAGE_OTHER,	  /* the first payload */
	SCAP_MESSAGE_DNS,	  /* one query or response */
	SCAP_MESSAGE_TLS_HELLO,	  /* of a server, with the rest of its flight that is clear */
	SCAP_MESSAGE_QUIC_HELLO,  /* the datagrams that begin with an Initial or Retry packet */
	SCAP_MESSAGE_HTTP_HEADER, /* of HTTP/1, up to its empty line */
	SCAP_MESSAGE_SSH_OFFER,	  /* the banner and the key-exchange offer */
	SCAP_MESSAGE_KINDS
};

/* One direction of a flow. All zeros is the start. */
struct scap_message {
	uint16_t taken; /* bytes so far; SCAP_MAX_MESSAGE once the message is over */
	/* A TLS handshake message lies in records, so two layers are followed at once. */
	uint16_t outer_left, inner_left;
	uint8_t outer_step : 4, inner_step : 3, is_last : 1;
	/* An enum scap_message_kind. Until the opening bytes are complete, it is a guess. */
	uint8_t kind;
};

/*
 * Takes each payload of the direction in order, and returns true if it holds a part of the first
 * message. The first always does. An empty one changes nothing, and gets true until the message
 * is over.
 */
bool scap_message_continues(struct scap_message *message, const struct scap_subject *subject,
			    const uint8_t *payload, size_t len);

#endif
