/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/archive/format.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <xxhash.h>
#if defined(__x86_64__) && __has_include(<xxh_x86dispatch.h>)
#include <xxh_x86dispatch.h>
#endif

#define MAGIC "SCAPARCH"
#define BLOCK_SUMMARY 0x80534301U
#define BLOCK_CHUNK 0x80534302U
#define BLOCK_PADDING 0x80534303U
#define BLOCK_GRADES 0x80534304U
#define OPTION_REMOVAL 0x8001U

#define SUMMARY_BLOCK_AT 256
#define SUMMARY_AT (SUMMARY_BLOCK_AT + SCAP_PCAPNG_BODY_AT)
#define NAME_TIME "%Y%m%dT%H%M%SZ"
#define NAME_SUFFIX ".pcapng"

/* A packet's fields and options, and the padding that may have to follow it. */
#define MOST_OVERHEAD (SCAP_PCAPNG_MOST_FIELDS + 2 * SCAP_PCAPNG_FRAMING)

_Static_assert(sizeof(struct scap_archive_summary) == 600, "the format has changed");
_Static_assert(sizeof(struct scap_archive_chunk) == 56, "the format has changed");

const char *scap_archive_cause_text(enum scap_archive_cause cause)
{
	static const char *const texts[] = {
		[SCAP_MISSED_TAILS] = "tails were left out, because the disk was too slow",
		[SCAP_MISSED_KERNEL] = "the kernel cut flows, because the sensor was behind",
		[SCAP_MISSED_RING] = "the ring overflowed",
		[SCAP_MISSED_DISK] = "the disk was too slow, was full or failed",
		[SCAP_MISSED_DAMAGE] = "a segment was damaged",
		[SCAP_MISSED_STOP] = "the capture did not run, or was killed",
	};

	return texts[SCAP_MIN(cause, SCAP_MISSED_STOP)];
}

static uint64_t distance(const struct scap_archive_gap *a, const struct scap_archive_gap *b)
{
	uint64_t start_ns = SCAP_MAX(a->start_ns, b->start_ns);

	return start_ns - SCAP_MIN(start_ns, SCAP_MIN(a->end_ns, b->end_ns));
}

void scap_archive_add_gap(struct scap_archive_summary *summary, struct scap_archive_gap gap)
{
	bool is_full = summary->gap_count == SCAP_ARCHIVE_MOST_GAPS;
	struct scap_archive_gap *nearest = NULL;

	for (struct scap_archive_gap *old = summary->gaps; old < summary->gaps + summary->gap_count;
	     old++)
		if ((is_full || (old->cause == gap.cause && distance(old, &gap) < SCAP_NS_PER_S)) &&
		    (!nearest || distance(old, &gap) < distance(nearest, &gap)))
			nearest = old;
	if (!nearest) {
		summary->gaps[summary->gap_count++] = gap;
		return;
	}
	*nearest = (struct scap_archive_gap){ SCAP_MIN(nearest->start_ns, gap.start_ns),
					      SCAP_MAX(nearest->end_ns, gap.end_ns),
					      nearest->packets + gap.packets,
					      SCAP_MAX(nearest->cause, gap.cause) };
}

void scap_archive_name(const struct scap_archive_summary *summary,
		       char name[SCAP_ARCHIVE_NAME_SIZE])
{
	time_t seconds = (time_t)(summary->start_ns / SCAP_NS_PER_S);
	struct tm parts;
	size_t len = strftime(name, SCAP_ARCHIVE_NAME_SIZE, NAME_TIME, gmtime_r(&seconds, &parts));

	snprintf(name + len, SCAP_ARCHIVE_NAME_SIZE - len, "-%06" PRIu32 NAME_SUFFIX, summary->id);
}

bool scap_archive_parse_name(const char *name, struct scap_archive_summary *summary)
{
	struct tm parts = { 0 };
	const char *rest = strptime(name, NAME_TIME "-", &parts);
	char *suffix;

	if (!rest || strlen(name) >= SCAP_ARCHIVE_NAME_SIZE || *rest < '0' || *rest > '9')
		return false;
	summary->id = (uint32_t)strtoul(rest, &suffix, 10);
	summary->start_ns = (uint64_t)timegm(&parts) * SCAP_NS_PER_S;
	return summary->id && strcmp(suffix, NAME_SUFFIX) == 0;
}

static uint64_t checksum_of(const struct scap_archive_summary *summary)
{
	struct scap_archive_summary copy = *summary;

	copy.checksum = 0;
	return XXH3_64bits(&copy, sizeof(copy));
}

void scap_archive_summary_seal(struct scap_archive_summary *summary)
{
	memcpy(summary->magic, MAGIC, sizeof(summary->magic));
	summary->version = SCAP_ARCHIVE_VERSION;
	summary->checksum = checksum_of(summary);
}

void scap_archive_page_write(uint8_t *page, struct scap_archive_summary *summary)
{
	uint8_t *at;

	scap_archive_summary_seal(summary);
	memset(page, 0, SCAP_ARCHIVE_PAGE);
	at = scap_pcapng_put_interface(scap_pcapng_put_section(page, NULL), summary->origin.source,
				       summary->origin.datalink);
	at = scap_pcapng_frame_block(at, BLOCK_PADDING, (size_t)(page + SUMMARY_BLOCK_AT - at));
	memcpy(page + SUMMARY_AT, summary, sizeof(*summary));
	scap_pcapng_frame_block(at, BLOCK_SUMMARY, SCAP_ARCHIVE_PAGE - SUMMARY_BLOCK_AT);
}

void scap_archive_page_read(const uint8_t *page, struct scap_archive_summary *summary)
{
	memcpy(summary, page + SUMMARY_AT, sizeof(*summary));
}

bool scap_archive_summary_is_sound(const struct scap_archive_summary *summary)
{
	return summary->version == SCAP_ARCHIVE_VERSION &&
	       summary->checksum == checksum_of(summary) && summary->lanes &&
	       summary->lanes <= SCAP_ARCHIVE_MOST_LANES &&
	       summary->gap_count <= SCAP_ARCHIVE_MOST_GAPS &&
	       summary->marked_levels[SCAP_ARCHIVE_ALERTED] <= SCAP_ARCHIVE_WHOLE &&
	       summary->marked_levels[SCAP_ARCHIVE_OWED] <= SCAP_ARCHIVE_WHOLE &&
	       summary->level <= SCAP_ARCHIVE_WHOLE && summary->edge <= summary->level &&
	       summary->strategy <= SCAP_AGEING_PACKETS &&
	       !summary->origin.source[sizeof(summary->origin.source) - 1];
}

/* A flipped bit in the version is damage, and shows in that the checksum fits our version. */
bool scap_archive_summary_is_newer(const struct scap_archive_summary *summary)
{
	struct scap_archive_summary ours = *summary;

	ours.version = SCAP_ARCHIVE_VERSION;
	return memcmp(summary->magic, MAGIC, sizeof(summary->magic)) == 0 &&
	       summary->version > SCAP_ARCHIVE_VERSION && summary->version <= UINT8_MAX &&
	       summary->checksum != checksum_of(&ours);
}

void scap_archive_chunk_begin(struct scap_archive_chunk *chunk, uint32_t lane, uint64_t time_ns)
{
	*chunk = (struct scap_archive_chunk){
		.start_ns = time_ns, .end_ns = time_ns, .used = sizeof(*chunk), .lane = lane
	};
}

bool scap_archive_chunk_add(struct scap_archive_chunk *chunk, size_t most,
			    const struct scap_frame *frame,
			    const struct scap_archive_removal *removal)
{
	const struct scap_pcapng_option option = { OPTION_REMOVAL, sizeof(*removal), removal };
	uint8_t *start = (uint8_t *)chunk;
	struct scap_frame kept = *frame;

	kept.captured_len = SCAP_MIN(kept.captured_len, SCAP_ARCHIVE_MOST_FRAME);
	if (chunk->packets &&
	    chunk->used + chunk->packets + kept.captured_len + MOST_OVERHEAD > most)
		return false;
	chunk->used = (uint32_t)(scap_pcapng_put_packet(start + chunk->used, 0, &kept,
							removal ? &option : NULL) -
				 start);
	chunk->packets++;
	chunk->bytes += kept.captured_len;
	if (frame->flags & SCAP_FRAME_STRAY_TIME)
		return true;
	chunk->start_ns = SCAP_MIN(chunk->start_ns, frame->time_ns);
	chunk->end_ns = SCAP_MAX(chunk->end_ns, frame->time_ns);
	return true;
}

static uint64_t body_checksum(const struct scap_archive_chunk *chunk, uint64_t salt)
{
	return XXH3_64bits_withSeed(
		chunk + 1, chunk->used - sizeof(*chunk) + SCAP_PCAPNG_BODY_AT + chunk->packets,
		salt);
}

static uint32_t header_checksum(const struct scap_archive_chunk *chunk, uint64_t salt)
{
	return (uint32_t)XXH3_64bits_withSeed(
		chunk, offsetof(struct scap_archive_chunk, header_checksum), salt);
}

void scap_archive_chunk_seal(struct scap_archive_chunk *chunk, uint64_t salt)
{
	uint8_t *start = (uint8_t *)chunk;
	uint8_t *padding = scap_archive_chunk_grades(chunk) + chunk->packets;
	size_t size = scap_archive_chunk_size(chunk);

	/* The buffer holds older packets, which ageing may since have removed. */
	memset(padding, 0, (size_t)(start + size - padding));
	scap_pcapng_frame_block(start + chunk->used, BLOCK_GRADES, size - chunk->used);
	scap_pcapng_frame_block(start, BLOCK_CHUNK, sizeof(*chunk));
	chunk->checksum = body_checksum(chunk, salt);
	chunk->header_checksum = header_checksum(chunk, salt);
}

bool scap_archive_chunk_header_is_sound(const struct scap_archive_chunk *chunk, uint64_t salt)
{
	return chunk->type == BLOCK_CHUNK &&
	       chunk->header_checksum == header_checksum(chunk, salt) &&
	       chunk->used >= sizeof(*chunk) &&
	       (uint64_t)chunk->used + chunk->packets <=
		       SCAP_ARCHIVE_CHUNK_SIZE - SCAP_PCAPNG_FRAMING;
}

bool scap_archive_chunk_is_sound(const struct scap_archive_chunk *chunk, uint64_t salt)
{
	return chunk->checksum == body_checksum(chunk, salt);
}

static void read_options(const uint8_t *at, const uint8_t *end, struct scap_archive_record *record)
{
	uint16_t option[2];
	uint32_t flags;

	for (; end - at >= (ptrdiff_t)sizeof(option); at += scap_pcapng_padded(option[1])) {
		memcpy(option, at, sizeof(option));
		at += sizeof(option);
		if ((ptrdiff_t)scap_pcapng_padded(option[1]) > end - at)
			return;
		if (option[0] == OPTION_REMOVAL && option[1] == sizeof(record->removal))
			memcpy(&record->removal, at, sizeof(record->removal));
		if (option[0] != SCAP_PCAPNG_FLAGS || option[1] != sizeof(flags))
			continue;
		memcpy(&flags, at, sizeof(flags));
		if (flags & SCAP_PCAPNG_CHECKSUM_NOT_READY)
			record->frame.flags = SCAP_FRAME_CHECKSUM_UNFINISHED;
	}
}

/* Whoever can write a file can also compute its checksums, so the lengths are checked too. */
bool scap_archive_chunk_next(const struct scap_archive_chunk *chunk,
			     struct scap_archive_position *at, struct scap_archive_record *record)
{
	const uint8_t *block = (const uint8_t *)(chunk + 1) + at->offset;
	size_t left = chunk->used - sizeof(*chunk) - at->offset, options_at;
	struct scap_pcapng_packet fields;

	if (left < sizeof(fields) || at->number == chunk->packets)
		return false;
	memcpy(&fields, block, sizeof(fields));
	__builtin_prefetch(block + SCAP_MIN(fields.len, left));
	options_at = sizeof(fields) + scap_pcapng_padded(fields.captured_len);
	if (fields.len > left || fields.len < options_at + sizeof(fields.len) ||
	    fields.captured_len > SCAP_ARCHIVE_MOST_FRAME)
		return false;
	*record = (struct scap_archive_record){
		.frame = { block + sizeof(fields),
			   (uint64_t)fields.time_high << 32 | fields.time_low, fields.captured_len,
			   SCAP_MAX(fields.wire_len, fields.captured_len), 0 }
	};
	read_options(block + options_at, block + fields.len - sizeof(fields.len), record);
	record->order_ns =
		SCAP_MIN(SCAP_MAX(record->frame.time_ns, chunk->start_ns), chunk->end_ns);
	record->frame.flags |=
		record->order_ns == record->frame.time_ns ? 0 : SCAP_FRAME_STRAY_TIME;
	record->grade = scap_archive_chunk_grades(chunk)[at->number++] % SCAP_ARCHIVE_GRADES;
	at->offset += fields.len;
	return true;
}
