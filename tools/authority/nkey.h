/* SPDX-License-Identifier: GPL-2.0-only */
/* NATS's keys, which are Ed25519 in base 32, and the tokens that they sign. */
#ifndef SCAP_TOOLS_AUTHORITY_NKEY_H
#define SCAP_TOOLS_AUTHORITY_NKEY_H

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#define NKEY_BYTES 32

/* Each is the letter that such a public key begins with. */
enum nkey_kind { NKEY_ACCOUNT = 'A', NKEY_OPERATOR = 'O', NKEY_USER = 'U' };

struct nkey {
	uint8_t secret[NKEY_BYTES];
	char id[57];   /* the public key */
	char seed[59]; /* the secret, as credentials have it */
};

/* Both fail only if OpenSSL does. */
bool nkey_from_secret(struct nkey *key, enum nkey_kind kind, const uint8_t secret[NKEY_BYTES]);
bool nkey_create(struct nkey *key, enum nkey_kind kind);

/* Takes the claims over, which may be NULL, and adds the issuer. Returns a JWT to be freed, or
 * NULL. */
char *nkey_sign_token(const struct nkey *issuer, json_t *claims);

#endif
