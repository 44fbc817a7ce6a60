/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/archive/keeper.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/system.h"

#define MOST_PENDING_MARKS 65536
#define IDLE_MS 1000
#define SIZE_PER_MOST_INDEX_NEED 8

/* On a CPU that it shares with a busy worker, ageing may then take a quarter. */
#define NICENESS_ABOVE_ENGINE 5

bool scap_archive_keeper_init(struct scap_archive_keeper *keeper)
{
	pthread_mutex_init(&keeper->lock, NULL);
	pthread_cond_init(&keeper->has_work, NULL);
	pthread_cond_init(&keeper->has_room, NULL);
	keeper->pending = calloc(MOST_PENDING_MARKS, sizeof(*keeper->pending));
	keeper->storing = calloc(MOST_PENDING_MARKS, sizeof(*keeper->storing));
	keeper->settled_ns = keeper->marked_ns = UINT64_MAX;
	return keeper->pending && keeper->storing;
}

void scap_archive_keeper_destroy(struct scap_archive_keeper *keeper)
{
	while (keeper->closed_count)
		scap_archive_contents_free(keeper->closed[--keeper->closed_count].contents);
	scap_archive_marks_close(&keeper->marks);
	free(keeper->pending);
	free(keeper->storing);
	pthread_cond_destroy(&keeper->has_room);
	pthread_cond_destroy(&keeper->has_work);
	pthread_mutex_destroy(&keeper->lock);
}

static void review_space(struct scap_archive_keeper *keeper)
{
	const struct scap_archive_store *store = keeper->store;
	uint64_t largest = 0;

	for (size_t i = 0; i < store->catalog.count; i++)
		largest = SCAP_MAX(largest, store->catalog.list[i].summary.size);
	scap_archive_space_review(keeper->space, scap_archive_store_index_size(store), largest,
				  &store->directory);
	keeper->start_ns = store->catalog.count ? store->catalog.list[0].summary.start_ns : 0;
}

static int open_marks(struct scap_archive_keeper *keeper, struct scap_error *error)
{
	int code = scap_archive_marks_open(&keeper->marks, &keeper->store->directory, error);

	return code ?: scap_archive_marks_set_bound(&keeper->marks, keeper->space->limits.size);
}

static void check_marks(struct scap_archive_keeper *keeper, int code)
{
	const struct scap_archive_store *store = keeper->store;
	struct scap_error unused;

	if (code != SQLITE_OK && !keeper->has_marks_failed)
		scap_log(
			store->log, SCAP_LOG_WARNING,
			"cannot use %s: %s; some flows that have alerted, or that await their second "
			"look, will age like any other",
			scap_archive_path(&store->directory, SCAP_ARCHIVE_MARKS_NAME).text,
			sqlite3_errstr(code));
	keeper->has_marks_failed = code != SQLITE_OK;
	if (!scap_database_is_damaged(code))
		return;
	scap_archive_marks_close(&keeper->marks);
	scap_database_remove(store->directory.fd, SCAP_ARCHIVE_MARKS_NAME);
	open_marks(keeper, &unused);
}

bool scap_archive_keeper_open(struct scap_archive_keeper *keeper, struct scap_error *error)
{
	const struct scap_archive_catalog *catalog = &keeper->store->catalog;
	int code = open_marks(keeper, error);

	if (code == SQLITE_MISMATCH)
		return false;
	check_marks(keeper, code);
	keeper->next_id = 1;
	for (size_t i = 0; i < catalog->count; i++) {
		scap_archive_space_add(keeper->space, (int64_t)catalog->list[i].summary.size);
		keeper->next_id = SCAP_MAX(keeper->next_id, catalog->list[i].summary.id + 1);
	}
	review_space(keeper);
	return true;
}

void scap_archive_keeper_end(struct scap_archive_keeper *keeper)
{
	pthread_mutex_lock(&keeper->lock);
	keeper->has_ended = true;
	keeper->gives_up = !keeper->is_patient;
	pthread_cond_signal(&keeper->has_work);
	pthread_mutex_unlock(&keeper->lock);
}

void scap_archive_keeper_add(struct scap_archive_keeper *keeper,
			     const struct scap_archive_closed *closed)
{
	pthread_mutex_lock(&keeper->lock);
	while (keeper->closed_count == SCAP_ARCHIVE_MOST_CLOSED)
		pthread_cond_wait(&keeper->has_room, &keeper->lock);
	keeper->closed[keeper->closed_count++] = *closed;
	pthread_cond_signal(&keeper->has_work);
	pthread_mutex_unlock(&keeper->lock);
}

/* A flow may alert with each packet. */
static bool is_repeated(struct scap_archive_keeper *keeper,
			const struct scap_archive_flow_mark *mark)
{
	struct scap_archive_recent_alert *recent =
		&keeper->recent[scap_hash_flow(&(struct scap_hash_secret){ 0 }, &mark->key) %
				SCAP_ARCHIVE_RECENT_ALERTS];

	if (mark->kind != SCAP_ARCHIVE_ALERTED)
		return false;
	if (scap_key_equal(&recent->key, &mark->key) &&
	    mark->end_ns - recent->end_ns < SCAP_ARCHIVE_ALERT_REACH_NS / 2)
		return true;
	*recent = (struct scap_archive_recent_alert){ mark->key, mark->end_ns };
	return false;
}

void scap_archive_keeper_mark(struct scap_archive_keeper *keeper,
			      const struct scap_archive_flow_mark *mark)
{
	pthread_mutex_lock(&keeper->lock);
	if (keeper->pending_count < MOST_PENDING_MARKS && !is_repeated(keeper, mark))
		keeper->pending[keeper->pending_count++] = *mark;
	pthread_mutex_unlock(&keeper->lock);
}

void scap_archive_keeper_settle(struct scap_archive_keeper *keeper, uint64_t settled_ns)
{
	pthread_mutex_lock(&keeper->lock);
	keeper->settled_ns = settled_ns;
	pthread_mutex_unlock(&keeper->lock);
}

static void store_marks(struct scap_archive_keeper *keeper)
{
	struct scap_archive_flow_mark *list;
	struct scap_error unused;
	size_t count;

	pthread_mutex_lock(&keeper->lock);
	list = keeper->pending;
	count = keeper->pending_count;
	keeper->pending = keeper->storing;
	keeper->pending_count = 0;
	keeper->marked_ns = keeper->settled_ns;
	pthread_mutex_unlock(&keeper->lock);
	keeper->storing = list;
	keeper->stored_ms = scap_clock_ms();
	if (count && !keeper->marks.database)
		check_marks(keeper, open_marks(keeper, &unused));
	if (count && keeper->marks.database)
		check_marks(keeper, scap_archive_marks_add(&keeper->marks, list, count));
}

static bool note_step(struct scap_archive_keeper *keeper, bool ok)
{
	if (!ok && errno == ECANCELED)
		return false;
	if (!ok && !keeper->failure)
		scap_log(keeper->store->log, SCAP_LOG_WARNING, "cannot age archive %s: %m",
			 keeper->store->directory.path);
	keeper->failure = ok ? 0 : errno ?: EIO;
	return ok;
}

/* Sets output->contents if the step has made a segment. Returns false if it has done nothing. */
static bool take_step(struct scap_archive_keeper *keeper, uint64_t allowed,
		      struct scap_archive_output *output)
{
	struct scap_archive_store *store = keeper->store;
	struct scap_archive_limits limits = keeper->space->limits;
	struct scap_archive_ageing ageing = { .directory = &store->directory,
					      .marks = &keeper->marks,
					      .gives_up = &keeper->gives_up,
					      .log = store->log };
	struct scap_archive_step *step = &ageing.step;
	int64_t growth = 0;
	bool rewrites;

	store_marks(keeper);
	if (keeper->marks.database)
		check_marks(keeper, scap_archive_marks_load(&keeper->marks));
	limits.size = allowed;
	*step = scap_archive_schedule(&store->catalog, &limits, keeper->marked_ns);
	output->contents = NULL;
	if (step->action == SCAP_ARCHIVE_NOTHING)
		return false;
	ageing.segments = &store->catalog.list[step->first];
	ageing.id = keeper->next_id++;
	rewrites = step->action != SCAP_ARCHIVE_DELETE;
	if (rewrites && !scap_archive_age(&ageing, output)) {
		output->contents = NULL;
		if (errno != ENOSPC && errno != EDQUOT)
			return note_step(keeper, false);
		/* Only a deletion can make room without needing any. */
		*step = (struct scap_archive_step){ .action = SCAP_ARCHIVE_DELETE, .count = 1 };
		rewrites = false;
	}
	for (size_t i = 0; i < step->count; i++)
		growth -= (int64_t)store->catalog.list[step->first + i].summary.size;
	if (!note_step(keeper, scap_archive_store_replace(store, step,
							  rewrites ? &output->summary : NULL))) {
		scap_archive_contents_free(output->contents);
		output->contents = NULL;
		return false;
	}
	scap_archive_space_add(keeper->space, growth + (rewrites ? (int64_t)output->size : 0));
	review_space(keeper);
	return true;
}

/* The segments that this makes are read again for the index, later. It is rare. */
static bool make_room(struct scap_archive_keeper *keeper, uint32_t id, uint64_t bytes)
{
	while (scap_archive_store_has(keeper->store, id) &&
	       !scap_archive_space_set_aside(keeper->space, bytes)) {
		struct scap_archive_output output;
		uint64_t allowed;

		scap_archive_space_is_full(keeper->space, &allowed);
		if (!take_step(keeper, allowed, &output))
			return false;
		scap_archive_contents_free(output.contents);
	}
	return true;
}

/*
 * It frees the contents, which may be NULL. Returns false if it has found no room. A segment that
 * was made for a far larger archive is left to be searched by reading.
 */
static bool index_segment(struct scap_archive_keeper *keeper,
			  const struct scap_archive_summary *summary,
			  struct scap_archive_contents *contents)
{
	const struct scap_archive_limits *limits = &keeper->space->limits;
	struct scap_archive_postings postings = { 0 };
	uint32_t id = summary->id;
	bool has_postings =
		scap_archive_postings_make(contents, summary->origin.community_seed, &postings);
	uint64_t need = scap_archive_index_need(postings.count, limits->batch_size);
	bool has_room;

	has_postings &= need <= limits->size / SIZE_PER_MOST_INDEX_NEED;
	has_room = !has_postings || make_room(keeper, id, need);
	if (has_room)
		scap_archive_store_index(keeper->store, id, has_postings ? &postings : NULL,
					 limits->batch_size);
	free(postings.list);
	scap_archive_contents_free(contents);
	review_space(keeper);
	scap_archive_space_set_aside(keeper->space, 0);
	return has_room;
}

/* Returns false if the thread is to end, once it has nothing to do. */
static bool take_closed(struct scap_archive_keeper *keeper, bool waits)
{
	struct scap_archive_closed closed[SCAP_ARCHIVE_MOST_CLOSED];
	size_t count;
	bool goes_on;

	pthread_mutex_lock(&keeper->lock);
	if (waits && !keeper->closed_count && !keeper->has_ended)
		scap_condition_wait(&keeper->has_work, &keeper->lock, IDLE_MS);
	count = keeper->closed_count;
	memcpy(closed, keeper->closed, count * sizeof(*closed));
	keeper->closed_count = 0;
	goes_on = !keeper->has_ended;
	pthread_cond_signal(&keeper->has_room);
	pthread_mutex_unlock(&keeper->lock);
	for (size_t i = 0; i < count; i++)
		scap_archive_catalog_add(&keeper->store->catalog, &closed[i].segment);
	for (size_t i = 0; i < count; i++)
		index_segment(keeper, &closed[i].segment.summary, closed[i].contents);
	return goes_on;
}

/* Returns false if there is nothing that it can do now. */
static bool work(struct scap_archive_keeper *keeper)
{
	const struct scap_archive_segment *unindexed;
	struct scap_archive_output output;
	uint64_t allowed;

	review_space(keeper);
	if (scap_archive_space_is_full(keeper->space, &allowed)) {
		if (!take_step(keeper, allowed, &output))
			return false;
		if (output.contents)
			index_segment(keeper, &output.summary, output.contents);
		return true;
	}
	keeper->failure = 0;
	unindexed = scap_archive_store_unindexed(keeper->store);
	return unindexed &&
	       index_segment(keeper, &unindexed->summary,
			     scap_archive_store_scan(keeper->store, unindexed->summary.id));
}

void *scap_archive_keeper_run(void *argument)
{
	struct scap_archive_keeper *keeper = argument;
	bool has_worked = true, goes_on;

	if (!keeper->is_patient)
		scap_niceness_set(scap_niceness() + NICENESS_ABOVE_ENGINE);
	do {
		goes_on = take_closed(keeper, !has_worked);
		if (scap_clock_ms() - keeper->stored_ms >= IDLE_MS)
			store_marks(keeper);
		has_worked = !keeper->gives_up && work(keeper);
	} while (goes_on || has_worked);
	store_marks(keeper);
	return NULL;
}
