/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/archive/view.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <unistd.h>

#include "tools/archive/lookup.h"
#include "tools/archive/match.h"
#include "tools/ctl/moment.h"

/* An alert that does not say when its flow began may have come this long after. */
#define ALERT_LEAD_NS (3600 * SCAP_NS_PER_S)

/* A time that is given to the microsecond, as logs give it, covers all of that microsecond. */
#define GRAIN_NS 999

#define MOST_LOADS 5

struct view_request view_request_for(const struct selection *selection)
{
	struct view_request request = {
		.selection = selection,
		.from_ns = selection->has_from ? moment_ns(selection->from) : 0,
		.until_ns =
			selection->has_until ? moment_ns(selection->until) + GRAIN_NS : UINT64_MAX,
	};
	const struct alert *alert = &selection->alert;

	if (selection->has_alert && !selection->has_from)
		request.from_ns =
			alert->flow_start_ns ?
				SCAP_MIN(alert->flow_start_ns, alert->time_ns) - SCAP_NS_PER_S :
				alert->time_ns - SCAP_MIN(alert->time_ns, ALERT_LEAD_NS);
	return request;
}

static void complain_of_index(const struct view *view, const char *why)
{
	ctl_say("%s; reading the segments instead. To mend it, run: scapctl archive reindex %s",
		why, view->directory.path);
}

static void complain_of_code(const struct view *view, int code)
{
	struct scap_error why;

	scap_fail(&why, "cannot read %s: %s",
		  scap_archive_path(&view->directory, SCAP_ARCHIVE_INDEX_NAME).text,
		  sqlite3_errstr(code));
	complain_of_index(view, why.text);
}

static void keep_usable(struct view *view)
{
	const struct selection *selection = view->request.selection;
	struct scap_archive_catalog *catalog = &view->catalog;
	size_t kept = 0;

	for (size_t i = 0; i < catalog->count; i++) {
		const struct scap_archive_segment *segment = &catalog->list[i];
		bool is_newer = segment->state == SCAP_SEGMENT_NEWER;

		/* An empty file is one that the writer has only just made. */
		if (is_newer || (segment->state == SCAP_SEGMENT_DAMAGED && segment->summary.size))
			view->has_damage = !ctl_say(
				"%s %s", scap_archive_path(&view->directory, segment->name).text,
				is_newer ? "has a later format; use the scapctl of that release" :
					   "is damaged at its start, and is left out");
		if (segment->state == SCAP_SEGMENT_SOUND &&
		    (!selection || !selection->source ||
		     strcmp(selection->source, segment->summary.origin.source) == 0))
			catalog->list[kept++] = *segment;
	}
	catalog->count = kept;
}

static bool is_wanted(const struct view_request *request,
		      const struct scap_archive_summary *summary)
{
	/* An open segment has later packets than its summary knows of. */
	uint64_t end_ns = summary->size ? summary->end_ns : UINT64_MAX;
	uint64_t start_ns = summary->size ? summary->start_ns : 0;

	return start_ns <= request->until_ns && end_ns >= request->from_ns &&
	       (!request->wants || request->wants(request->context, start_ns, end_ns));
}

static bool open_inputs(struct view *view, const struct scap_archive_extent *extents)
{
	struct rlimit files;

	if (getrlimit(RLIMIT_NOFILE, &files) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
	for (size_t i = 0; i < view->catalog.count; i++) {
		const struct scap_archive_segment *segment = &view->catalog.list[i];
		int fd;

		if (extents[i].first > extents[i].last ||
		    !is_wanted(&view->request, &segment->summary))
			continue;
		fd = scap_archive_segment_open(&view->directory, segment, O_RDONLY);
		view->catalog.is_outdated |= fd < 0 && errno == ENOENT;
		if (fd < 0 && !scap_archive_segment_is_lost(errno))
			return ctl_say("cannot open %s: %m%s",
				       scap_archive_path(&view->directory, segment->name).text,
				       errno == EMFILE ? "; ask for a shorter time" : "");
		view->inputs[view->input_count++] = (struct scap_archive_input){
			.summary = &segment->summary, .fd = fd, .extent = extents[i]
		};
	}
	return true;
}

static bool choose_inputs(struct view *view, sqlite3 *index)
{
	size_t count = view->catalog.count;
	struct scap_archive_extent *extents = calloc(count + 1, sizeof(*extents));
	bool ok;
	int code;

	view->inputs = calloc(count + 1, sizeof(*view->inputs));
	if (!extents || !view->inputs) {
		free(extents);
		return ctl_say("out of memory");
	}
	code = lookup_extents(index, &view->catalog, view->request.selection, extents);
	if (code != SQLITE_OK)
		complain_of_code(view, code);
	ok = open_inputs(view, extents);
	free(extents);
	return ok;
}

static bool load(struct view *view)
{
	struct scap_error error, no_index;
	sqlite3 *index;
	bool ok;

	/* One transaction, so that the catalog and the postings are of the same moment. */
	if (scap_database_open(scap_archive_path(&view->directory, SCAP_ARCHIVE_INDEX_NAME).text,
			       NULL, &index, &no_index) == SQLITE_OK)
		scap_database_run(index, "BEGIN");
	ok = scap_archive_catalog_load(&view->catalog, &view->directory, index, &error) ||
	     ctl_say("%s", error.text);
	if (ok && !view->catalog.count && !index && !view->is_written)
		ok = ctl_say("%s is not an archive: it has no segments and no index",
			     view->directory.path);
	if (ok && !index && view->catalog.count)
		complain_of_index(view, no_index.text);
	if (ok && view->catalog.index_code != SQLITE_OK)
		complain_of_code(view, view->catalog.index_code);
	if (ok)
		keep_usable(view);
	ok = ok && (!view->request.selection ||
		    choose_inputs(view, view->catalog.index_code ? NULL : index));
	sqlite3_close(index);
	return ok;
}

static void close_inputs(struct view *view)
{
	for (size_t i = 0; i < view->input_count; i++)
		if (view->inputs[i].fd >= 0)
			close(view->inputs[i].fd);
	free(view->inputs);
	view->inputs = NULL;
	view->input_count = 0;
}

bool view_open(struct view *view, const char *path, const struct view_request *request)
{
	struct scap_error error;

	*view = (struct view){ .request = *request };
	if (!scap_archive_directory_open(&view->directory, path, &error))
		return ctl_say("%s", error.text);
	view->is_written = scap_archive_directory_is_claimed(&view->directory);
	/* Ageing waits only briefly for the lock, so it may overtake a reader at idle priority. */
	for (int loads = 0; loads < MOST_LOADS; loads++) {
		bool ok;

		scap_archive_directory_lock(&view->directory, LOCK_SH);
		ok = load(view);
		scap_archive_directory_lock(&view->directory, LOCK_UN);
		if (!ok || !view->catalog.is_outdated)
			return ok;
		close_inputs(view);
	}
	return ctl_say("%s ages faster than its segments can be opened; try again", path);
}

void view_close(struct view *view)
{
	close_inputs(view);
	scap_archive_catalog_free(&view->catalog);
	scap_archive_directory_close(&view->directory);
}

struct reading {
	const struct view_request *request;
	const struct scap_archive_summary *summary; /* of the last packet */
	struct scap_archive_decoder decoder;
	struct match match;
	view_visit_fn *visit;
	void *context;
	bool is_stopped;
};

static bool take_record(void *context, const struct scap_archive_input *input,
			const struct scap_archive_record *record, uint64_t offset)
{
	struct reading *reading = context;
	const struct scap_archive_origin *origin = &input->summary->origin;
	const struct scap_frame *frame = &record->frame;
	struct scap_packet packet;

	(void)offset;
	if (reading->summary != input->summary)
		scap_archive_decoder_set(&reading->decoder, origin);
	reading->summary = input->summary;
	scap_archive_decode(&reading->decoder, frame, &packet);
	if (frame->time_ns >= reading->request->from_ns &&
	    frame->time_ns <= reading->request->until_ns &&
	    match_packet(&reading->match, origin->community_seed, frame, &packet))
		reading->is_stopped = !reading->visit(reading->context, origin, record, &packet);
	return !reading->is_stopped;
}

static void report_damage(struct view *view, const struct scap_archive_input *input)
{
	/* A summary is the first member of its segment. */
	struct scap_archive_segment *segment =
		&view->catalog.list[(const struct scap_archive_segment *)input->summary -
				    view->catalog.list];
	struct scap_archive_summary *summary = &segment->summary;

	view->has_damage = true;
	ctl_say("%s is damaged or cut off at byte %" PRIu64 "; what can be read of it has been",
		scap_archive_path(&view->directory, segment->name).text,
		input->damaged_at & ~(uint64_t)1);
	scap_archive_add_gap(summary, (struct scap_archive_gap){ summary->start_ns, summary->end_ns,
								 0, SCAP_MISSED_DAMAGE });
}

bool view_read(struct view *view, view_visit_fn *visit, void *context)
{
	struct reading *reading = calloc(1, sizeof(*reading));
	bool ok;

	if (!reading)
		return ctl_say("out of memory");
	reading->request = &view->request;
	reading->match.selection = view->request.selection;
	reading->visit = visit;
	reading->context = context;
	ok = scap_archive_read(view->inputs, view->input_count, take_record, reading);
	if (!ok && !reading->is_stopped)
		ctl_say("out of memory");
	free(reading);
	for (size_t i = 0; i < view->input_count; i++)
		if (view->inputs[i].damaged_at)
			report_damage(view, &view->inputs[i]);
	return ok;
}

uint64_t view_end_ns(const struct view *view)
{
	uint64_t end_ns = 0;

	if (!view->is_written)
		return UINT64_MAX;
	for (size_t i = 0; i < view->catalog.count; i++) {
		const struct scap_archive_summary *summary = &view->catalog.list[i].summary;

		if (!summary->size)
			return summary->end_ns;
		end_ns = SCAP_MAX(end_ns, summary->end_ns);
	}
	return end_ns - SCAP_MIN(end_ns, SCAP_ARCHIVE_LANE_LAG_NS);
}
