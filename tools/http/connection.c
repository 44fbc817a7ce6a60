/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Whether a response has a body depends on its request, which may be delivered much later.
 * Mostly the next bytes tell: after a HEAD comes another response. Only when they look like one
 * are they held back, because a body could begin that way too.
 */
#include "tools/http/connection.h"

#include <string.h>

#include "tools/app/budget.h"
#include "tools/http/pairing.h"
#include "tools/http/transaction.h"

#define MAX_HELD_BYTES (256 * 1024)
#define OPENING_LEN (sizeof(HTTP_RESPONSE_OPENING) - 1)

struct held_piece {
	STAILQ_ENTRY(held_piece) link;
	struct chunk_piece unread;
	size_t size;
	char bytes[];
};

struct http_connection {
	struct http_pairing pairing;
	STAILQ_HEAD(, held_piece) held;
	size_t held_size;
	uint64_t next_offset[2]; /* this and the next by the library's direction */
	struct chunk_carry carry[2];
	bool roles_settled, reversed;
};

struct http_connection *http_connection_open(const stream_t *sd)
{
	struct http_connection *connection = budget_alloc(sizeof(*connection));

	if (!connection)
		return NULL;
	connection->pairing.stream = sd->hdr;
	http_reader_init(&connection->pairing.requests, HTTP_REQUEST);
	http_reader_init(&connection->pairing.responses, HTTP_RESPONSE);
	STAILQ_INIT(&connection->held);
	return connection;
}

/* How many of the unread bytes agree with a response's opening, or -1 if one does not. */
static int opening_bytes_ahead(const struct http_connection *connection,
			       const struct chunk_piece *fresh)
{
	const struct held_piece *held = STAILQ_FIRST(&connection->held);
	size_t agreed = 0;

	for (;; held = STAILQ_NEXT(held, link)) {
		const struct chunk_piece *piece = held ? &held->unread : fresh;
		size_t len = SCAP_MIN(piece->len, OPENING_LEN - agreed);

		if (len && memcmp(piece->data, &HTTP_RESPONSE_OPENING[agreed], len) != 0)
			return -1;
		agreed += len;
		if (!held || agreed == OPENING_LEN)
			return (int)agreed;
	}
}

static bool decide_body(struct http_connection *connection, const struct chunk_piece *fresh,
			bool cannot_wait)
{
	struct http_reader *responses = &connection->pairing.responses;
	const struct http_message *request = http_request_being_answered(&connection->pairing);
	int agreed = opening_bytes_ahead(connection, fresh);

	if (request) {
		http_reader_decide(responses,
				   !http_method_is(request, "HEAD") &&
					   !http_opens_tunnel(request, responses->current));
	} else if (agreed < 0 || cannot_wait) {
		responses->current->body_doubted = agreed == OPENING_LEN;
		http_reader_decide(responses, agreed != OPENING_LEN);
	} else {
		return false;
	}
	return true;
}

/* Reads what is held and then the fresh piece, as far as is possible now. */
static void read_responses(struct http_connection *connection, struct chunk_piece *fresh,
			   bool cannot_wait)
{
	struct http_reader *responses = &connection->pairing.responses;

	for (;;) {
		struct held_piece *held = STAILQ_FIRST(&connection->held);

		http_pair(&connection->pairing);
		if (responses->phase == HTTP_BEFORE_BODY) {
			if (!decide_body(connection, fresh, cannot_wait))
				return;
		} else if (held) {
			http_reader_feed(responses, &held->unread);
			if (held->unread.len)
				continue;
			STAILQ_REMOVE_HEAD(&connection->held, link);
			connection->held_size -= held->size;
			budget_free(held);
		} else if (fresh->len) {
			http_reader_feed(responses, fresh);
		} else {
			return;
		}
	}
}

static void read_held(struct http_connection *connection, bool cannot_wait)
{
	struct chunk_piece nothing = { 0 };

	read_responses(connection, &nothing, cannot_wait);
}

static bool hold(struct http_connection *connection, const struct chunk_piece *piece)
{
	size_t size = sizeof(struct held_piece) + piece->len;
	struct held_piece *held =
		connection->held_size + size <= MAX_HELD_BYTES ? budget_alloc(size) : NULL;

	if (!held)
		return false;
	memcpy(held->bytes, piece->data, piece->len);
	held->unread = (struct chunk_piece){ held->bytes, piece->len, piece->time_ns };
	held->size = size;
	STAILQ_INSERT_TAIL(&connection->held, held, link);
	connection->held_size += size;
	return true;
}

static void read_piece(struct http_connection *connection, int direction, struct chunk_piece piece)
{
	if (direction == SCAP_TO_SERVER) {
		http_reader_feed(&connection->pairing.requests, &piece);
		read_held(connection, false);
		return;
	}
	read_responses(connection, &piece, false);
	if (piece.len && !hold(connection, &piece))
		read_responses(connection, &piece, true);
}

static void skip_gap(struct http_connection *connection, int direction, uint64_t len)
{
	if (direction == SCAP_TO_SERVER) {
		http_reader_skip_gap(&connection->pairing.requests, len);
	} else {
		read_held(connection, true);
		http_reader_skip_gap(&connection->pairing.responses, len);
	}
}

/* Without a handshake the library takes the first sender for the client, which may be wrong. */
static int role_of(const struct http_connection *connection, int direction)
{
	return connection->reversed ? !direction : direction;
}

static void settle_roles(struct http_connection *connection, const stream_t *sd)
{
	struct http_pairing *pairing = &connection->pairing;
	size_t len = (size_t)sd->data_len;
	bool responds = memmem(sd->data, len, HTTP_RESPONSE_OPENING "1 ", OPENING_LEN + 2) ||
			memmem(sd->data, len, HTTP_RESPONSE_OPENING "0 ", OPENING_LEN + 2);
	bool requests = memmem(sd->data, len, " " HTTP_RESPONSE_OPENING, OPENING_LEN + 1);
	bool reversed = responds == (sd->hdr.direction == SCAP_TO_SERVER);

	if (responds == requests)
		return;
	connection->roles_settled = true;
	if (!reversed)
		return;
	connection->reversed = true;
	pairing->stream.direction = !pairing->stream.direction;
	skip_gap(connection, SCAP_TO_SERVER, 0);
	skip_gap(connection, SCAP_TO_CLIENT, 0);
}

void http_connection_read(struct http_connection *connection, stream_t *sd)
{
	int direction = sd->hdr.direction, role;
	uint64_t expected = connection->next_offset[direction];
	bool picked_up = !expected && sd->error & SCAP_ERROR_NO_HANDSHAKE;
	struct chunk_pieces pieces;

	chunk_divide(sd, &connection->carry[direction], &pieces);
	if (!pieces.count)
		return;
	if (!picked_up && !connection->next_offset[SCAP_TO_SERVER] &&
	    !connection->next_offset[SCAP_TO_CLIENT])
		connection->roles_settled = true;
	if (connection->pairing.requests.seen_http || connection->pairing.responses.seen_http)
		connection->roles_settled = true;
	if (!connection->roles_settled)
		settle_roles(connection, sd);
	role = role_of(connection, direction);
	if (picked_up || sd->data_offset > expected)
		skip_gap(connection, role, sd->data_offset - expected);
	connection->next_offset[direction] = sd->data_offset + (uint64_t)sd->data_len;
	for (size_t i = 0; i < pieces.count; i++)
		read_piece(connection, role, pieces.list[i]);
}

bool http_connection_wants(const struct http_connection *connection, int direction)
{
	const struct http_pairing *pairing = &connection->pairing;
	bool requests = role_of(connection, direction) == SCAP_TO_SERVER;

	return (requests ? pairing->requests.phase : pairing->responses.phase) != HTTP_CLOSED;
}

void http_connection_close(struct http_connection *connection, bool orderly)
{
	http_reader_close(&connection->pairing.requests, orderly);
	read_held(connection, true);
	http_reader_close(&connection->pairing.responses, orderly);
	http_pair(&connection->pairing);
	budget_free(connection);
}
