/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/reinspect/second_look.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "tools/reinspect/pass.h"
#include "tools/reinspect/pause.h"
#include "tools/reinspect/spare.h"
#include "tools/reinspect/spools.h"

#define GZIP_FIRST_BYTE 0x1f

#define LEAST_REST_MS 1000
#define MOST_REST_MS 60000

/* SQLite locks other bytes of the file. */
#define LOCK_OFFSET ((off_t)1 << 62)

/* What a round has left unpaid. */
struct rest {
	uint64_t waiting;
	bool lacks_archive;
};

/* Returns a descriptor that holds the lock, or -1. */
static int claim_ledger(const char *ledger)
{
	struct flock byte = { .l_type = F_WRLCK, .l_start = LOCK_OFFSET, .l_len = 1 };
	char path[PATH_MAX + sizeof(LOOKS_SUFFIX)];
	int fd;

	snprintf(path, sizeof(path), "%s" LOOKS_SUFFIX, ledger);
	fd = open(path, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
	if (fd >= 0 && fcntl(fd, F_OFD_SETLK, &byte) == 0)
		return fd;
	if (errno == EAGAIN)
		ctl_say("another scapctl reinspect is at work on %s", ledger);
	else
		ctl_say("cannot lock %s: %m", path);
	if (fd >= 0)
		close(fd);
	return -1;
}

static bool is_first_of_its_archive(const struct job *job, size_t index)
{
	const char *archive = job_archive_of(job, &job->runs.list[index]);

	for (size_t i = 0; archive && i < index; i++)
		if (strcmp(job_archive_of(job, &job->runs.list[i]) ?: "", archive) == 0)
			return false;
	return archive;
}

static bool has_debts(const struct job *job, const char *archive, uint64_t *flows)
{
	bool has_any = false;

	for (size_t i = 0; i < job->runs.count; i++) {
		uint64_t run = job->runs.list[i].id;

		if (strcmp(job_archive_of(job, &job->runs.list[i]) ?: "", archive) != 0)
			continue;
		has_any |= scap_database_number(scap_database_query(
			job->looks,
			"SELECT 1 FROM debts INDEXED BY owed WHERE run = ? AND state = 0", "i",
			run));
		*flows += scap_database_number(scap_database_query(
			job->looks,
			"SELECT count(*) FROM debts INDEXED BY owed WHERE run = ? AND state = 0 AND kind = 0",
			"i", run));
	}
	return has_any;
}

static bool pay_archive(struct job *job, const char *archive, struct rest *rest)
{
	uint64_t flows = 0;
	bool ok = true;

	/* Its debts stay, since its disk may only be unmounted. */
	if (!job->archive && access(archive, F_OK) != 0 && errno == ENOENT) {
		if (!has_debts(job, archive, &flows))
			return true;
		rest->lacks_archive = true;
		if (!job->has_told_of_loss)
			ctl_print("%s is gone, with %" PRIu64
				  " flows that were owed; if it has moved, name it with --archive.",
				  archive, flows);
		return true;
	}
	for (size_t paid = 1; ok && paid && has_debts(job, archive, &(uint64_t){ 0 });) {
		while (pause_is_due() && pause_sleep(LEAST_REST_MS))
			continue;
		ok = !pause_is_told_to_end() && pass_run(job, archive, &paid);
		if (ok && paid)
			spare_update(job, archive);
		fflush(stdout);
	}
	if (ok)
		spare_update(job, archive);
	has_debts(job, archive, &rest->waiting);
	return ok;
}

static void report_rest(const struct job *job, struct rest rest)
{
	uint64_t unarchived = 0;

	if (!job->selection.source)
		has_debts(job, "", &unarchived);
	if (unarchived)
		ctl_print("%" PRIu64
			  " flows cannot have a second look, since their runs had no archive-dir.",
			  unarchived);
	if (rest.waiting)
		ctl_print("%" PRIu64 " flows are still owed: they go on, or have only just ended.",
			  rest.waiting);
	else if (!unarchived && !rest.lacks_archive)
		ctl_print("Nothing is owed.");
}

static bool do_round(struct job *job)
{
	struct rest rest = { 0 };
	bool ok, is_current;

	runs_free(&job->runs);
	job->runs = (struct runs){ 0 };
	/* First, since it must not count records that are written after the ledger was read. */
	runs_read(&job->runs, job->ledger, NULL);
	ok = is_current =
		debts_read_ledger(job->looks, job->ledger, &job->runs, job_logged_since_ns(job)) &&
		job_read_alerts(job);
	for (size_t i = 0; is_current && i < job->runs.count; i++)
		if (is_first_of_its_archive(job, i))
			ok &= pay_archive(job, job_archive_of(job, &job->runs.list[i]), &rest);
	job->has_told_of_loss = rest.lacks_archive;
	ok &= is_current && spools_inspect(job);
	if (ok && !job->follows && !pause_is_told_to_end())
		report_rest(job, rest);
	fflush(stdout);
	return ok;
}

static bool check_live_log(const char *path)
{
	int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	char first[64] = "";
	ssize_t len;

	if (fd < 0)
		return ctl_say(
			"cannot open the live engine's alerts, %s: %m; name them with --alerts",
			path);
	len = pread(fd, first, sizeof(first) - 1, 0);
	close(fd);
	return !len || *first == '{' || *first == GZIP_FIRST_BYTE || strstr(first, "  [") ||
	       strstr(first, " [**] [") ||
	       ctl_say("%s is neither an EVE log nor a fast log; have the live engine write one, and name it with --alerts",
		       path);
}

/* Without the live engine's alerts, every one of them would be written again. */
static bool check_live_alerts(const struct job *job)
{
	for (size_t i = 0; i < job->live_alerts.count; i++) {
		glob_t found;
		bool is_readable =
			glob(job->live_alerts.list[i], GLOB_NOCHECK, NULL, &found) == 0 &&
			check_live_log(found.gl_pathv[0]);

		globfree(&found);
		if (!is_readable)
			return false;
	}
	return job->live_alerts.count ||
	       ctl_say("the configuration writes alerts to no plain EVE, JSON or fast log that tells their flows; name the live "
		       "engine's with --alerts");
}

bool second_look_run(struct job *job)
{
	int claim = -1;
	bool ok = check_live_alerts(job) && (job->looks = looks_open_to_write(job->ledger)) &&
		  (claim = claim_ledger(job->ledger)) >= 0 && do_round(job);
	uint64_t rest_ms = SCAP_MIN(SCAP_MAX(job->delay_ms, LEAST_REST_MS), MOST_REST_MS);

	/* A service that fails at its start has a mistake to tell of. Later, it tries again. */
	while (ok && job->follows && pause_sleep(rest_ms))
		do_round(job);
	runs_free(&job->runs);
	sqlite3_close(job->looks);
	if (claim >= 0)
		close(claim);
	if (!pause_is_told_to_end())
		return ok;
	return job->follows || ctl_say("stopped; the next run goes on from here");
}
