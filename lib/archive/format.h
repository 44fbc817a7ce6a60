/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A segment (docs/formats.md) is a pcapng file: a page with its summary, and then chunks of whole
 * pages. What is ours lies in blocks and options of the types for local use, which readers skip.
 */
#ifndef SCAP_ARCHIVE_FORMAT_H
#define SCAP_ARCHIVE_FORMAT_H

#include "core/dialect.h"
#include "lib/base/message.h"
#include "lib/base/pcapng.h"

#define SCAP_ARCHIVE_VERSION 1

/* Everything is aligned to this, for direct I/O. */
#define SCAP_ARCHIVE_PAGE 4096U
#define SCAP_ARCHIVE_CHUNK_SIZE (512 * 1024U)

/* The longest frame that libpcap reads. */
#define SCAP_ARCHIVE_MOST_FRAME (256 * 1024U)

/* How far one lane is behind another at most, while the disk keeps up. */
#define SCAP_ARCHIVE_LANE_LAG_NS (2 * SCAP_NS_PER_S)

/* A live capture's clock has been set if it leaps this far. A segment does not span such a leap. */
#define SCAP_ARCHIVE_LEAP_NS (60 * SCAP_NS_PER_S)

#define SCAP_ARCHIVE_GRADES 128
#define SCAP_ARCHIVE_MOST_LANES 256
#define SCAP_ARCHIVE_MOST_GAPS 8
#define SCAP_ARCHIVE_MOST_MERGED 16
#define SCAP_ARCHIVE_NAME_SIZE 48

enum scap_archive_strategy { SCAP_AGEING_CUTOFF, SCAP_AGEING_FLOWS, SCAP_AGEING_PACKETS };

/* Why ageing spares a flow. */
enum scap_archive_mark { SCAP_ARCHIVE_ALERTED, SCAP_ARCHIVE_OWED, SCAP_ARCHIVE_MARKS };

/* Why packets are missing, from the least harm. */
enum scap_archive_cause {
	SCAP_MISSED_TAILS,
	SCAP_MISSED_KERNEL,
	SCAP_MISSED_RING,
	SCAP_MISSED_DISK,
	SCAP_MISSED_DAMAGE,
	SCAP_MISSED_STOP,
	SCAP_MISSED_CAUSES,
};

struct scap_archive_gap {
	uint64_t start_ns, end_ns;
	uint64_t packets; /* 0 if the number is not known */
	uint64_t cause;
};

/* What the segments of one capture have in common. */
struct scap_archive_origin {
	char source[64];
	int32_t datalink;
	uint16_t community_seed;
	struct scap_dialect dialect;
};

/* The level at which ageing has removed nothing. */
#define SCAP_ARCHIVE_WHOLE 0x10000U

struct scap_archive_summary {
	char magic[8];
	uint32_t version;
	uint32_t id;
	uint64_t checksum; /* XXH3-64 of all this, with a zero here */
	uint64_t salt;	   /* the archive's secret, so that no payload can pass for a chunk */
	uint64_t start_ns, end_ns;
	uint64_t size; /* of the file; 0 while the segment is open */
	uint64_t packets, bytes;
	uint64_t removed_packets, removed_bytes;
	uint64_t spared[SCAP_ARCHIVE_MARKS]; /* bytes above the level that marks have kept */
	uint32_t flows, removed_flows;
	uint32_t level; /* it holds the packets that rank below this */
	uint32_t edge;	/* a level that would remove about an eighth of it */
	uint32_t reserved;
	uint32_t marked_levels[SCAP_ARCHIVE_MARKS]; /* the same for marked flows */
	uint16_t lanes;
	uint8_t strategy;
	uint8_t gap_count;
	struct scap_archive_gap gaps[SCAP_ARCHIVE_MOST_GAPS];
	uint32_t replaces[SCAP_ARCHIVE_MOST_MERGED]; /* the ids that it was aged from, or zeros */
	struct scap_archive_origin origin;
};

/* Packets of one lane follow it, in their order of arrival, and then a block with their grades. */
struct scap_archive_chunk {
	uint32_t type, block_len;
	uint64_t checksum;	   /* XXH3-64 of the packets and grades, seeded with the salt */
	uint64_t start_ns, end_ns; /* without the times that stray */
	uint32_t used;		   /* this header included */
	uint32_t packets, bytes;
	uint32_t lane;
	uint32_t header_checksum; /* the low half of the same for the fields above */
	uint32_t block_len_again;
};

/* The last packet that ageing has left of a flow says what it has removed. */
struct scap_archive_removal {
	uint64_t packets, bytes;
};

struct scap_archive_record {
	struct scap_frame frame;
	struct scap_archive_removal removal;
	uint64_t order_ns; /* its time, or if that strays, the nearest of its chunk */
	uint8_t grade;
};

/* All zeros is the first packet of a chunk. */
struct scap_archive_position {
	uint32_t offset, number;
};

static inline bool scap_archive_is_leap(uint64_t from_ns, uint64_t to_ns)
{
	return from_ns &&
	       SCAP_MAX(from_ns, to_ns) - SCAP_MIN(from_ns, to_ns) > SCAP_ARCHIVE_LEAP_NS;
}

const char *scap_archive_cause_text(enum scap_archive_cause cause);

/* Joins the gap to its nearest if the list is full. */
void scap_archive_add_gap(struct scap_archive_summary *summary, struct scap_archive_gap gap);

void scap_archive_name(const struct scap_archive_summary *summary,
		       char name[SCAP_ARCHIVE_NAME_SIZE]);

/* Sets the id and the start. Returns false if this is not the name of a segment. */
bool scap_archive_parse_name(const char *name, struct scap_archive_summary *summary);

/* Sets its version and its checksum. */
void scap_archive_summary_seal(struct scap_archive_summary *summary);

/* Seals the summary, and writes the segment's first page. */
void scap_archive_page_write(uint8_t *page, struct scap_archive_summary *summary);
void scap_archive_page_read(const uint8_t *page, struct scap_archive_summary *summary);

/* Returns true if this release can trust it. */
bool scap_archive_summary_is_sound(const struct scap_archive_summary *summary);

/* Returns true if it is a later release's. */
bool scap_archive_summary_is_newer(const struct scap_archive_summary *summary);

/*
 * The chunk is the start of a buffer of SCAP_ARCHIVE_CHUNK_SIZE that is aligned to a page.
 * time_ns is that of its first packet, or if that strays, of the one before.
 */
void scap_archive_chunk_begin(struct scap_archive_chunk *chunk, uint32_t lane, uint64_t time_ns);

/* Returns false if the packet would take the chunk past this size. Any fits an empty one. */
bool scap_archive_chunk_add(struct scap_archive_chunk *chunk, size_t most,
			    const struct scap_frame *frame,
			    const struct scap_archive_removal *removal);

/* Returns where its grades go, once it has all its packets and before it is sealed. */
static inline uint8_t *scap_archive_chunk_grades(const struct scap_archive_chunk *chunk)
{
	return (uint8_t *)chunk + chunk->used + SCAP_PCAPNG_BODY_AT;
}

void scap_archive_chunk_seal(struct scap_archive_chunk *chunk, uint64_t salt);

/* Returns how many bytes it takes in a file. */
static inline uint32_t scap_archive_chunk_size(const struct scap_archive_chunk *chunk)
{
	return (chunk->used + chunk->packets + SCAP_PCAPNG_FRAMING + SCAP_ARCHIVE_PAGE - 1) &
	       ~(SCAP_ARCHIVE_PAGE - 1);
}

/* The second is only for a chunk that has passed the first, and has then been read whole. */
bool scap_archive_chunk_header_is_sound(const struct scap_archive_chunk *chunk, uint64_t salt);
bool scap_archive_chunk_is_sound(const struct scap_archive_chunk *chunk, uint64_t salt);

/* Reads a packet, and moves on to the next. Returns false after the last. */
bool scap_archive_chunk_next(const struct scap_archive_chunk *chunk,
			     struct scap_archive_position *at, struct scap_archive_record *record);

#endif
