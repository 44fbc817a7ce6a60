/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Reads the records of the commonest kind of pcap file in place and in batches. libpcap
 * copies each packet twice, which costs more than reassembling it. It still checks the
 * file's header, and reads every other kind.
 */
#ifndef SCAP_SOURCE_PCAP_RECORDS_H
#define SCAP_SOURCE_PCAP_RECORDS_H

#include <sys/types.h>

#include "lib/source/source.h"

#define SCAP_PCAP_HEADER_LEN 24
#define SCAP_RECORD_MAX_LEN 262144
#define SCAP_RECORDS_READ_SIZE (128 * 1024)

#define SCAP_RECORD_IMPOSSIBLE "the next packet has an impossible length"
#define SCAP_RECORD_UNFINISHED "the file ends inside a packet"

typedef ssize_t scap_read_fn(void *context, void *buffer, size_t size);

struct scap_record_format {
	uint32_t snaplen;
	uint32_t ns_per_tick;
};

struct scap_records {
	scap_read_fn *read;
	void *context;
	struct scap_record_format format;
	size_t at, len;
	uint8_t buffer[SCAP_RECORD_MAX_LEN + 2 * SCAP_RECORDS_READ_SIZE];
};

/* False unless the file's header is that of version 2.4 in this machine's byte order. */
bool scap_record_format_read(struct scap_record_format *format, const uint8_t *header,
			     uint32_t snaplen);

/*
 * Takes whole records from bytes, from *at up to len, and moves *at past them. Returns how many, or
 * SCAP_SOURCE_FAILED if the first has an impossible length.
 */
int scap_records_take(const struct scap_record_format *format, const uint8_t *bytes, size_t *at,
		      size_t len, struct scap_frame *frames, int max);

/* False where scap_record_format_read() is. */
bool scap_records_init(struct scap_records *records, const uint8_t *header, uint32_t snaplen,
		       scap_read_fn *read, void *context);

/* Returns what a source's read does, but never 0. */
int scap_records_read(struct scap_records *records, struct scap_frame *frames, int max,
		      const char **damage);

#endif
