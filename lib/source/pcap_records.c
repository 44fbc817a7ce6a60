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

bool scap_record_format_read(struct scap_record_format *format, const uint8_t *header,
			     uint32_t snaplen)
{
	struct {
		uint32_t magic;
		uint16_t major, minor;
	} start;

	memcpy(&start, header, sizeof(start));
	format->snaplen = snaplen;
	format->ns_per_tick = start.magic == MICROSECOND_MAGIC ? 1000 : 1;
	return (start.magic == MICROSECOND_MAGIC || start.magic == NANOSECOND_MAGIC) &&
	       start.major == 2 && start.minor == 4;
}

int scap_records_take(const struct scap_record_format *format, const uint8_t *bytes, size_t *at,
		      size_t len, struct scap_frame *frames, int max)
{
	struct record_header header;
	size_t next = *at;
	int count = 0;

	while (count < max && len - next >= sizeof(header)) {
		memcpy(&header, bytes + next, sizeof(header));
		if (header.captured_len > SCAP_RECORD_MAX_LEN && !count)
			return SCAP_SOURCE_FAILED;
		if (header.captured_len >
		    SCAP_MIN(len - next - sizeof(header), SCAP_RECORD_MAX_LEN))
			break;
		frames[count++] = (struct scap_frame){
			.data = bytes + next + sizeof(header),
			.time_ns = header.seconds * SCAP_NS_PER_S +
				   (uint64_t)header.ticks * format->ns_per_tick,
			/* As libpcap does. */
			.captured_len = SCAP_MIN(header.captured_len, format->snaplen),
			.wire_len = header.wire_len,
		};
		next += sizeof(header) + header.captured_len;
	}
	*at = next;
	return count;
}

bool scap_records_init(struct scap_records *records, const uint8_t *header, uint32_t snaplen,
		       scap_read_fn *read, void *context)
{
	records->read = read;
	records->context = context;
	records->at = records->len = 0;
	return scap_record_format_read(&records->format, header, snaplen);
}

int scap_records_read(struct scap_records *records, struct scap_frame *frames, int max,
		      const char **damage)
{
	for (;;) {
		int count = scap_records_take(&records->format, records->buffer, &records->at,
					      records->len, frames, max);
		ssize_t len;

		if (count == SCAP_SOURCE_FAILED)
			*damage = SCAP_RECORD_IMPOSSIBLE;
		if (count)
			return count;
		records->len -= records->at;
		memmove(records->buffer, records->buffer + records->at, records->len);
		records->at = 0;
		len = records->read(records->context, records->buffer + records->len,
				    SCAP_RECORDS_READ_SIZE);
		if (len <= 0) {
			*damage = len ? strerror(errno) : SCAP_RECORD_UNFINISHED;
			return len || records->len ? SCAP_SOURCE_FAILED : SCAP_SOURCE_END;
		}
		records->len += (size_t)len;
	}
}
