/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Edits a captured TCP segment in place. Checksums are updated, never recomputed,
 * so a corrupt segment stays corrupt. The same goes for those of enclosing tunnels.
 */
#ifndef SCAP_CORE_REWRITE_H
#define SCAP_CORE_REWRITE_H

#include "core/packet.h"

/* All need the whole TCP header to have been captured. */
void scap_rewrite_numbers(uint8_t *frame, const struct scap_packet *packet, uint32_t seq,
			  uint32_t ack);

/* Writes a copy whose payload begins with more bytes. Not for enclosed packets or fragments. */
void scap_rewrite_prepend(uint8_t *to, const uint8_t *frame, const struct scap_packet *packet,
			  const uint8_t *more, uint32_t more_len);

/* Returns the frame's new captured length. */
uint32_t scap_rewrite_strip(uint8_t *frame, uint32_t captured_len,
			    const struct scap_packet *packet);

/*
 * Puts another IP packet in the place of an enclosed one, which must have been wholly captured and
 * be longer by SCAP_REWRITE_PADDING or more. The frame keeps its length.
 */
#define SCAP_REWRITE_PADDING 3 /* a word that mends the outer sums, perhaps at an odd offset */
void scap_rewrite_enclosed(uint8_t *frame, uint32_t captured_len, const struct scap_packet *packet,
			   const uint8_t *ip, uint32_t len);

#endif
