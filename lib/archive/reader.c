/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/archive/reader.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Each holds a chunk. If more segments than this overlap in time, the later ones wait. */
#define MOST_CURSORS (2 * SCAP_ARCHIVE_MOST_LANES)

/* One lane of one segment. */
struct cursor {
	struct scap_archive_input *input;
	uint32_t lane;
	uint64_t offset, next_offset, end;
	struct scap_archive_chunk *chunk;
	size_t ahead_at; /* where the buffer has the page at next_offset, or 0 */
	struct scap_archive_position at;
	struct scap_archive_record record;
};

struct merge {
	struct cursor cursors[MOST_CURSORS]; /* from the earliest opened */
	size_t count;
	struct scap_archive_chunk *spare;
};

static void note_damage(struct scap_archive_input *input, uint64_t offset)
{
	if (!input->damaged_at || offset < input->damaged_at)
		input->damaged_at = offset;
}

static bool read_header(struct cursor *cursor)
{
	size_t ahead_at = cursor->ahead_at;

	cursor->ahead_at = 0;
	if (ahead_at)
		memcpy(cursor->chunk, (const uint8_t *)cursor->chunk + ahead_at, SCAP_ARCHIVE_PAGE);
	return ahead_at || pread(cursor->input->fd, cursor->chunk, SCAP_ARCHIVE_PAGE,
				 (off_t)cursor->offset) == SCAP_ARCHIVE_PAGE;
}

/* It takes the next chunk's header along, since each request to the disk costs much. */
static bool read_body(struct cursor *cursor, size_t size)
{
	size_t len = cursor->next_offset < cursor->end ? size : size - SCAP_ARCHIVE_PAGE;
	ssize_t got = pread(cursor->input->fd, (uint8_t *)cursor->chunk + SCAP_ARCHIVE_PAGE, len,
			    (off_t)(cursor->offset + SCAP_ARCHIVE_PAGE));

	cursor->ahead_at = got == (ssize_t)size ? size : 0;
	return got >= (ssize_t)(size - SCAP_ARCHIVE_PAGE);
}

static bool next_chunk(struct cursor *cursor)
{
	struct scap_archive_input *input = cursor->input;
	const struct scap_archive_chunk *chunk = cursor->chunk;
	uint64_t salt = input->summary->salt, bad_offset = 0;
	bool found = false;

	while (!found && (cursor->offset = cursor->next_offset) < cursor->end) {
		bool has_header =
			read_header(cursor) && scap_archive_chunk_header_is_sound(chunk, salt);
		size_t size = has_header ? scap_archive_chunk_size(chunk) : SCAP_ARCHIVE_PAGE;

		cursor->next_offset += size;
		if (has_header && chunk->lane != cursor->lane)
			continue;
		found = has_header && read_body(cursor, size) &&
			scap_archive_chunk_is_sound(chunk, salt);
		if (!found && !bad_offset)
			bad_offset = cursor->offset;
	}
	/* An open segment's last chunk may be on its way, or may have been when its writer died. */
	if (bad_offset && (found || input->summary->size))
		note_damage(input, bad_offset);
	if (found)
		input->sound_size = SCAP_MAX(input->sound_size, cursor->next_offset);
	cursor->at = (struct scap_archive_position){ 0 };
	return found;
}

static bool advance(struct cursor *cursor)
{
	while (!scap_archive_chunk_next(cursor->chunk, &cursor->at, &cursor->record))
		if (!next_chunk(cursor))
			return false;
	return true;
}

/* Returns where the chunks end that begin in the extent. */
static uint64_t end_of(struct scap_archive_input *input)
{
	uint64_t end = ((uint64_t)input->extent.last + 1) * SCAP_ARCHIVE_PAGE;
	struct stat status;
	uint64_t size = fstat(input->fd, &status) == 0 ? (uint64_t)status.st_size : 0;

	if (size < SCAP_MIN(end, input->summary->size))
		note_damage(input, SCAP_MAX(size, 1));
	return SCAP_MIN(end, size);
}

static void release(struct merge *merge, struct scap_archive_chunk *chunk)
{
	free(merge->spare);
	merge->spare = chunk;
}

static bool open_input(struct merge *merge, struct scap_archive_input *input)
{
	uint64_t end = end_of(input);

	input->sound_size = SCAP_ARCHIVE_PAGE;
	for (uint32_t lane = 0; lane < input->summary->lanes; lane++) {
		struct cursor *cursor = &merge->cursors[merge->count];

		*cursor = (struct cursor){
			.input = input,
			.lane = lane,
			.next_offset = (uint64_t)input->extent.first * SCAP_ARCHIVE_PAGE,
			.end = end,
			.chunk = merge->spare ?:
						aligned_alloc(SCAP_ARCHIVE_PAGE,
							      SCAP_ARCHIVE_CHUNK_SIZE + SCAP_ARCHIVE_PAGE),
		};
		merge->spare = NULL;
		if (!cursor->chunk)
			return false;
		scap_archive_chunk_begin(cursor->chunk, lane, 0);
		if (advance(cursor))
			merge->count++;
		else
			release(merge, cursor->chunk);
	}
	return true;
}

static struct cursor *earliest(struct merge *merge)
{
	struct cursor *best = merge->count ? merge->cursors : NULL;

	for (size_t i = 1; i < merge->count; i++)
		if (merge->cursors[i].record.order_ns < best->record.order_ns)
			best = &merge->cursors[i];
	return best;
}

static void close_cursor(struct merge *merge, struct cursor *cursor)
{
	release(merge, cursor->chunk);
	for (merge->count--; cursor < merge->cursors + merge->count; cursor++)
		cursor[0] = cursor[1];
}

bool scap_archive_read(struct scap_archive_input *inputs, size_t count,
		       scap_archive_visit_fn *visit, void *context)
{
	struct merge *merge = malloc(sizeof(*merge));
	size_t opened = 0;
	bool ok = true;

	if (!merge)
		return false;
	merge->count = 0;
	merge->spare = NULL;
	while (ok && (merge->count || opened < count)) {
		struct cursor *cursor = earliest(merge);

		if (!cursor ||
		    (opened < count && inputs[opened].summary->start_ns < cursor->record.order_ns &&
		     merge->count + inputs[opened].summary->lanes <= MOST_CURSORS)) {
			ok = open_input(merge, &inputs[opened++]);
			continue;
		}
		ok = visit(context, cursor->input, &cursor->record, cursor->offset);
		if (!advance(cursor))
			close_cursor(merge, cursor);
	}
	while (merge->count)
		free(merge->cursors[--merge->count].chunk);
	free(merge->spare);
	free(merge);
	return ok;
}
