/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A process's one connection to the broker, with one subscription, for its main thread. It is never
 * resumed: NATS keeps nothing for a client that is away, so whatever was under way has failed.
 */
#ifndef SCAP_TOOLS_BROKER_BROKER_H
#define SCAP_TOOLS_BROKER_BROKER_H

#include <nats/nats.h>

#include "tools/broker/credentials.h"

struct broker {
	const struct credentials *credentials;
	natsConnection *connection;
	natsSubscription *subscription;
	bool has_signed_with_zero;
};

/* The credentials must outlive it. It needs no closing after a failure. */
bool broker_open(struct broker *broker, const struct credentials *credentials, const char *subject,
		 unsigned int timeout_ms, struct scap_error *error);
void broker_close(struct broker *broker);

/* It can be read when a message waits, or one of the last two functions has news. */
int broker_fd(void);

/* Returns a message to be destroyed, or NULL if none waits. */
natsMsg *broker_take(void);

/* Whether the broker has refused a subject, for want of a right. */
bool broker_has_forbidden(void);

/* Returns false, and says why, once the connection is lost. A failure to publish shows only so. */
bool broker_check(const struct broker *broker, struct scap_error *error);

#endif
