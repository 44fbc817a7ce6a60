/* SPDX-License-Identifier: GPL-2.0-only */
/* Internet checksums. Sums are over big-endian words, folded to 16 bits and not inverted. */
#ifndef SCAP_CORE_CHECKSUM_H
#define SCAP_CORE_CHECKSUM_H

#include "core/packet.h"

#define SCAP_TCP_CHECKSUM_AT 16
#define SCAP_UDP_CHECKSUM_AT 6

SCAP_INLINE uint16_t scap_sum_fold(uint32_t sum)
{
	sum = (sum & 0xffff) + (sum >> 16);
	return (uint16_t)(sum + (sum >> 16));
}

uint16_t scap_sum(const uint8_t *data, uint32_t len);

/* Updates a checksum field for covered data whose sum went from before to after. */
void scap_checksum_replace(uint8_t *field, uint16_t before, uint16_t after);

/* False only if the TCP or UDP checksum can be verified and is wrong. */
bool scap_checksum_plausible(const uint8_t *frame, uint32_t captured_len,
			     const struct scap_packet *packet);

/* Completes a checksum that the sending host left to its network card. */
void scap_checksum_finish(uint8_t *frame, uint32_t captured_len, const struct scap_packet *packet);

#endif
