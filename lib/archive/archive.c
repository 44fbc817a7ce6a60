/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/archive/archive.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/archive/recorder.h"
#include "lib/base/system.h"

#define PATIENCE_MS 5000

struct scap_archive {
	struct scap_archive_config config;
	struct scap_archive_store store;
	struct scap_archive_space space;
	struct scap_archive_queue queue;
	struct scap_archive_keeper keeper;
	struct scap_archive_recorder recorder;
	struct scap_archive_lane *lanes;
	pthread_t keeper_thread, recorder_thread;
	bool has_space, keeper_runs, recorder_runs;
	bool disk_hangs;
};

static size_t lanes_size(const struct scap_archive *archive)
{
	return archive->config.lanes * sizeof(*archive->lanes);
}

struct scap_archive *scap_archive_open(const struct scap_archive_config *config,
				       struct scap_error *error)
{
	struct scap_archive *archive = calloc(1, sizeof(*archive));
	bool ok;

	if (!archive) {
		scap_fail(error, "out of memory");
		return NULL;
	}
	archive->config = *config;
	archive->store.log = config->log;
	archive->lanes = scap_memory_reserve_small(lanes_size(archive));
	ok = scap_archive_queue_init(&archive->queue, config->lanes);
	ok &= scap_archive_keeper_init(&archive->keeper);
	if (scap_archive_directory_claim(&archive->store.directory, config->path, error) &&
	    ((ok && archive->lanes) || scap_fail(error, "out of memory")))
		return archive;
	scap_archive_close(archive);
	return NULL;
}

/* Leaving the size out must not age what is there. */
static uint64_t settle_size(const struct scap_archive *archive)
{
	const struct scap_archive_catalog *catalog = &archive->store.catalog;
	uint64_t held = scap_archive_store_index_size(&archive->store), disk_size;
	uint64_t free = scap_archive_directory_free(&archive->store.directory, &disk_size);
	uint64_t size = archive->config.size, most = SCAP_ARCHIVE_LEAST_SIZE;

	for (size_t i = 0; i < catalog->count; i++)
		held += catalog->list[i].summary.size;
	if (size)
		return disk_size ? SCAP_MIN(size, SCAP_MAX(disk_size, most)) : size;
	size = SCAP_MAX((held + free) / 2, most);
	for (; size < held + scap_archive_space_overhead(size); size += size / 64)
		continue;
	return size;
}

/* A flow that has been sampled in the old segments is then sampled in the new ones too. */
static uint64_t settle_salt(const struct scap_archive_catalog *catalog, uint64_t drawn)
{
	for (size_t i = catalog->count; i--;)
		if (catalog->list[i].state == SCAP_SEGMENT_SOUND)
			return catalog->list[i].summary.salt;
	return drawn;
}

static void set_up_lanes(struct scap_archive *archive, const struct scap_hash_secret *secret)
{
	const struct scap_archive_config *config = &archive->config;

	for (uint32_t i = 0; i < config->lanes; i++) {
		struct scap_archive_lane *lane = &archive->lanes[i];

		lane->wants_tails = true;
		lane->queue = &archive->queue;
		lane->number = i;
		lane->chunk_size = archive->space.limits.chunk_size;
		lane->head = config->head;
		lane->waits = !config->live;
		lane->secret = *secret;
		lane->ticked_ns = archive->recorder.settled_ns;
		scap_archive_decoder_set(&lane->decoder, &config->origin);
	}
}

bool scap_archive_start(struct scap_archive *archive, struct scap_error *error)
{
	const struct scap_archive_config *config = &archive->config;
	struct scap_archive_keeper *keeper = &archive->keeper;
	struct scap_archive_limits limits;
	struct scap_hash_secret secret, salt;

	if (faccessat(archive->store.directory.fd, ".", W_OK | X_OK, AT_EACCESS) != 0)
		return scap_fail(
			error,
			"cannot write to archive %s: %m; it must belong to the user that the "
			"engine runs as",
			archive->store.directory.path);
	if (!scap_secret_draw(&secret, error) || !scap_secret_draw(&salt, error) ||
	    !scap_archive_store_open(&archive->store, error))
		return false;
	limits = scap_archive_limits_for(settle_size(archive));
	scap_archive_space_init(&archive->space, &limits);
	archive->has_space = true;
	keeper->store = &archive->store;
	keeper->space = &archive->space;
	keeper->is_patient = !config->live;
	if (!scap_archive_keeper_open(keeper, error))
		return false;
	archive->recorder.queue = &archive->queue;
	archive->recorder.keeper = keeper;
	archive->recorder.strategy = config->strategy;
	archive->recorder.origin = config->origin;
	archive->recorder.salt = settle_salt(&archive->store.catalog, salt.word[0]);
	archive->recorder.settled_ns = config->live ? scap_clock_ns(CLOCK_REALTIME) : 0;
	set_up_lanes(archive, &secret);
	archive->keeper_runs = scap_thread_start(&archive->keeper_thread, "scap-age",
						 scap_archive_keeper_run, keeper, error);
	archive->recorder_runs =
		archive->keeper_runs &&
		scap_thread_start(&archive->recorder_thread, "scap-archive",
				  scap_archive_recorder_run, &archive->recorder, error);
	return archive->recorder_runs;
}

struct scap_archive_lane *scap_archive_lane(struct scap_archive *archive, uint32_t number)
{
	return &archive->lanes[number];
}

void scap_archive_mark(struct scap_archive *archive, struct scap_archive_flow_mark mark)
{
	mark.key = scap_archive_key(&mark.key);
	if (archive)
		scap_archive_keeper_mark(&archive->keeper, &mark);
}

void scap_archive_settle(struct scap_archive *archive, uint64_t settled_ns)
{
	if (archive)
		scap_archive_keeper_settle(&archive->keeper, settled_ns);
}

void scap_archive_status(struct scap_archive *archive, struct scap_archive_status *status)
{
	*status = (struct scap_archive_status){ 0 };
	if (!archive || !archive->has_space)
		return;
	*status = (struct scap_archive_status){
		.path = archive->store.directory.path,
		.size = archive->space.limits.size,
		.bytes = scap_archive_space_held(&archive->space),
		.start_ns = archive->keeper.start_ns,
		.written = archive->queue.written,
		.missed = archive->queue.missed,
		.cause = archive->queue.last_cause,
		.failure = archive->recorder.failure ?: archive->keeper.failure,
	};
}

static bool join(const struct scap_archive *archive, pthread_t thread)
{
	return archive->config.live ? scap_thread_join(thread, PATIENCE_MS) :
				      pthread_join(thread, NULL) == 0;
}

static void note_hang(struct scap_archive *archive)
{
	archive->disk_hangs = true;
	scap_log(archive->config.log, SCAP_LOG_WARNING, "the disk of archive %s does not answer",
		 archive->store.directory.path);
}

void scap_archive_drain(struct scap_archive *archive)
{
	if (!archive || !archive->recorder_runs)
		return;
	archive->recorder_runs = false;
	scap_archive_queue_end(&archive->queue);
	if (!(archive->config.live && archive->recorder.failure) &&
	    join(archive, archive->recorder_thread))
		return;
	archive->recorder.gives_up = true;
	if (!join(archive, archive->recorder_thread))
		note_hang(archive);
}

void scap_archive_finish(struct scap_archive *archive)
{
	scap_archive_drain(archive);
	if (!archive || !archive->keeper_runs || archive->disk_hangs)
		return;
	archive->keeper_runs = false;
	scap_archive_keeper_end(&archive->keeper);
	if (!join(archive, archive->keeper_thread)) {
		note_hang(archive);
		return;
	}
	/* An engine may exit without closing its capture, and that would leave SQLite's logs. */
	scap_archive_marks_close(&archive->keeper.marks);
	scap_archive_store_close(&archive->store);
}

void scap_archive_close(struct scap_archive *archive)
{
	scap_archive_finish(archive);
	/* A thread that is stuck on the disk may yet come back to any of it. */
	if (!archive || archive->disk_hangs)
		return;
	scap_archive_keeper_destroy(&archive->keeper);
	scap_archive_queue_destroy(&archive->queue);
	if (archive->has_space)
		scap_archive_space_destroy(&archive->space);
	scap_archive_store_close(&archive->store);
	scap_archive_directory_close(&archive->store.directory);
	scap_memory_release(archive->lanes, lanes_size(archive));
	free(archive);
}
