/* SPDX-License-Identifier: GPL-2.0-only */
/* Encodes pcapng in this machine's byte order. Each function returns the end of what it wrote. */
#ifndef SCAP_BASE_PCAPNG_H
#define SCAP_BASE_PCAPNG_H

#include "core/frame.h"

#define SCAP_PCAPNG_SECTION 0x0a0d0d0aU
#define SCAP_PCAPNG_INTERFACE 1U
#define SCAP_PCAPNG_PACKET 6U

#define SCAP_PCAPNG_BYTE_ORDER 0x1a2b3c4dU
#define SCAP_PCAPNG_LINKTYPE_RAW 101

/* A block's type and its two lengths. */
#define SCAP_PCAPNG_FRAMING 12U
#define SCAP_PCAPNG_BODY_AT 8U

/* A block's fixed fields take no more than this. */
#define SCAP_PCAPNG_MOST_FIELDS 64U

enum { SCAP_PCAPNG_COMMENT = 1, SCAP_PCAPNG_FLAGS = 2 };

/* Of a packet's flags: the sender has left the checksum to its card. */
#define SCAP_PCAPNG_CHECKSUM_NOT_READY (1U << 9)

/* The frame follows, padded to four bytes, then the options, and then the length again. */
struct scap_pcapng_packet {
	uint32_t type, len;
	uint32_t interface;
	uint32_t time_high, time_low;
	uint32_t captured_len, wire_len;
};

struct scap_pcapng_option {
	uint16_t code, len;
	const void *value;
};

static inline size_t scap_pcapng_padded(size_t len)
{
	return (len + 3) & ~(size_t)3;
}

/* In this and the next two, out is aligned to four bytes. comment may be NULL. */
uint8_t *scap_pcapng_put_section(uint8_t *out, const char *comment);

/* Interfaces are numbered from 0, in the order in which they are written. */
uint8_t *scap_pcapng_put_interface(uint8_t *out, const char *name, int datalink);

/* The option may be NULL. */
uint8_t *scap_pcapng_put_packet(uint8_t *out, uint32_t interface, const struct scap_frame *frame,
				const struct scap_pcapng_option *option);

/* Frames a body that is in its place already. len is that of the whole block. */
uint8_t *scap_pcapng_frame_block(uint8_t *block, uint32_t type, size_t len);

#endif
