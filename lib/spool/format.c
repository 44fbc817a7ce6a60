/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/spool/format.h"

#include <string.h>
#include <xxhash.h>

/* Of the bytes from just past the field up to end. */
static uint64_t checksum_after(const uint64_t *field, const void *end)
{
	return XXH3_64bits(field + 1,
			   (size_t)((const uint8_t *)end - (const uint8_t *)(field + 1)));
}

void scap_spool_header_seal(struct scap_spool_header *header)
{
	memcpy(header->magic, SCAP_SPOOL_MAGIC, sizeof(header->magic));
	header->version = SCAP_SPOOL_VERSION;
	header->checksum = checksum_after(&header->checksum, header + 1);
}

bool scap_spool_header_check(const struct scap_spool_header *header, const char *path,
			     struct scap_error *error)
{
	if (memcmp(header->magic, SCAP_SPOOL_MAGIC, sizeof(header->magic)) != 0)
		return scap_fail(error, "%s is not a spool file", path);
	if (header->version != SCAP_SPOOL_VERSION)
		return scap_fail(
			error,
			"%s has spool format %u, from a later release or another byte order; this one reads %d",
			path, header->version, SCAP_SPOOL_VERSION);
	if (header->checksum != checksum_after(&header->checksum, header + 1) ||
	    header->block_size < SCAP_SPOOL_LEAST_BLOCK ||
	    header->block_size > SCAP_SPOOL_MOST_BLOCK || header->block_size % SCAP_SPOOL_PAGE)
		return scap_fail(error, "%s has a damaged header", path);
	return true;
}

void scap_spool_block_begin(struct scap_spool_block *block)
{
	*block = (struct scap_spool_block){ .magic = SCAP_SPOOL_BLOCK_MAGIC,
					    .used = sizeof(*block),
					    .lowest_number = UINT64_MAX,
					    .start_ns = UINT64_MAX };
}

struct scap_spool_record *scap_spool_block_add(struct scap_spool_block *block, uint64_t number,
					       const struct scap_frame *frame)
{
	struct scap_spool_record *record = (void *)((uint8_t *)block + block->used);
	uint32_t size = scap_spool_record_size(frame->captured_len);

	memset((uint8_t *)record + size - 8, 0, 8);
	*record = (struct scap_spool_record){ .number = number,
					      .time_ns = frame->time_ns,
					      .captured_len = frame->captured_len,
					      .wire_len = frame->wire_len,
					      .flags = frame->flags };
	memcpy(record + 1, frame->data, frame->captured_len);
	block->used += size;
	block->packets++;
	block->lowest_number = SCAP_MIN(block->lowest_number, number);
	block->highest_number = SCAP_MAX(block->highest_number, number);
	block->start_ns = SCAP_MIN(block->start_ns, frame->time_ns);
	block->end_ns = SCAP_MAX(block->end_ns, frame->time_ns);
	return record;
}

uint32_t scap_spool_block_seal(struct scap_spool_block *block)
{
	uint32_t len = (block->used + SCAP_SPOOL_PAGE - 1) / SCAP_SPOOL_PAGE * SCAP_SPOOL_PAGE;

	memset((uint8_t *)block + block->used, 0, len - block->used);
	block->checksum = checksum_after(&block->checksum, (uint8_t *)block + block->used);
	return len;
}

bool scap_spool_block_check(const struct scap_spool_block *block, size_t len)
{
	uint32_t at = sizeof(*block), packets = 0;

	if (len < sizeof(*block) || block->magic != SCAP_SPOOL_BLOCK_MAGIC || block->used > len ||
	    block->used < at ||
	    block->checksum !=
		    checksum_after(&block->checksum, (const uint8_t *)block + block->used))
		return false;
	for (; at + sizeof(struct scap_spool_record) <= block->used; packets++) {
		const struct scap_spool_record *record =
			(const void *)((const uint8_t *)block + at);

		if (record->captured_len > block->used)
			return false;
		at += scap_spool_record_size(record->captured_len);
	}
	return at == block->used && packets == block->packets;
}

const struct scap_spool_record *scap_spool_block_next(const struct scap_spool_block *block,
						      const struct scap_spool_record *record)
{
	const uint8_t *next =
		record ? (const uint8_t *)record + scap_spool_record_size(record->captured_len) :
			 (const uint8_t *)(block + 1);

	return next < (const uint8_t *)block + block->used ? (const void *)next : NULL;
}
