/* SPDX-License-Identifier: GPL-2.0-only */
/* The directory of scapctl fleet setup (docs/formats.md). Each function says what goes wrong. */
#ifndef SCAP_TOOLS_AUTHORITY_AUTHORITY_H
#define SCAP_TOOLS_AUTHORITY_AUTHORITY_H

#include <limits.h>

#include "tools/authority/tokens.h"
#include "tools/broker/credentials.h"

#define AUTHORITY_CONFIGURATION "nats-server.conf"

struct authority {
	char path[PATH_MAX];
	int fd; /* it holds a lock */
	json_t *state;
	json_t *members; /* within the state, by name */
	struct broker_address broker;
	struct fleet_keys keys;
};

/* A new fleet needs a broker, and an old one keeps its own. Close it also after a failure. */
bool authority_open(struct authority *authority, const char *path,
		    const struct broker_address *broker);
void authority_close(struct authority *authority);

/* Writes a member's credentials, which replace any that it has had. */
bool authority_issue(struct authority *authority, const struct member *member);
void authority_remove(struct authority *authority, const char *name);

/* Writes the state and the broker's files. listen is its own address, or NULL to leave that. */
bool authority_save(struct authority *authority, const char *listen);

#endif
