/* SPDX-License-Identifier: GPL-2.0-only */
/* The spool file (docs/formats.md): a header page, then blocks of one size, in no order. */
#ifndef SCAP_SPOOL_FORMAT_H
#define SCAP_SPOOL_FORMAT_H

#include "core/frame.h"
#include "lib/base/message.h"

#define SCAP_SPOOL_VERSION 1
#define SCAP_SPOOL_MAGIC "SCAPSPOL"
#define SCAP_SPOOL_BLOCK_MAGIC 0x4b4c4253U
#define SCAP_SPOOL_SUFFIX ".spool"

/* Everything is aligned to this, for direct I/O. */
#define SCAP_SPOOL_PAGE 4096U
#define SCAP_SPOOL_LEAST_BLOCK (256 * 1024U)
#define SCAP_SPOOL_MOST_BLOCK (4 * 1024 * 1024U)

/* Each checksum is XXH3-64 of what follows it, to the end of the header or the used bytes. */
struct scap_spool_header {
	char magic[8];
	uint32_t version;
	uint32_t reserved;
	uint64_t checksum;
	uint32_t block_size;
	int32_t datalink;
	char interface[16];
};

/* A block that has been read back has its first page zeroed. */
struct scap_spool_block {
	uint64_t checksum;
	uint32_t magic;
	uint32_t used; /* this header included */
	uint32_t packets;
	uint32_t reserved;
	uint64_t lowest_number, highest_number;
	uint64_t start_ns, end_ns;
};

/* The frame follows, padded to 8 bytes. */
struct scap_spool_record {
	uint64_t number; /* in order of arrival */
	uint64_t time_ns;
	uint32_t captured_len, wire_len;
	uint32_t flags;
	uint32_t reserved;
	uint64_t note[5]; /* means something only to the process that wrote it */
};

static inline uint32_t scap_spool_record_size(uint32_t captured_len)
{
	return ((uint32_t)sizeof(struct scap_spool_record) + captured_len + 7) & ~7U;
}

static inline uint64_t scap_spool_offset(uint32_t block_size, uint64_t slot)
{
	return SCAP_SPOOL_PAGE + slot * block_size;
}

void scap_spool_header_seal(struct scap_spool_header *header);

/* path is for the message. */
bool scap_spool_header_check(const struct scap_spool_header *header, const char *path,
			     struct scap_error *error);

/* block is the start of a buffer of the block size, and the caller knows that all will fit. */
void scap_spool_block_begin(struct scap_spool_block *block);
struct scap_spool_record *scap_spool_block_add(struct scap_spool_block *block, uint64_t number,
					       const struct scap_frame *frame);

/* Returns how many bytes to write: whole pages. */
uint32_t scap_spool_block_seal(struct scap_spool_block *block);

/* Whether the checksum is right and the records fit. len bytes have been read. */
bool scap_spool_block_check(const struct scap_spool_block *block, size_t len);

/* Of a checked block: the first for NULL, and NULL after the last. */
const struct scap_spool_record *scap_spool_block_next(const struct scap_spool_block *block,
						      const struct scap_spool_record *record);

#endif
