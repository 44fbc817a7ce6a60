/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Maps addresses so that those which share a prefix still share one as long: Crypto-PAn, of Xu,
 * Fan, Ammar and Moon. A packet is built anew from the fields that are known to name nobody, so
 * that what it does not understand cannot leak.
 */
#ifndef SCAP_TOOLS_FLEET_ANONYMISER_H
#define SCAP_TOOLS_FLEET_ANONYMISER_H

#include <openssl/evp.h>

#include "core/frame.h"

#define ANONYMISER_KEY_BYTES 32
#define ANONYMISER_MOST_PACKET 128

struct anonymiser {
	EVP_CIPHER_CTX *cipher;
	uint8_t pad[16];
};

/* Fails only if OpenSSL does. Close it in either case. */
bool anonymiser_open(struct anonymiser *anonymiser, const uint8_t key[ANONYMISER_KEY_BYTES]);
void anonymiser_close(struct anonymiser *anonymiser);

/* Turns the frame into the headers of its innermost IP packet, in out. False if it has none. */
bool anonymiser_rebuild(const struct anonymiser *anonymiser, int datalink, struct scap_frame *frame,
			uint8_t out[ANONYMISER_MOST_PACKET]);

#endif
