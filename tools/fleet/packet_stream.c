/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/fleet/packet_stream.h"

#include <pcap/dlt.h>
#include <stdlib.h>
#include <string.h>

/* The fixed fields of each body. */
#define SECTION_FIELDS 16
#define INTERFACE_FIELDS 8
#define PACKET_FIELDS (sizeof(struct scap_pcapng_packet) - SCAP_PCAPNG_BODY_AT)

static uint32_t word_at(const uint8_t *at)
{
	uint32_t word;

	memcpy(&word, at, sizeof(word));
	return word;
}

static bool fail(struct packet_stream *stream, const char *damage)
{
	stream->damage = damage;
	return false;
}

static void read_options(const uint8_t *at, size_t len, char comment[CAPTURE_MOST_COMMENT],
			 uint32_t *flags)
{
	*comment = '\0';
	while (len >= sizeof(uint32_t)) {
		uint16_t head[2]; /* the code and the length */
		size_t size;

		memcpy(head, at, sizeof(head));
		size = sizeof(head) + scap_pcapng_padded(head[1]);
		if (size > len)
			return;
		if (head[0] == SCAP_PCAPNG_COMMENT) {
			size_t kept = SCAP_MIN(head[1], CAPTURE_MOST_COMMENT - 1);

			memcpy(comment, at + sizeof(head), kept);
			comment[kept] = '\0';
		} else if (head[0] == SCAP_PCAPNG_FLAGS && head[1] == sizeof(*flags)) {
			*flags = word_at(at + sizeof(head));
		}
		at += size;
		len -= size;
	}
}

static bool take_section(struct packet_stream *stream, size_t len)
{
	uint32_t unused;

	if (len < SECTION_FIELDS || word_at(stream->block) != SCAP_PCAPNG_BYTE_ORDER)
		return fail(stream, "its packets are damaged");
	read_options(stream->block + SECTION_FIELDS, len - SECTION_FIELDS, stream->remarks,
		     &unused);
	return true;
}

static bool take_interface(struct packet_stream *stream, size_t len)
{
	uint16_t link_type;

	if (len < INTERFACE_FIELDS || stream->interface_count == INTERFACES_MOST)
		return fail(stream, "its packets are damaged");
	memcpy(&link_type, stream->block, sizeof(link_type));
	stream->datalinks[stream->interface_count++] =
		link_type == SCAP_PCAPNG_LINKTYPE_RAW ? DLT_RAW : link_type;
	return true;
}

static bool take_packet(struct packet_stream *stream, size_t len)
{
	struct scap_pcapng_packet fields;
	uint32_t flags = 0;
	size_t options_at;

	if (len < PACKET_FIELDS)
		return fail(stream, "its packets are damaged");
	memcpy((uint8_t *)&fields + SCAP_PCAPNG_BODY_AT, stream->block, PACKET_FIELDS);
	options_at = PACKET_FIELDS + scap_pcapng_padded(fields.captured_len);
	if (fields.interface >= stream->interface_count ||
	    fields.captured_len > CAPTURE_MOST_FRAME || options_at > len)
		return fail(stream, "its packets are damaged");
	read_options(stream->block + options_at, len - options_at, stream->comment, &flags);
	stream->interface = fields.interface;
	stream->frame = (struct scap_frame){
		.data = stream->block + PACKET_FIELDS,
		.time_ns = (uint64_t)fields.time_high << 32 | fields.time_low,
		.captured_len = fields.captured_len,
		.wire_len = SCAP_MAX(fields.wire_len, fields.captured_len),
		.flags =
			flags & SCAP_PCAPNG_CHECKSUM_NOT_READY ? SCAP_FRAME_CHECKSUM_UNFINISHED : 0,
	};
	return true;
}

/* Reads the body, and the length that follows it. head has the type and the length. */
static bool read_body(struct packet_stream *stream, const uint32_t head[2])
{
	size_t len = head[1] - SCAP_PCAPNG_BODY_AT;

	if (head[1] < SCAP_PCAPNG_FRAMING || head[1] > CAPTURE_MOST_BLOCK)
		return fail(stream, head[0] == SCAP_PCAPNG_SECTION ?
					    "its machine has another byte order" :
					    "its packets are damaged");
	if (len > stream->block_size) {
		free(stream->block);
		stream->block = malloc(len);
		stream->block_size = stream->block ? len : 0;
	}
	if (!stream->block)
		return fail(stream, "out of memory");
	if (stream->read(stream->context, stream->block, len) < len)
		return fail(stream, "its answer ends inside a packet");
	return word_at(stream->block + len - sizeof(uint32_t)) == head[1] ||
	       fail(stream, "its packets are damaged");
}

bool packet_stream_next(struct packet_stream *stream)
{
	for (;;) {
		uint32_t head[2];
		size_t len = stream->read(stream->context, head, sizeof(head));

		if (len < sizeof(head))
			return fail(stream, len ? "its answer ends inside a packet" : NULL);
		if (!read_body(stream, head))
			return false;
		len = head[1] - SCAP_PCAPNG_FRAMING;
		if (head[0] == SCAP_PCAPNG_PACKET)
			return take_packet(stream, len);
		if (!(head[0] == SCAP_PCAPNG_SECTION   ? take_section(stream, len) :
		      head[0] == SCAP_PCAPNG_INTERFACE ? take_interface(stream, len) :
							 fail(stream, "its packets are damaged")))
			return false;
	}
}

void packet_stream_free(struct packet_stream *stream)
{
	free(stream->block);
}
