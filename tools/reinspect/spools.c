/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/reinspect/spools.h"

#include <inttypes.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "lib/base/system.h"
#include "tools/archive/gaps.h"
#include "tools/reinspect/pause.h"
#include "tools/spool/order.h"

struct reading {
	struct replay replay;
	struct scap_archive_origin origin;
	struct scap_archive_decoder decoder;
	bool is_stopped;
};

static void note_gap(void *has_gap, const struct scap_archive_gap *gap)
{
	(void)gap;
	*(bool *)has_gap = true;
}

static bool holds(const char *archive, const struct scap_span *span)
{
	struct view view;
	bool lacks = !view_open(&view, archive, &(struct view_request){ 0 }) ||
		     !view.catalog.count || view.catalog.list[0].summary.start_ns > span->start_ns;
	uint64_t end_ns = 0;

	for (size_t i = 0; i < view.catalog.count; i++) {
		const struct scap_archive_summary *summary = &view.catalog.list[i].summary;

		end_ns = SCAP_MAX(end_ns, summary->end_ns);
		lacks |= summary->removed_packets && summary->start_ns <= span->end_ns &&
			 summary->end_ns >= span->start_ns;
	}
	gaps_visit(&view.catalog, span->start_ns, span->end_ns, note_gap, &lacks);
	view_close(&view);
	return !lacks && end_ns >= span->end_ns;
}

static bool is_archived(const struct job *job, const struct spool_input *input)
{
	const struct scap_span *span = &input->survey.packets;

	for (size_t i = job->runs.count; i--;) {
		const struct run *run = &job->runs.list[i];

		if (run->id * 1000 <= span->start_ns &&
		    strncmp(record_text(run->line, "source"), input->interface, IF_NAMESIZE - 1) ==
			    0)
			return job_archive_of(job, run) && holds(job_archive_of(job, run), span);
	}
	return false;
}

static bool take_frame(void *context, const struct scap_frame *frame)
{
	struct reading *reading = context;
	struct scap_frame finished = *frame;
	struct scap_packet packet;

	/* A spool's frames have had their checksums finished. */
	finished.flags = 0;
	scap_archive_decode(&reading->decoder, frame, &packet);
	plan_note(reading->replay.plan, frame, &packet);
	reading->is_stopped =
		!replay_packet(&reading->replay, reading->origin.datalink, &finished, &packet);
	return !reading->is_stopped;
}

static bool inspect(struct job *job, const struct spool_input *input)
{
	static struct reading reading;
	uint64_t start_ns = scap_clock_ns(CLOCK_REALTIME), alerts = 0;
	const struct debts none = { 0 };
	struct plan plan;
	bool ok = plan_init(&plan, &none, UINT64_MAX);

	reading = (struct reading){
		.replay = { .engine = &job->engine, .midstream = true, .plan = &plan },
		.origin = { .datalink = input->survey.header.datalink,
			    .dialect = SCAP_USUAL_DIALECT },
	};
	scap_archive_decoder_set(&reading.decoder, &reading.origin);
	/* Damage has been said, and will not heal. */
	if (ok)
		spool_read_in_order(input, take_frame, &reading);
	ok = ok &&
	     job_conclude(job, &reading.replay, !reading.is_stopped, input->interface, &alerts) &&
	     debts_settle(job->looks, &none, start_ns, alerts);
	plan_free(&plan);
	if (ok)
		ctl_print("%s: inspected %" PRIu64
			  " packets, without the rest of their flows; %" PRIu64 " late alerts",
			  input->path, reading.replay.packets, alerts);
	return ok;
}

/* A spool is known by its packets, since the next start renames it. */
static bool inspect_once(struct job *job, const struct spool_input *input)
{
	const struct scap_span *span = &input->survey.packets;

	if (input->in_use || !span->packets ||
	    (job->selection.source && strcmp(job->selection.source, input->interface) != 0) ||
	    scap_database_number(scap_database_query(
		    job->looks, "SELECT 1 FROM spools WHERE start_ns = ? AND packets = ?", "ii",
		    span->start_ns, span->packets)))
		return true;
	return (is_archived(job, input) || inspect(job, input)) &&
	       looks_commit(job->looks,
			    scap_database_run(job->looks, "BEGIN IMMEDIATE") &&
				    scap_database_finish(scap_database_query(
					    job->looks, "INSERT INTO spools VALUES(?, ?)", "ii",
					    span->start_ns, span->packets)));
}

bool spools_inspect(struct job *job)
{
	struct spool_paths paths;
	bool ok = spool_paths_find(&paths, job->spools.list, (int)job->spools.count);

	for (size_t i = 0; i < paths.count && !pause_is_told_to_end(); i++) {
		struct spool_input input;

		/* A file that is no spool has been said, and must not hold up the others. */
		if (!spool_input_open(&input, paths.list[i]))
			continue;
		/* A sensor that starts meanwhile must be able to lock its spool, and set it aside.
		 */
		flock(input.fd, LOCK_UN);
		ok &= inspect_once(job, &input);
		close(input.fd);
	}
	spool_paths_free(&paths);
	return ok;
}
