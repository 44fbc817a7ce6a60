/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/base/pcapng.h"

#include <pcap/dlt.h>
#include <string.h>

#define NO_SNAPLEN 0
#define NANOSECONDS 9

enum { OPTION_END = 0, OPTION_NAME = 2, OPTION_RESOLUTION = 9 };

static uint8_t *put_word(uint8_t *out, uint32_t word)
{
	memcpy(out, &word, sizeof(word));
	return out + sizeof(word);
}

static uint8_t *put(uint8_t *out, const void *data, size_t len)
{
	put_word(out + (len & ~(size_t)3), 0);
	memcpy(out, data, len);
	return out + scap_pcapng_padded(len);
}

static uint8_t *put_halves(uint8_t *out, uint16_t first, uint16_t second)
{
	memcpy(out, (uint16_t[]){ first, second }, 2 * sizeof(first));
	return out + 2 * sizeof(first);
}

static uint8_t *put_option(uint8_t *out, uint16_t code, const void *value, size_t len)
{
	return put(put_halves(out, code, (uint16_t)len), value, len);
}

uint8_t *scap_pcapng_frame_block(uint8_t *block, uint32_t type, size_t len)
{
	put_word(put_word(block, type), (uint32_t)len);
	return put_word(block + len - sizeof(uint32_t), (uint32_t)len);
}

static uint8_t *end_block(uint8_t *block, uint32_t type, const uint8_t *body_end)
{
	return scap_pcapng_frame_block(block, type, (size_t)(body_end - block) + sizeof(uint32_t));
}

uint8_t *scap_pcapng_put_section(uint8_t *out, const char *comment)
{
	const int64_t unknown_length = -1;
	uint8_t *at = put_word(out + SCAP_PCAPNG_BODY_AT, SCAP_PCAPNG_BYTE_ORDER);

	at = put_halves(at, 1, 0); /* the version */
	at = put(at, &unknown_length, sizeof(unknown_length));
	if (comment)
		at = put_halves(put_option(at, SCAP_PCAPNG_COMMENT, comment, strlen(comment)),
				OPTION_END, 0);
	return end_block(out, SCAP_PCAPNG_SECTION, at);
}

uint8_t *scap_pcapng_put_interface(uint8_t *out, const char *name, int datalink)
{
	const uint8_t resolution = NANOSECONDS;
	/* Of the link types that a feed captures, only this one has another number in files. */
	uint8_t *at =
		put_halves(out + SCAP_PCAPNG_BODY_AT,
			   datalink == DLT_RAW ? SCAP_PCAPNG_LINKTYPE_RAW : (uint16_t)datalink, 0);

	at = put_word(at, NO_SNAPLEN);
	at = put_option(at, OPTION_NAME, name, strlen(name));
	at = put_option(at, OPTION_RESOLUTION, &resolution, sizeof(resolution));
	return end_block(out, SCAP_PCAPNG_INTERFACE, put_halves(at, OPTION_END, 0));
}

uint8_t *scap_pcapng_put_packet(uint8_t *out, uint32_t interface, const struct scap_frame *frame,
				const struct scap_pcapng_option *option)
{
	const struct scap_pcapng_packet fields = {
		.interface = interface,
		.time_high = (uint32_t)(frame->time_ns >> 32),
		.time_low = (uint32_t)frame->time_ns,
		.captured_len = frame->captured_len,
		.wire_len = SCAP_MAX(frame->wire_len, frame->captured_len),
	};
	const uint32_t flags = SCAP_PCAPNG_CHECKSUM_NOT_READY;
	bool is_unfinished = frame->flags & SCAP_FRAME_CHECKSUM_UNFINISHED;
	uint8_t *at = put(out + sizeof(fields), frame->data, frame->captured_len);

	memcpy(out, &fields, sizeof(fields));
	if (is_unfinished)
		at = put_option(at, SCAP_PCAPNG_FLAGS, &flags, sizeof(flags));
	if (option)
		at = put_option(at, option->code, option->value, option->len);
	if (is_unfinished || option)
		at = put_halves(at, OPTION_END, 0);
	return end_block(out, SCAP_PCAPNG_PACKET, at);
}
