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

#define SCAP_RECORD_MAX_LEN 262144
#define SCAP_RECORDS_READ_SIZE (128 * 1024)

typedef ssize_t scap_read_fn(void *context, void *buffer, size_t size);

struct scap_records {
	scap_read_fn *read;
	void *context;
	uint32_t snaplen;
	uint32_t ns_per_tick;
	size_t at, len;
	uint8_t buffer[SCAP_RECORD_MAX_LEN + 2 * SCAP_RECORDS_READ_SIZE];
};

/* False unless the 24-byte header is that of version 2.4 in this machine's byte order. */
bool scap_records_init(struct scap_records *records, const uint8_t *header, uint32_t snaplen,
		       scap_read_fn *read, void *context);

/* Returns what a source's read does, but never 0. */
int scap_records_read(struct scap_records *records, struct scap_frame *frames, int max,
		      const char **damage);

#endif
