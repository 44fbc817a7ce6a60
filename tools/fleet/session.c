/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/fleet/session.h"

#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <string.h>

#include "lib/base/system.h"

#define CREDENTIALS_VARIABLE "SCAP_FLEET_CREDENTIALS"
#define DEFAULT_CREDENTIALS ".config/streamcap/fleet.creds"
#define DEFAULT_TIMEOUT_MS 5000
#define TEND_MS 50
#define RENEW_MS 1000
#define ROSTER_TOKEN "roster"

/* An agent that floods must not keep the others' leases from being renewed. */
#define MESSAGES_PER_TURN 1024

static volatile sig_atomic_t is_interrupted;

static bool read_credentials(struct credentials *credentials, const char *given,
			     struct scap_error *error)
{
	const char *path = given ?: getenv(CREDENTIALS_VARIABLE);
	char usual[PATH_MAX];

	snprintf(usual, sizeof(usual), "%s/" DEFAULT_CREDENTIALS, getenv("HOME") ?: ".");
	path = path && *path ? path : usual;
	return credentials_read(credentials, path, error) &&
	       (!credentials->is_sensor ||
		scap_fail(error,
			  "%s has the credentials of the sensor %s, which may not ask anything",
			  path, credentials->name));
}

bool session_open(struct session *session, const struct fleet_options *options, enum right right,
		  struct scap_error *error)
{
	char subject[SUBJECT_SIZE];

	memset(session, 0, sizeof(*session));
	session->right = right;
	session->timeout_ms = (uint32_t)(options->timeout_ms ?: DEFAULT_TIMEOUT_MS);
	session->lease_ms = (uint32_t)(options->lease_ms ?: FLEET_DEFAULT_LEASE_MS);
	if (!read_credentials(&session->credentials, options->credentials, error))
		return false;
	snprintf(session->prefix, sizeof(session->prefix), SUBJECT_ANSWER ".%s.%08x%08x.",
		 session->credentials.name, arc4random(), arc4random());
	snprintf(subject, sizeof(subject), "%s>", session->prefix);
	return broker_open(&session->broker, &session->credentials, subject, session->timeout_ms,
			   error);
}

void session_close(struct session *session)
{
	session_forget_calls(session);
	broker_close(&session->broker);
}

static void ask(struct session *session, struct call *call, json_t *request)
{
	char subject[SUBJECT_SIZE], reply[SUBJECT_SIZE], text[FLEET_MOST_REQUEST];
	size_t len;

	json_object_set_new(request, "version", json_integer(FLEET_VERSION));
	len = json_dumpb(request, text, sizeof(text), JSON_COMPACT);
	json_decref(request);
	snprintf(subject, sizeof(subject), SUBJECT_ASK ".%s.%s.%s", call->sensor,
		 right_name(session->right), session->credentials.name);
	snprintf(reply, sizeof(reply), "%s%zu.%s", session->prefix, call->number, call->sensor);
	if (!len || len > sizeof(text))
		call_fail(call, "the request would have more than %zu bytes", sizeof(text));
	else
		natsConnection_PublishRequest(session->broker.connection, subject, reply, text,
					      (int)len);
}

/* It is a request that the agent has to answer, if only with a sign of life. */
static void ask_for_parts(struct session *session, struct call *call, json_t *request)
{
	call->wanted = call->read + call->window;
	call->renewed_ms = scap_clock_ms();
	if (!call->is_awaited)
		call->asked_ms = call->renewed_ms;
	call->is_awaited = true;
	json_object_set_new(request, "parts", json_integer((json_int_t)call->wanted));
	ask(session, call, request);
}

struct call *session_call(struct session *session, const char *sensor, json_t *request,
			  unsigned int window)
{
	struct call *call = session->count < SESSION_MOST_CALLS ? calloc(1, sizeof(*call)) : NULL;

	if (!call) {
		ctl_say("cannot make more than %zu requests at once; narrow the scope",
			session->count);
		exit(CTL_EXIT_USAGE);
	}
	snprintf(call->sensor, sizeof(call->sensor), "%s", sensor);
	call->number = session->first_number + session->count;
	call->window = window;
	session->calls[session->count++] = call;
	session->running++;
	json_object_set_new(request, "lease_ms", json_integer(session->lease_ms));
	ask_for_parts(session, call, request);
	return call;
}

void session_forget_calls(struct session *session)
{
	for (size_t i = 0; i < session->count; i++) {
		struct call *call = session->calls[i];

		if (call->window && !call->ending)
			ask(session, call, json_pack("{ss}", "op", "cancel"));
		call_free(call);
	}
	session->first_number += session->count;
	session->count = session->running = 0;
}

/* The broker has seen to it that the subject ends with the name of the sensor that has sent it. */
static void route(struct session *session, natsMsg *message)
{
	const char *subject = natsMsg_GetSubject(message);
	size_t prefix_len = strlen(session->prefix), at;
	char *sensor;

	if (strncmp(subject, session->prefix, prefix_len) != 0) {
		natsMsg_Destroy(message);
		return;
	}
	at = strtoul(subject + prefix_len, &sensor, 10) - session->first_number;
	if (strcmp(subject + prefix_len, ROSTER_TOKEN) == 0 && !session->roster)
		session->roster = message;
	else if (at < session->count && *sensor == '.' &&
		 strcmp(sensor + 1, session->calls[at]->sensor) == 0)
		call_receive(session->calls[at], message);
	else
		natsMsg_Destroy(message);
}

/* The next parts are asked for at half of the window, so that they are there in time. */
static bool has_read_half(const struct call *call)
{
	return 2 * (call->read + call->window - call->wanted) >= call->window;
}

static void tend_call(struct session *session, struct call *call, bool was_away)
{
	uint32_t now_ms = scap_clock_ms();

	if (was_away)
		call->asked_ms = now_ms;
	if (*session->failure.text)
		call_fail(call, "%s", session->failure.text);
	else if (call->is_awaited && now_ms - call->asked_ms > session->timeout_ms)
		call_fail(call, "its agent has not answered for %.1f s",
			  session->timeout_ms / 1000.0);
	else if (call->window &&
		 (has_read_half(call) ||
		  now_ms - call->renewed_ms >= SCAP_MIN(RENEW_MS, session->lease_ms / 4)))
		ask_for_parts(session, call, json_pack("{ss}", "op", "more"));
}

static void tend_calls(struct session *session, bool is_drained)
{
	/* An agent is not to blame for a time in which this process has not listened. */
	bool was_away = scap_clock_ms() - session->tended_ms > RENEW_MS, stops = is_interrupted;

	if (stops)
		is_interrupted = 0;
	session->has_stopped |= stops;
	if (broker_has_forbidden())
		scap_fail(&session->failure, "the credentials of %s lack the right \"%s\"",
			  session->credentials.name, right_name(session->right));
	else if (is_drained)
		broker_check(&session->broker, &session->failure);
	session->running = 0;
	for (size_t i = 0; i < session->count; i++) {
		struct call *call = session->calls[i];

		if (!call->is_over && stops)
			ask(session, call, json_pack("{ss}", "op", "stop"));
		if (!call->is_over)
			tend_call(session, call, was_away);
		session->running += !call->is_over;
	}
	session->tended_ms = scap_clock_ms();
}

static int take_messages(struct session *session)
{
	natsMsg *message;
	int count = 0;

	for (; count < MESSAGES_PER_TURN && (message = broker_take()); count++)
		route(session, message);
	return count;
}

void session_wait(struct session *session)
{
	int count = take_messages(session);
	size_t running = session->running;

	tend_calls(session, count < MESSAGES_PER_TURN);
	if (!count && running == session->running)
		poll(&(struct pollfd){ broker_fd(), POLLIN, 0 }, 1, TEND_MS);
}

void session_tend(struct session *session)
{
	if (scap_clock_ms() - session->tended_ms >= TEND_MS)
		tend_calls(session, take_messages(session) < MESSAGES_PER_TURN);
}

static void interrupt(int number)
{
	(void)number;
	is_interrupted = 1;
}

void session_stop_on_interrupt(void)
{
	sigaction(SIGINT,
		  &(struct sigaction){ .sa_handler = interrupt,
				       .sa_flags = (int)(SA_RESTART | SA_RESETHAND) },
		  NULL);
}

static void follow_reading(struct session *session, struct call *call)
{
	if (!call->is_over && has_read_half(call))
		ask_for_parts(session, call, json_pack("{ss}", "op", "more"));
	session_tend(session);
}

size_t session_read(struct session *session, struct call *call, void *buffer, size_t len)
{
	size_t taken = call_take(call, buffer, len);

	while (taken < len && !call_is_drained(call)) {
		session_wait(session);
		taken += call_take(call, (char *)buffer + taken, len - taken);
	}
	follow_reading(session, call);
	return taken;
}

const char *session_read_line(struct session *session, struct call *call)
{
	const char *line;

	follow_reading(session, call);
	while (!(line = call_take_line(call)) && !call_is_drained(call))
		session_wait(session);
	return line;
}

json_t *session_roster(struct session *session, struct scap_error *error)
{
	uint32_t asked_ms = scap_clock_ms();
	json_t *answer, *names = NULL;
	char reply[SUBJECT_SIZE];

	snprintf(reply, sizeof(reply), "%s" ROSTER_TOKEN, session->prefix);
	natsConnection_PublishRequest(session->broker.connection, SUBJECT_ROSTER, reply, NULL, 0);
	while (!session->roster && !*session->failure.text &&
	       scap_clock_ms() - asked_ms <= session->timeout_ms)
		session_wait(session);
	answer = json_loadb(natsMsg_GetData(session->roster),
			    (size_t)natsMsg_GetDataLength(session->roster), 0, NULL);
	if (json_unpack(answer, "{s{s{s{s?o}}}}", "data", "decoded_jwt", "nats", "tags", &names) ==
	    0)
		names = names ? json_incref(names) : json_array();
	else
		scap_fail(error, "%s",
			  *session->failure.text ?
				  session->failure.text :
				  "the broker has not told which sensors there are");
	json_decref(answer);
	natsMsg_Destroy(session->roster);
	session->roster = NULL;
	return names;
}
