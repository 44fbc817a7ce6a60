/* SPDX-License-Identifier: GPL-2.0-only */
/* A chunk of an archive, as it is graded, read back and indexed. */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "lib/archive/index.h"
#include "lib/archive/rank.h"
#include "lib/archive/reader.h"
#include "tests/fuzz/fuzz.h"

#define MOST_BODY 4096

struct reading {
	struct scap_archive_contents *contents;
	struct scap_archive_grader grader;
};

static bool take_record(void *context, const struct scap_archive_input *input,
			const struct scap_archive_record *record, uint64_t offset)
{
	struct reading *reading = context;
	struct scap_packet packet;

	(void)input;
	fuzz_touch(record->frame.data, record->frame.captured_len);
	scap_archive_contents_add(reading->contents, &record->frame, offset, &packet);
	REQUIRE(scap_archive_grade(&reading->grader, &record->frame, &packet) <
		SCAP_ARCHIVE_GRADES);
	REQUIRE(record->grade < SCAP_ARCHIVE_GRADES);
	return true;
}

/* The input is a count of packets and then their blocks. A hostile file has the right checksums. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static _Alignas(SCAP_ARCHIVE_PAGE) uint8_t file[4 * SCAP_ARCHIVE_PAGE];
	struct scap_archive_chunk *chunk = (void *)(file + SCAP_ARCHIVE_PAGE);
	struct scap_archive_summary summary = {
		.lanes = 1, .origin = { .datalink = 1, .dialect = SCAP_USUAL_DIALECT }
	};
	struct scap_archive_input input = { .summary = &summary,
					    .extent = SCAP_ARCHIVE_EVERYWHERE };
	struct scap_archive_postings postings;
	struct reading reading;

	if (!size || size > MOST_BODY)
		return 0;
	scap_archive_chunk_begin(chunk, 0, 0);
	chunk->packets = data[0];
	chunk->used += (uint32_t)size - 1;
	memcpy(chunk + 1, data + 1, size - 1);
	scap_archive_chunk_seal(chunk, summary.salt);
	summary.size = SCAP_ARCHIVE_PAGE + scap_archive_chunk_size(chunk);
	input.fd = open(fuzz_file(file, summary.size), O_RDONLY);
	reading.contents = scap_archive_contents_create(&summary.origin);
	scap_archive_grader_init(&reading.grader);
	REQUIRE(scap_archive_read(&input, 1, take_record, &reading) && !input.damaged_at);
	REQUIRE(scap_archive_postings_make(reading.contents, 0, &postings));
	free(postings.list);
	scap_archive_contents_free(reading.contents);
	scap_archive_grader_free(&reading.grader);
	close(input.fd);
	return 0;
}
