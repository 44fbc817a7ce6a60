/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/spool/pcapng.h"

#include <pcap/dlt.h>
#include <string.h>

#define BLOCK_SECTION 0x0a0d0d0aU
#define BLOCK_INTERFACE 1U
#define BLOCK_PACKET 6U
#define BYTE_ORDER_MAGIC 0x1a2b3c4dU
#define LINKTYPE_RAW 101
#define NO_SNAPLEN 0
#define NANOSECONDS 9

enum { OPTION_END = 0, OPTION_NAME = 2, OPTION_RESOLUTION = 9 };

static uint32_t padded(size_t len)
{
	return ((uint32_t)len + 3) & ~3U;
}

static void put(FILE *out, const void *data, size_t len)
{
	static const uint8_t zeros[3];

	fwrite_unlocked(data, 1, len, out);
	fwrite_unlocked(zeros, 1, padded(len) - len, out);
}

static void put_word(FILE *out, uint32_t word)
{
	put(out, &word, sizeof(word));
}

static void put_halves(FILE *out, uint16_t first, uint16_t second)
{
	put(out, (uint16_t[]){ first, second }, 2 * sizeof(first));
}

/* Returns the block's whole length, which also ends it. */
static uint32_t begin_block(FILE *out, uint32_t type, uint32_t body_len)
{
	put_word(out, type);
	put_word(out, body_len + 12);
	return body_len + 12;
}

void pcapng_write_section(FILE *out)
{
	const int64_t unknown_length = -1;
	uint32_t len = begin_block(out, BLOCK_SECTION, 16);

	put_word(out, BYTE_ORDER_MAGIC);
	put_halves(out, 1, 0); /* the version */
	put(out, &unknown_length, sizeof(unknown_length));
	put_word(out, len);
}

void pcapng_write_interface(FILE *out, const char *name, int datalink)
{
	const uint8_t resolution = NANOSECONDS;
	uint16_t name_len = (uint16_t)strlen(name);
	uint32_t len = begin_block(out, BLOCK_INTERFACE, 24 + padded(name_len));

	/* Of the link types that a feed captures, only this one has another number in files. */
	put_halves(out, datalink == DLT_RAW ? LINKTYPE_RAW : (uint16_t)datalink, 0);
	put_word(out, NO_SNAPLEN);
	put_halves(out, OPTION_NAME, name_len);
	put(out, name, name_len);
	put_halves(out, OPTION_RESOLUTION, sizeof(resolution));
	put(out, &resolution, sizeof(resolution));
	put_halves(out, OPTION_END, 0);
	put_word(out, len);
}

void pcapng_write_packet(FILE *out, uint32_t interface, const struct scap_frame *frame)
{
	uint32_t fields[] = { interface, (uint32_t)(frame->time_ns >> 32), (uint32_t)frame->time_ns,
			      frame->captured_len, SCAP_MAX(frame->wire_len, frame->captured_len) };
	uint32_t len = begin_block(out, BLOCK_PACKET, sizeof(fields) + padded(frame->captured_len));

	put(out, fields, sizeof(fields));
	put(out, frame->data, frame->captured_len);
	put_word(out, len);
}
