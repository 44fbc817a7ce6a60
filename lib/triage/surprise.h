/* SPDX-License-Identifier: GPL-2.0-only */
/* A rough model of ordinary traffic, good enough to compare the contents of one rule. */
#ifndef SCAP_TRIAGE_SURPRISE_H
#define SCAP_TRIAGE_SURPRISE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SCAP_SURPRISE_PER_BIT 4

/* These two ignore the host's locale, as the engines and Hyperscan do. */
static inline bool scap_is_letter(uint8_t byte)
{
	return (byte | 0x20) >= 'a' && (byte | 0x20) <= 'z';
}

static inline uint8_t scap_fold(uint8_t byte)
{
	return scap_is_letter(byte) ? byte | 0x20 : byte;
}

/* Says of each byte how unlikely it is in its place; never 0. */
void scap_surprise_estimate(const uint8_t *bytes, size_t len, uint8_t *surprise);

#endif
