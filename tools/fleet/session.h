/* SPDX-License-Identifier: GPL-2.0-only */
/* An operator's connection, and the calls that are under way on it. */
#ifndef SCAP_TOOLS_FLEET_SESSION_H
#define SCAP_TOOLS_FLEET_SESSION_H

#include "tools/broker/broker.h"
#include "tools/fleet/call.h"
#include "tools/fleet/options.h"

#define SESSION_MOST_CALLS 8192

struct session {
	struct credentials credentials;
	struct broker broker;
	enum right right;
	char prefix[SUBJECT_SIZE / 2]; /* of the subjects of its answers */
	uint32_t timeout_ms, lease_ms;
	uint32_t tended_ms;
	struct scap_error failure; /* empty while the connection holds */
	bool has_stopped;	   /* its watches, after Ctrl-C */
	natsMsg *roster;

	/* Numbers are not used again, since a late answer would be taken for another's. */
	struct call *calls[SESSION_MOST_CALLS];
	size_t first_number, count, running;
};

/* It needs no closing after a failure. */
bool session_open(struct session *session, const struct fleet_options *options, enum right right,
		  struct scap_error *error);
void session_close(struct session *session);

/* Asks the broker for the names of all sensors. Returns an array, or NULL with the reason. */
json_t *session_roster(struct session *session, struct scap_error *error);

/*
 * Takes the request over. window is how many parts may be on their way. The call lasts until it is
 * forgotten.
 */
struct call *session_call(struct session *session, const char *sensor, json_t *request,
			  unsigned int window);

/* Cancels those that still run. */
void session_forget_calls(struct session *session);

/* From now on the first Ctrl-C has the sensors end their watches, with the results so far. */
void session_stop_on_interrupt(void);

/*
 * Takes in what has come, asks for more, renews the leases and fails the calls of silent agents.
 * If nothing has come it waits a moment.
 */
void session_wait(struct session *session);

/* The same without waiting, for a reader that has enough at hand. Most calls do nothing. */
void session_tend(struct session *session);

/* These wait. The first falls short only at the answer's end, where the second returns NULL. */
size_t session_read(struct session *session, struct call *call, void *buffer, size_t len);
const char *session_read_line(struct session *session, struct call *call);

#endif
