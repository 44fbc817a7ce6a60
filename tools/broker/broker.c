/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/broker/broker.h"

#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "tools/ctl/text.h"

#define PING_MS 5000
#define MOST_PINGS_OUT 3
#define WRITE_DEADLINE_MS 15000

/* Past these the library drops messages, which the numbers of an answer's parts then show. */
#define MOST_PENDING 16384
#define MOST_PENDING_BYTES (96 << 20)
#define INBOX_BYTES 4096

/*
 * The library's threads pass each message on through this pipe, and NULL when anything else has
 * happened. They can outlive a connection, so what they touch lasts as long as the process.
 */
static int inbox[2] = { -1, -1 };
static atomic_bool is_forbidden;

static void pass_on(natsMsg *message)
{
	if (write(inbox[1], &message, sizeof(natsMsg *)) < 0)
		natsMsg_Destroy(message);
}

static void on_message(natsConnection *connection, natsSubscription *subscription, natsMsg *message,
		       void *context)
{
	(void)connection, (void)subscription, (void)context;
	pass_on(message);
}

static void on_error(natsConnection *connection, natsSubscription *subscription, natsStatus status,
		     void *context)
{
	(void)connection, (void)subscription, (void)context;
	if (status == NATS_NOT_PERMITTED && !atomic_exchange(&is_forbidden, true))
		pass_on(NULL);
}

static void on_closed(natsConnection *connection, void *context)
{
	(void)connection, (void)context;
	pass_on(NULL);
}

static natsStatus give_token(char **token, char **complaint, void *context)
{
	const struct broker *broker = context;

	(void)complaint;
	*token = strdup(broker->credentials->token);
	return *token ? NATS_OK : NATS_NO_MEMORY;
}

static natsStatus sign(char **complaint, unsigned char **signature, int *len, const char *nonce,
		       void *context)
{
	const struct broker *broker = context;

	(void)complaint;
	return nats_Sign(broker->credentials->seed, nonce, signature, len);
}

static natsStatus configure(natsOptions *options, struct broker *broker, unsigned int timeout_ms)
{
	const struct credentials *credentials = broker->credentials;
	char url[sizeof("tls://") + sizeof(credentials->broker.text)];

	snprintf(url, sizeof(url), "tls://%s", credentials->broker.text);
	return natsOptions_SetURL(options, url)						       ?:
		       natsOptions_SetName(options, credentials->name)			       ?:
		       natsOptions_SetSecure(options, true)				       ?:
		       natsOptions_SetCATrustedCertificates(options, credentials->certificate) ?:
		       natsOptions_SetExpectedHostname(options, credentials->broker.host)      ?:
		       natsOptions_SetUserCredentialsCallbacks(options, give_token, broker, sign, broker) ?:
		       natsOptions_SetAllowReconnect(options, false)		?:
		       natsOptions_SetTimeout(options, timeout_ms)		?:
		       natsOptions_SetPingInterval(options, PING_MS)		?:
		       natsOptions_SetMaxPingsOut(options, MOST_PINGS_OUT)	?:
		       natsOptions_SetWriteDeadline(options, WRITE_DEADLINE_MS) ?:
		       natsOptions_SetSendAsap(options, true)			?:
		       natsOptions_SetErrorHandler(options, on_error, NULL)	?:
		       natsOptions_SetClosedCB(options, on_closed, NULL);
}

static void interrupt(int number)
{
	(void)number;
}

/* The library's timeout does not cover the TLS handshake, which a signal has to interrupt. */
static natsStatus connect_within(struct broker *broker, natsOptions *options,
				 unsigned int timeout_ms)
{
	natsStatus status;

	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = interrupt }, NULL);
	alarm(timeout_ms / 1000 + 2);
	status = natsConnection_Connect(&broker->connection, options);
	alarm(0);
	return status;
}

/* The broker refuses expired credentials in the same words as any others. */
static bool check_expiry(const struct credentials *credentials, struct scap_error *error)
{
	return !credentials->expires || credentials->expires > (double)time(NULL) ||
	       scap_fail(error,
			 "the credentials of %s expired at %s; have them renewed with "
			 "\"scapctl fleet setup --renew %s\"",
			 credentials->name, ctl_time(credentials->expires).text, credentials->name);
}

/* The library's text begins with a place in its source. */
static const char *last_error(natsStatus status)
{
	const char *text = nats_GetLastError(NULL), *words = text ? strstr(text, "): ") : NULL;

	return words ? words + strlen("): ") : natsStatus_GetText(status);
}

static bool explain(const struct credentials *credentials, natsStatus status,
		    struct scap_error *error)
{
	const char *address = credentials->broker.text;

	if (status == NATS_CONNECTION_AUTH_FAILED)
		return check_expiry(credentials, error) &&
		       scap_fail(
			       error,
			       "the broker at %s refuses the credentials of %s: they have been "
			       "removed or replaced, or it has not yet reloaded its configuration",
			       address, credentials->name);
	if (status == NATS_SSL_ERROR || status == NATS_SECURE_CONNECTION_WANTED)
		return scap_fail(error,
				 "cannot verify that %s is the broker of these credentials: %s",
				 address, last_error(status));
	return scap_fail(error, "cannot connect to the broker at %s: %s", address,
			 status == NATS_NO_SERVER ? "it cannot be reached" : last_error(status));
}

bool broker_open(struct broker *broker, const struct credentials *credentials, const char *subject,
		 unsigned int timeout_ms, struct scap_error *error)
{
	natsOptions *options = NULL;
	natsStatus status;

	*broker = (struct broker){ .credentials = credentials };
	if (inbox[0] < 0 && pipe2(inbox, O_CLOEXEC) != 0)
		return scap_fail(error, "cannot make a pipe: %m");
	fcntl(inbox[0], F_SETFL, O_NONBLOCK);
	fcntl(inbox[0], F_SETPIPE_SZ, INBOX_BYTES);
	status =
		natsOptions_Create(&options)			    ?:
			configure(options, broker, timeout_ms)	    ?:
			connect_within(broker, options, timeout_ms) ?:
			natsConnection_Subscribe(&broker->subscription, broker->connection, subject, on_message, NULL) ?:
			natsSubscription_SetPendingLimits(broker->subscription, MOST_PENDING,
							  MOST_PENDING_BYTES);
	if (status != NATS_OK)
		explain(credentials, status, error);
	natsOptions_Destroy(options);
	if (status != NATS_OK)
		broker_close(broker);
	return status == NATS_OK;
}

void broker_close(struct broker *broker)
{
	natsSubscription_Destroy(broker->subscription);
	natsConnection_Destroy(broker->connection);
	*broker = (struct broker){ 0 };
}

int broker_fd(void)
{
	return inbox[0];
}

natsMsg *broker_take(void)
{
	natsMsg *message = NULL;

	while (!message && read(inbox[0], &message, sizeof(natsMsg *)) > 0)
		continue;
	return message;
}

bool broker_has_forbidden(void)
{
	return is_forbidden;
}

bool broker_check(const struct broker *broker, struct scap_error *error)
{
	const struct credentials *credentials = broker->credentials;
	const char *why = "";

	if (!natsConnection_IsClosed(broker->connection))
		return true;
	natsConnection_GetLastError(broker->connection, &why);
	return check_expiry(credentials, error) &&
	       scap_fail(error, "lost the connection to the broker at %s%s%s",
			 credentials->broker.text, *why ? ": " : "", why);
}
