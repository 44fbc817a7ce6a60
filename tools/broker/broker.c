/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/broker/broker.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/eventfd.h>
#include <time.h>
#include <unistd.h>

#include "tools/ctl/text.h"

#define PING_MS 5000
#define MOST_PINGS_OUT 3
#define WRITE_DEADLINE_MS 15000

/* Past these the library drops messages, which the numbers of an answer's parts then show. */
#define MOST_PENDING 16384
#define MOST_PENDING_BYTES (96 << 20)
#define INBOX_SIZE 64

/*
 * The library's threads put messages here, and ring the bell for these and for any other news.
 * They can outlive a connection, so what they touch lasts as long as the process.
 */
static struct {
	pthread_mutex_t lock; /* guards the next three */
	natsMsg *messages[INBOX_SIZE];
	size_t first, count;
	pthread_cond_t has_room;
	int bell;
} inbox = { .lock = PTHREAD_MUTEX_INITIALIZER, .has_room = PTHREAD_COND_INITIALIZER, .bell = -1 };

static atomic_bool is_forbidden;

static void on_message(natsConnection *connection, natsSubscription *subscription, natsMsg *message,
		       void *context)
{
	(void)connection, (void)subscription, (void)context;
	pthread_mutex_lock(&inbox.lock);
	while (inbox.count == INBOX_SIZE)
		pthread_cond_wait(&inbox.has_room, &inbox.lock);
	inbox.messages[(inbox.first + inbox.count++) % INBOX_SIZE] = message;
	if (inbox.count == 1)
		eventfd_write(inbox.bell, 1);
	pthread_mutex_unlock(&inbox.lock);
}

static void on_error(natsConnection *connection, natsSubscription *subscription, natsStatus status,
		     void *context)
{
	(void)connection, (void)subscription, (void)context;
	if (status == NATS_NOT_PERMITTED && !atomic_exchange(&is_forbidden, true))
		eventfd_write(inbox.bell, 1);
}

static void on_closed(natsConnection *connection, void *context)
{
	(void)connection, (void)context;
	eventfd_write(inbox.bell, 1);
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
	struct broker *broker = context;
	natsStatus status = nats_Sign(broker->credentials->seed, nonce, signature, len);

	(void)complaint;
	broker->has_signed_with_zero = status == NATS_OK && !**signature;
	return status;
}

static natsStatus configure(natsOptions *options, struct broker *broker, unsigned int timeout_ms)
{
	const struct credentials *credentials = broker->credentials;
	char url[sizeof("tls://") + sizeof(credentials->broker.text)];
	natsStatus status;

	snprintf(url, sizeof(url), "tls://%s", credentials->broker.text);
	status = natsOptions_SetURL(options, url);
	status = status ?: natsOptions_SetName(options, credentials->name);
	status = status ?: natsOptions_SetSecure(options, true);
	status = status ?: natsOptions_SetCATrustedCertificates(options, credentials->certificate);
	status = status ?: natsOptions_SetExpectedHostname(options, credentials->broker.host);
	status = status ?:
			  natsOptions_SetUserCredentialsCallbacks(options, give_token, broker, sign,
								  broker);
	status = status ?: natsOptions_SetAllowReconnect(options, false);
	status = status ?: natsOptions_SetTimeout(options, timeout_ms);
	status = status ?: natsOptions_SetPingInterval(options, PING_MS);
	status = status ?: natsOptions_SetMaxPingsOut(options, MOST_PINGS_OUT);
	status = status ?: natsOptions_SetWriteDeadline(options, WRITE_DEADLINE_MS);
	status = status ?: natsOptions_SetSendAsap(options, true);
	status = status ?: natsOptions_SetErrorHandler(options, on_error, NULL);
	return status ?: natsOptions_SetClosedCB(options, on_closed, NULL);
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
	/* libnats 3.4 takes a signature whose first byte is zero for an empty string, and sends
	 * none. */
	do {
		alarm(timeout_ms / 1000 + 2);
		broker->has_signed_with_zero = false;
		status = natsConnection_Connect(&broker->connection, options);
	} while (status == NATS_CONNECTION_AUTH_FAILED && broker->has_signed_with_zero);
	alarm(0);
	return status;
}

static natsStatus subscribe(struct broker *broker, const char *subject)
{
	natsStatus status = natsConnection_Subscribe(&broker->subscription, broker->connection,
						     subject, on_message, NULL);

	return status ?:
			natsSubscription_SetPendingLimits(broker->subscription, MOST_PENDING,
							  MOST_PENDING_BYTES);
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
	if (inbox.bell < 0)
		inbox.bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (inbox.bell < 0)
		return scap_fail(error, "cannot make an eventfd: %m");
	status = natsOptions_Create(&options) ?: configure(options, broker, timeout_ms);
	status = status ?: connect_within(broker, options, timeout_ms);
	status = status ?: subscribe(broker, subject);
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
	return inbox.bell;
}

natsMsg *broker_take(void)
{
	natsMsg *message = NULL;

	pthread_mutex_lock(&inbox.lock);
	if (inbox.count) {
		message = inbox.messages[inbox.first];
		inbox.first = (inbox.first + 1) % INBOX_SIZE;
		inbox.count--;
		pthread_cond_signal(&inbox.has_room);
	} else {
		eventfd_read(inbox.bell, &(eventfd_t){ 0 });
	}
	pthread_mutex_unlock(&inbox.lock);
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
