/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/source/pcap_records.h"

#include <errno.h>
#include <string.h>

#define MICROSECOND_MAGIC 0xa1b2c3d4
#define NANOSECOND_MAGIC 0xa1b23c4d

struct record_header {
	uint32_t seconds, ticks;
	uint32_t captured_len, wire_len;
};

bool scap_records_init(struct scap_records *records, const uint8_t *header, uint32_t snaplen,
		       scap_read_fn *read, void *context)
{
	struct {
		uint32_t magic;
		uint16_t major, minor;
	} start;

	memcpy(&start, header, sizeof(start));
	records->read = read;
	records->context = context;
	records->snaplen = snaplen;
	records->ns_per_tick = start.magic == MICROSECOND_MAGIC ? 1000 : 1;
	records->at = records->len = 0;
	return (start.magic == MICROSECOND_MAGIC || start.magic == NANOSECOND_MAGIC) &&
	       start.major == 2 && start.minor == 4;
}

/* Returns 1 for a frame, 0 if more must be read first, or SCAP_SOURCE_FAILED. */
static int take(struct scap_records *records, struct scap_frame *frame)
{
	size_t left = records->len - records->at;
	struct record_header header;

	if (left < sizeof(header))
		return 0;
	memcpy(&header, records->buffer + records->at, sizeof(header));
	if (header.captured_len > SCAP_RECORD_MAX_LEN)
		return SCAP_SOURCE_FAILED;
	if (left - sizeof(header) < header.captured_len)
		return 0;
	*frame = (struct scap_frame){
		.data = records->buffer + records->at + sizeof(header),
		.time_ns = header.seconds * SCAP_NS_PER_S +
			   (uint64_t)header.ticks * records->ns_per_tick,
		.captured_len =
			SCAP_MIN(header.captured_len, records->snaplen), /* as libpcap does */
		.wire_len = header.wire_len,
	};
	records->at += sizeof(header) + header.captured_len;
	return 1;
}

int scap_records_read(struct scap_records *records, struct scap_frame *frames, int max,
		      const char **damage)
{
	for (;;) {
		int count = 0, result = 0;
		ssize_t len;

		while (count < max && (result = take(records, &frames[count])) == 1)
			count++;
		if (count)
			return count;
		if (result == SCAP_SOURCE_FAILED) {
			*damage = "the next packet has an impossible length";
			return SCAP_SOURCE_FAILED;
		}
		records->len -= records->at;
		memmove(records->buffer, records->buffer + records->at, records->len);
		records->at = 0;
		len = records->read(records->context, records->buffer + records->len,
				    SCAP_RECORDS_READ_SIZE);
		if (len <= 0) {
			*damage = len ? strerror(errno) : "the file ends inside a packet";
			return len || records->len ? SCAP_SOURCE_FAILED : SCAP_SOURCE_END;
		}
		records->len += (size_t)len;
	}
}
