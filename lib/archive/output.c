/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/archive/output.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "lib/archive/rank.h"
#include "lib/base/log_file.h"

bool scap_archive_output_create(struct scap_archive_output *output, int directory_fd,
				const char *name)
{
	int why;

	output->contents = scap_archive_contents_create(&output->summary.origin);
	output->size = SCAP_ARCHIVE_PAGE;
	memset(output->graded, 0, sizeof(output->graded));
	output->fd = output->contents ?
			     scap_file_create_private(directory_fd, name, O_RDWR | O_EXCL) :
			     -1;
	/* The page cache would cost more CPU than all else that the archive does. */
	if (output->fd >= 0)
		scap_file_try_direct_io(output->fd);
	if (output->fd >= 0 && scap_archive_output_update(output))
		return true;
	why = errno;
	if (output->fd >= 0) {
		close(output->fd);
		unlinkat(directory_fd, name, 0);
	}
	scap_archive_contents_free(output->contents);
	output->contents = NULL;
	output->fd = -1;
	errno = why;
	return false;
}

static bool write_all(int fd, const struct iovec *pieces, int count, size_t len, uint64_t offset)
{
	ssize_t written = pwritev(fd, pieces, count, (off_t)offset);

	if (written >= 0 && (size_t)written < len)
		errno = ENOSPC;
	return written == (ssize_t)len;
}

static void note_chunk(struct scap_archive_output *output, struct scap_archive_chunk *chunk)
{
	struct scap_archive_summary *summary = &output->summary;
	struct scap_archive_position at = { 0 };
	struct scap_archive_record record;
	struct scap_packet packet;

	while (scap_archive_chunk_next(chunk, &at, &record)) {
		scap_archive_contents_add(output->contents, &record.frame, output->size, &packet);
		if (output->grader)
			record.grade = scap_archive_chunk_grades(chunk)[at.number - 1] =
				scap_archive_grade(output->grader, &record.frame, &packet);
		output->graded[record.grade] += record.frame.captured_len;
	}
	output->size += scap_archive_chunk_size(chunk);
	summary->packets += chunk->packets;
	summary->bytes += chunk->bytes;
	summary->start_ns = SCAP_MIN(summary->start_ns, chunk->start_ns);
	summary->flows = output->contents->flows.count;
}

bool scap_archive_output_append(struct scap_archive_output *output,
				struct scap_archive_chunk *const *chunks, int count)
{
	const struct scap_archive_output before = *output;
	struct iovec pieces[SCAP_ARCHIVE_MOST_BATCH] = { 0 };
	int why;

	/* Each is read while it is in the cache. A flow too many in the index does no harm. */
	for (int i = 0; i < count; i++) {
		note_chunk(output, chunks[i]);
		scap_archive_chunk_seal(chunks[i], output->summary.salt);
		pieces[i] = (struct iovec){ chunks[i], scap_archive_chunk_size(chunks[i]) };
	}
	if (write_all(output->fd, pieces, count, output->size - before.size, before.size))
		return true;
	why = errno;
	*output = before;
	if (ftruncate(output->fd, (off_t)output->size) == 0)
		errno = why;
	return false;
}

bool scap_archive_output_update(struct scap_archive_output *output)
{
	_Alignas(SCAP_ARCHIVE_PAGE) uint8_t page[SCAP_ARCHIVE_PAGE];

	scap_archive_page_write(page, &output->summary);
	return write_all(output->fd, &(struct iovec){ page, sizeof(page) }, 1, sizeof(page), 0);
}

bool scap_archive_output_close(struct scap_archive_output *output)
{
	bool ok;
	int why;

	output->summary.size = output->size;
	output->summary.edge =
		scap_archive_edge(output->summary.strategy, output->summary.level, output->graded);
	ok = scap_archive_output_update(output) && fdatasync(output->fd) == 0;
	why = errno;
	close(output->fd);
	output->fd = -1;
	errno = why;
	return ok;
}
