/* SPDX-License-Identifier: GPL-2.0-only */
/* Internet checksums. Sums are over big-endian words, folded to 16 bits and not inverted. */
#ifndef SCAP_CORE_CHECKSUM_H
#define SCAP_CORE_CHECKSUM_H

#include "core/frame.h"
#include "core/packet.h"

#define SCAP_TCP_CHECKSUM_AT 16
#define SCAP_UDP_CHECKSUM_AT 6

SCAP_INLINE uint16_t scap_sum_fold(uint32_t sum)
{
	sum = (sum & 0xffff) + (sum >> 16);
	return (uint16_t)(sum + (sum >> 16));
}

uint16_t scap_sum(const uint8_t *data, uint32_t len);

uint16_t scap_sum_pseudo_header(const struct scap_packet *packet, uint32_t transport_len);

/* From best to worst. */
enum scap_checksum {
	SCAP_CHECKSUM_RIGHT,
	SCAP_CHECKSUM_UNKNOWN,	  /* there is none, or it cannot be verified */
	SCAP_CHECKSUM_UNFINISHED, /* as a host leaves it for its network card */
	SCAP_CHECKSUM_WRONG,
};

/* That of TCP or UDP, and that of the IPv4 header. */
enum scap_checksum scap_checksum_check(const uint8_t *frame, uint32_t captured_len,
				       const struct scap_packet *packet);
enum scap_checksum scap_checksum_check_ip(const uint8_t *frame, uint32_t captured_len,
					  const struct scap_packet *packet);

/* What the kernel says of a tunnel may be about the outer checksum alone. */
SCAP_INLINE bool scap_checksum_is_vouched_for(const struct scap_frame *frame,
					      const struct scap_packet *packet)
{
	return frame->flags & SCAP_FRAME_CHECKSUM_TRUSTED &&
	       !(packet->flags & SCAP_PACKET_TUNNELLED);
}

/* Whether the engine would discard the packet for either checksum. */
bool scap_checksum_is_corrupt(const struct scap_frame *frame, const struct scap_packet *packet);

/* A quick yes for a wholly captured packet without IP options. A no decides nothing. */
bool scap_checksums_plainly_right(const uint8_t *frame, const struct scap_packet *packet);

/* Completes a checksum that the sending host left to its network card. */
void scap_checksum_finish(uint8_t *frame, uint32_t captured_len, const struct scap_packet *packet);

#endif
