/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What the broker is told of a fleet, and each member of itself. Each returns a JWT to be freed,
 * or NULL.
 *
 * A member's token is signed by a key of its own, which is then forgotten, and which the fleet's
 * account lists beside the roster. So no sensor can connect that the roster lacks, and a member
 * that is taken off the list is shut out.
 */
#ifndef SCAP_TOOLS_AUTHORITY_TOKENS_H
#define SCAP_TOOLS_AUTHORITY_TOKENS_H

#include "tools/authority/nkey.h"

struct fleet_keys {
	struct nkey operator;
	const char *account, *system_account; /* public keys, whose secrets nothing needs */
};

struct member {
	const char *name;
	unsigned int rights; /* a sensor has none */
	json_int_t expires;
};

char *token_of_operator(const struct fleet_keys *keys);
char *token_of_system_account(const struct fleet_keys *keys);

/* Both are arrays of strings. */
char *token_of_account(const struct fleet_keys *keys, json_t *signers, json_t *sensors);

char *token_of_member(const struct fleet_keys *keys, const struct member *member,
		      const struct nkey *signer, const struct nkey *user);

#endif
