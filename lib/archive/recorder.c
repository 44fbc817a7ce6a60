/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/archive/recorder.h"

#include <errno.h>
#include <poll.h>
#include <string.h>

#include "lib/base/system.h"

#define UPDATE_MS 1000
#define RETRY_MS 250

/* A search reads all of the open segment, and `list` shows nothing finer than a segment. */
#define MOST_SPAN_NS (3600 * SCAP_NS_PER_S)

static bool is_open(const struct scap_archive_recorder *recorder)
{
	return recorder->output.fd >= 0;
}

static bool note_write(struct scap_archive_recorder *recorder, bool ok)
{
	const struct scap_archive_store *store = recorder->keeper->store;

	if (!ok && !recorder->failure)
		scap_log(store->log, SCAP_LOG_WARNING, "cannot write to archive %s: %m%s",
			 store->directory.path,
			 errno == EACCES ? "; it must belong to the user that the engine runs as" :
					   "");
	recorder->failure = ok ? 0 : errno ?: EIO;
	return ok;
}

static bool open_segment(struct scap_archive_recorder *recorder, uint64_t first_ns)
{
	struct scap_archive_keeper *keeper = recorder->keeper;
	uint64_t start_ns =
		recorder->settled_ns ? SCAP_MIN(recorder->settled_ns, first_ns) : first_ns;

	if (!scap_archive_space_claim(keeper->space, SCAP_ARCHIVE_PAGE))
		return false;
	recorder->output.summary = (struct scap_archive_summary){
		.id = keeper->next_id++,
		.salt = recorder->salt,
		.start_ns = start_ns,
		.end_ns = start_ns,
		.level = SCAP_ARCHIVE_WHOLE,
		.marked_levels = { SCAP_ARCHIVE_WHOLE, SCAP_ARCHIVE_WHOLE },
		.lanes = (uint16_t)recorder->queue->lanes,
		.strategy = recorder->strategy,
		.origin = recorder->origin,
	};
	recorder->last_ns = 0;
	scap_archive_name(&recorder->output.summary, recorder->name);
	if (scap_archive_output_create(&recorder->output, keeper->store->directory.fd,
				       recorder->name))
		return true;
	note_write(recorder, false);
	scap_archive_space_add(keeper->space, -(int64_t)SCAP_ARCHIVE_PAGE);
	return false;
}

static void close_segment(struct scap_archive_recorder *recorder)
{
	struct scap_archive_summary *summary = &recorder->output.summary;
	struct scap_archive_closed closed = { .contents = recorder->output.contents };

	summary->end_ns =
		SCAP_MAX(SCAP_MAX(summary->end_ns, recorder->settled_ns), recorder->last_ns);
	/* Other lanes may be behind, so a live archive is settled no further than they say. */
	if (recorder->keeper->is_patient)
		recorder->settled_ns = SCAP_MAX(recorder->settled_ns, recorder->last_ns);
	scap_archive_queue_take_gaps(recorder->queue, summary);
	if (!scap_archive_output_close(&recorder->output))
		note_write(recorder, false);
	closed.segment.summary = *summary;
	memcpy(closed.segment.name, recorder->name, sizeof(recorder->name));
	scap_archive_keeper_add(recorder->keeper, &closed);
}

static bool write_batch(struct scap_archive_recorder *recorder,
			const struct scap_archive_batch *batch)
{
	struct scap_archive_space *space = recorder->keeper->space;
	struct scap_archive_output *output = &recorder->output;
	uint64_t size = 0;
	bool has_gaps;

	if (!is_open(recorder) && !open_segment(recorder, batch->chunks[0]->start_ns))
		return false;
	/* After a crash, the packets that follow a gap must not vouch for it. */
	has_gaps = scap_archive_queue_take_gaps(recorder->queue, &output->summary);
	if (has_gaps && !scap_archive_output_update(output))
		return note_write(recorder, false);
	for (int i = 0; i < batch->count; i++)
		size += scap_archive_chunk_size(batch->chunks[i]);
	if (!scap_archive_space_claim(space, size))
		return false;
	if (!note_write(recorder,
			scap_archive_output_append(output, batch->chunks, batch->count))) {
		scap_archive_space_add(space, -(int64_t)size);
		return false;
	}
	for (int i = 0; i < batch->count; i++)
		recorder->last_ns = SCAP_MAX(recorder->last_ns, batch->chunks[i]->end_ns);
	return true;
}

/* Returns true if the batch has been dealt with, for better or worse. */
static bool record(struct scap_archive_recorder *recorder, const struct scap_archive_batch *batch)
{
	struct scap_archive_keeper *keeper = recorder->keeper;
	bool written = !recorder->gives_up && write_batch(recorder, batch);

	/* Nothing of a file may be left out, so its first failure ends the work. */
	if (!written && keeper->is_patient && (recorder->failure || keeper->failure)) {
		recorder->failure = recorder->failure ?: keeper->failure;
		recorder->gives_up = true;
	}
	if (written || recorder->gives_up) {
		scap_archive_queue_release(recorder->queue, batch, written);
		return true;
	}
	/* The chunks stay, and the lanes leave out tails behind them. A new file may fare better.
	 */
	if (recorder->failure && is_open(recorder) && recorder->output.summary.packets)
		close_segment(recorder);
	if (recorder->failure)
		poll(NULL, 0, RETRY_MS);
	return false;
}

static bool is_full(const struct scap_archive_recorder *recorder)
{
	const struct scap_archive_limits *limits = &recorder->keeper->space->limits;
	const struct scap_archive_summary *summary = &recorder->output.summary;

	return recorder->output.size + limits->chunk_size > limits->segment_size ||
	       summary->flows >= limits->segment_flows ||
	       SCAP_MAX(recorder->last_ns, recorder->settled_ns) >=
		       summary->start_ns + MOST_SPAN_NS;
}

/* An open segment's end tells readers how far the archive is complete. */
static void update_summary(struct scap_archive_recorder *recorder)
{
	struct scap_archive_summary *summary = &recorder->output.summary;

	if (scap_clock_ms() - recorder->updated_ms < UPDATE_MS)
		return;
	recorder->updated_ms = scap_clock_ms();
	summary->end_ns = SCAP_MAX(summary->end_ns, recorder->settled_ns);
	scap_archive_queue_take_gaps(recorder->queue, summary);
	if (!scap_archive_output_update(&recorder->output))
		note_write(recorder, false);
}

static bool peek(struct scap_archive_recorder *recorder, struct scap_archive_batch *batch)
{
	const struct scap_archive_limits *limits = &recorder->keeper->space->limits;
	const struct scap_archive_output *output = &recorder->output;

	return scap_archive_queue_peek(
		recorder->queue, limits->segment_size - (is_open(recorder) ? output->size : 0),
		limits->segment_flows - (is_open(recorder) ? output->summary.flows : 0), batch);
}

/* A segment that spanned the leap would vouch for all the time between, and hide its gaps. */
static void follow_clock(struct scap_archive_recorder *recorder,
			 const struct scap_archive_batch *batch)
{
	uint64_t time_ns = batch->count ? batch->chunks[0]->start_ns : batch->settled_ns;

	if (recorder->keeper->is_patient || !time_ns ||
	    !scap_archive_is_leap(recorder->settled_ns, time_ns))
		return;
	if (is_open(recorder))
		close_segment(recorder);
	recorder->settled_ns = time_ns;
}

void *scap_archive_recorder_run(void *argument)
{
	struct scap_archive_recorder *recorder = argument;
	struct scap_archive_batch batch;
	bool goes_on;

	recorder->output.fd = -1;
	recorder->output.grader = &recorder->grader;
	scap_archive_grader_init(&recorder->grader);
	if (!recorder->keeper->is_patient)
		scap_archive_queue_populate(recorder->queue);
	do {
		goes_on = peek(recorder, &batch);
		follow_clock(recorder, &batch);
		/* A live archive also vouches for the times without packets, and tells of its gaps.
		 */
		if (!batch.count && !is_open(recorder) && !recorder->keeper->is_patient)
			open_segment(recorder, recorder->settled_ns);
		if ((!batch.count || record(recorder, &batch)) && is_open(recorder) &&
		    batch.settled_ns &&
		    (recorder->keeper->is_patient ||
		     !scap_archive_is_leap(recorder->settled_ns, batch.settled_ns)))
			recorder->settled_ns = batch.settled_ns;
		if (is_open(recorder) && (!goes_on || is_full(recorder)))
			close_segment(recorder);
		else if (is_open(recorder))
			update_summary(recorder);
	} while (goes_on);
	scap_archive_grader_free(&recorder->grader);
	return NULL;
}
