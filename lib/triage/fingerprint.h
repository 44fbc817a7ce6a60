/* SPDX-License-Identifier: GPL-2.0-only */
/* The JA3 and JA4 of a TLS ClientHello, as Suricata spells them. Nothing here allocates. */
#ifndef SCAP_TRIAGE_FINGERPRINT_H
#define SCAP_TRIAGE_FINGERPRINT_H

#include <stddef.h>
#include <stdint.h>

/* A set of bits. */
enum { SCAP_JA3 = 1, SCAP_JA4 = 2 };

#define SCAP_FINGERPRINTS_SIZE 80

/*
 * Writes the wanted fingerprints, each with a space after it, and returns the length of the text.
 * That is 0 unless the payload begins with a record that holds a whole ClientHello, in which no
 * list has more than 128 items.
 */
size_t scap_fingerprints(const uint8_t *payload, size_t len, unsigned int wanted,
			 char text[SCAP_FINGERPRINTS_SIZE]);

#endif
