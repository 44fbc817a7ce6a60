/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/archive/recovery.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/archive/output.h"
#include "lib/archive/reader.h"

struct count {
	struct scap_archive_output *output;
	uint64_t last_ns;
};

static bool count_packet(void *context, const struct scap_archive_input *input,
			 const struct scap_archive_record *record, uint64_t offset)
{
	struct count *count = context;
	struct scap_archive_summary *summary = &count->output->summary;

	(void)input, (void)offset;
	summary->packets++;
	summary->bytes += record->frame.captured_len;
	summary->start_ns = SCAP_MIN(summary->start_ns, record->order_ns);
	count->output->graded[record->grade] += record->frame.captured_len;
	count->last_ns = SCAP_MAX(count->last_ns, record->order_ns);
	return true;
}

static bool close_segment(const struct scap_archive_directory *directory,
			  struct scap_archive_segment *segment)
{
	struct scap_archive_output output = {
		.fd = scap_archive_segment_open(directory, segment, O_RDWR),
		.summary = segment->summary,
	};
	struct scap_archive_summary *summary = &output.summary;
	struct scap_archive_input input = { &segment->summary, output.fd, SCAP_ARCHIVE_EVERYWHERE,
					    0, 0 };
	struct count count = { &output, 0 };

	if (output.fd < 0)
		return false;
	summary->packets = summary->bytes = 0;
	if (!scap_archive_read(&input, 1, count_packet, &count) ||
	    ftruncate(output.fd, (off_t)input.sound_size) != 0) {
		close(output.fd);
		return false;
	}
	/* Of several lanes, some may have been behind, also behind the end of the segment before.
	 */
	if (summary->lanes > 1)
		scap_archive_add_gap(
			summary,
			(struct scap_archive_gap){
				summary->end_ns,
				SCAP_MAX(count.last_ns, summary->end_ns + SCAP_ARCHIVE_LANE_LAG_NS),
				0, SCAP_MISSED_STOP });
	summary->end_ns = SCAP_MAX(summary->end_ns, count.last_ns);
	output.size = input.sound_size;
	if (!scap_archive_output_close(&output))
		return false;
	segment->summary = *summary;
	return true;
}

/* A writer that dies between making a file and its first write leaves it empty. */
static bool is_litter(const struct scap_archive_segment *segment)
{
	return segment->state == SCAP_SEGMENT_REPLACED ||
	       (segment->state == SCAP_SEGMENT_DAMAGED && !segment->summary.size);
}

bool scap_archive_recover(const struct scap_archive_directory *directory,
			  struct scap_archive_catalog *catalog, scap_log_fn *log,
			  struct scap_error *error)
{
	for (size_t i = 0; i < catalog->count; i++)
		if (catalog->list[i].state == SCAP_SEGMENT_NEWER)
			return scap_fail(error,
					 "%s has a later format; use the release that wrote it",
					 scap_archive_path(directory, catalog->list[i].name).text);
	/* Ageing would take them for damaged, and delete them one by one. */
	for (size_t i = 0; i < catalog->count; i++)
		if (faccessat(directory->fd, catalog->list[i].name, R_OK, AT_EACCESS) != 0 &&
		    errno == EACCES)
			return scap_fail(
				error,
				"cannot read %s: %m; the archive must belong to the user that the engine runs as",
				scap_archive_path(directory, catalog->list[i].name).text);
	unlinkat(directory->fd, SCAP_ARCHIVE_DRAFT_NAME, 0);
	for (size_t i = catalog->count; i--;) {
		struct scap_archive_segment *segment = &catalog->list[i];
		struct scap_archive_path path = scap_archive_path(directory, segment->name);

		if (is_litter(segment)) {
			scap_archive_directory_lock(directory, LOCK_EX);
			unlinkat(directory->fd, segment->name, 0);
			scap_archive_directory_lock(directory, LOCK_UN);
			scap_archive_catalog_remove(catalog, i, 1);
		} else if (segment->state == SCAP_SEGMENT_DAMAGED) {
			scap_log(log, SCAP_LOG_WARNING,
				 "%s is damaged and cannot be read; ageing will delete it",
				 path.text);
		} else if (!segment->summary.size && !close_segment(directory, segment)) {
			struct stat status;

			/* A full disk must not keep the sensor from starting. */
			scap_log(log, SCAP_LOG_WARNING, "cannot close %s: %m", path.text);
			if (fstatat(directory->fd, segment->name, &status, 0) == 0)
				segment->summary.size = (uint64_t)status.st_size;
		}
	}
	return true;
}
