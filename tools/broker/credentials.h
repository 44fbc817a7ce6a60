/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A member's file. It is NATS's own format, a signed token and a key, and also has the broker's
 * address and certificate, so that it is all that a sensor or an operator needs.
 */
#ifndef SCAP_TOOLS_BROKER_CREDENTIALS_H
#define SCAP_TOOLS_BROKER_CREDENTIALS_H

#include "tools/broker/subjects.h"

#define CREDENTIALS_MOST_FILE 8192
#define CREDENTIALS_BROKER_LABEL "Broker: tls://"
#define CREDENTIALS_SENSOR_TAG "sensor"

struct broker_address {
	char host[256];
	unsigned int port;
	char text[272]; /* both, as in a URL */
};

struct credentials {
	struct broker_address broker;
	char name[FLEET_NAME_SIZE];
	bool is_sensor;
	double expires;
	char token[CREDENTIALS_MOST_FILE], seed[64], certificate[CREDENTIALS_MOST_FILE];
};

/* Takes a name or an address, with or without a port. */
bool broker_address_parse(struct broker_address *address, const char *text,
			  struct scap_error *error);

/* Checks nothing that is the broker's to check. */
bool credentials_read(struct credentials *credentials, const char *path, struct scap_error *error);
bool credentials_parse(struct credentials *credentials, const char *text, struct scap_error *error);

#endif
