/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/report/stats_file.h"

#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/cutoff.h"
#include "lib/base/system.h"
#include "lib/report/flow_json.h"

#define FORMAT_VERSION 1
#define MAX_TEXT (16384 + 18 * PATH_MAX)
#define MOST_COSTLIEST 10

/* It names hosts, as the ledger does. */
#define MODE 0640

struct scap_stats_file {
	const struct scap_options *options;
	const struct scap_source *source;
	scap_log_fn *log;
	int directory_fd;
	int fd; /* the file that now has the name */
	bool failing;
	char name[NAME_MAX + 1];
	char temporary[NAME_MAX + 1];
	char ledger[PATH_MAX]; /* as seen from outside a chroot; empty for none */
};

static bool open_file(struct scap_stats_file *file, const char *path, struct scap_error *error)
{
	const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
	char directory[PATH_MAX];
	struct stat status;

	if (strlen(path) >= sizeof(directory) ||
	    strlen(name) + sizeof("..new") > sizeof(file->name))
		return scap_fail(error, "stats-file %.80s...: the name is too long", path);
	/* Replacing it must not destroy a device, a pipe or a link. */
	if (lstat(path, &status) == 0 && !S_ISREG(status.st_mode))
		return scap_fail(error, "stats-file %s is not a regular file", path);
	snprintf(directory, sizeof(directory), "%s", path);
	snprintf(file->name, sizeof(file->name), "%s", name);
	snprintf(file->temporary, sizeof(file->temporary), ".%s.new", name);
	file->directory_fd = open(dirname(directory), O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (file->directory_fd >= 0 && file->fd < 0)
		file->fd = openat(file->directory_fd, name,
				  O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, MODE);
	if (file->directory_fd < 0 || file->fd < 0)
		return scap_fail(error, "cannot open stats-file %s: %m", path);
	/* The lock keeps other sensors from taking the name by default: see default_files.c. */
	flock(file->fd, LOCK_EX | LOCK_NB);
	return true;
}

struct scap_stats_file *scap_stats_file_open(const struct scap_options *options,
					     const struct scap_source *source, int claim,
					     scap_log_fn *log, struct scap_error *error)
{
	struct scap_stats_file *file = malloc(sizeof(*file));

	if (!file) {
		if (claim >= 0)
			close(claim);
		scap_fail(error, "out of memory");
		return NULL;
	}
	*file = (struct scap_stats_file){
		.options = options, .source = source, .log = log, .directory_fd = -1, .fd = claim
	};
	if (!options->ledger || !realpath(options->ledger, file->ledger))
		file->ledger[0] = '\0';
	if (open_file(file, options->stats_file, error))
		return file;
	scap_stats_file_close(file);
	return NULL;
}

void scap_stats_file_close(struct scap_stats_file *file)
{
	if (!file)
		return;
	if (file->fd >= 0)
		close(file->fd);
	if (file->directory_fd >= 0)
		close(file->directory_fd);
	free(file);
}

static void put_counters(struct scap_json *json, const struct scap_counters *counters, bool dry_run)
{
	scap_json_number(json, "seen", counters->seen);
	for (enum scap_outcome outcome = 0; outcome < SCAP_OUTCOMES; outcome++)
		scap_json_number(json, scap_outcome_name(outcome),
				 scap_counters_total(counters, outcome));
	scap_json_number(json, "queued", counters->queued);
	for (enum scap_outcome outcome = 0; outcome < SCAP_OUTCOMES; outcome++) {
		char key[32];

		snprintf(key, sizeof(key), "%s_by", scap_outcome_name(outcome));
		scap_json_open(json, key, '{');
		for (enum scap_reason reason = 0; reason < SCAP_REASONS; reason++)
			if (scap_reason_outcome(reason) == outcome)
				scap_json_number(json, scap_reason_name(reason),
						 counters->by_reason[reason]);
		scap_json_close(json, '}');
	}
	if (dry_run) {
		scap_json_open(json, "dry_run", '{');
		for (enum scap_outcome outcome = SCAP_FILTERED; outcome <= SCAP_SHED; outcome++)
			scap_json_number(json, scap_outcome_name(outcome),
					 counters->dry_run[outcome]);
		scap_json_close(json, '}');
	}
	scap_json_number(json, "kernel_dropped", counters->kernel_dropped);
	scap_json_number(json, "truncated", counters->truncated);
	scap_json_number(json, "flows", counters->flows);
	scap_json_number(json, "flows_evicted", counters->flows_evicted);
	scap_json_number(json, "paged", counters->paged);
	scap_json_number(json, "deferred", counters->deferred);
	scap_json_number(json, "flows_deferred", counters->flows_deferred);
	scap_json_number(json, "sources_marked", counters->sources_marked);
	scap_json_number(json, "rescues", counters->rescues);
	scap_json_number(json, "rescues_refused", counters->rescues_refused);
	scap_json_number(json, "flows_shortened", counters->flows_shortened);
	scap_json_number(json, "flows_passed_over", counters->flows_passed_over);
	scap_json_number(json, "resumptions", counters->resumptions);
	scap_json_number(json, "promotions", counters->promotions);
}

static void put_costliest(struct scap_json *json, const struct scap_costliest *costliest,
			  bool flows, uint16_t community_seed)
{
	const struct scap_tally *tally = flows ? costliest->flows : costliest->clients;

	scap_json_open(json, flows ? "costliest_flows" : "costliest_sources", '[');
	for (int i = 0; i < MOST_COSTLIEST && tally[i].work; i++) {
		uint64_t share = tally[i].work * 1000 / costliest->total;

		if (!share)
			break;
		scap_json_open(json, NULL, '{');
		if (flows)
			scap_json_flow(json, &tally[i].key, tally[i].client, community_seed);
		else
			scap_json_client(json, &tally[i].key);
		scap_json_number(json, "permille", share);
		scap_json_close(json, '}');
	}
	scap_json_close(json, ']');
}

/* A starting sensor reads the flags from the file's opening, so they come before any long text. */
static void put_sensor(struct scap_json *json, const struct scap_stats_file *file, bool running)
{
	const struct scap_options *options = file->options;

	scap_json_bool(json, "running", running);
	scap_json_bool(json, "default_file", options->default_stats_file);
	scap_json_bool(json, "transient", options->host.transient);
	scap_json_number(json, "pid", (uint64_t)getpid());
	if (options->host.program)
		scap_json_string(json, "program", options->host.program);
	if (*file->ledger)
		scap_json_string(json, "ledger", file->ledger);
}

static void put_archive(struct scap_json *json, const struct scap_archive_status *archive)
{
	if (!archive->path)
		return;
	scap_json_string(json, "archive", archive->path);
	scap_json_number(json, "archive_size", archive->size);
	scap_json_number(json, "archive_bytes", archive->bytes);
	if (archive->start_ns)
		scap_json_time(json, "archive_start", archive->start_ns);
	scap_json_number(json, "archived", archive->written);
	scap_json_number(json, "archive_missed", archive->missed);
	scap_json_bool(json, "archive_fails", archive->failure);
}

static bool overwrite(int fd, const struct scap_json *json)
{
	return pwrite(fd, json->text, json->len, 0) == (ssize_t)json->len &&
	       ftruncate(fd, (off_t)json->len) == 0;
}

static bool replace(struct scap_stats_file *file, const struct scap_json *json)
{
	int directory = file->directory_fd, fd;

	unlinkat(directory, file->temporary, 0);
	fd = openat(directory, file->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, MODE);
	if (fd < 0)
		return false;
	flock(fd, LOCK_EX | LOCK_NB);
	if (!overwrite(fd, json) ||
	    renameat(directory, file->temporary, directory, file->name) != 0) {
		unlinkat(directory, file->temporary, 0);
		close(fd);
		return false;
	}
	close(file->fd);
	file->fd = fd;
	return true;
}

void scap_stats_file_write(struct scap_stats_file *file, const struct scap_report *report)
{
	const struct scap_status *status = &report->status;
	const struct scap_options *options = file->options;
	char text[MAX_TEXT];
	struct scap_json json = SCAP_JSON_ON(text);
	bool written;

	scap_json_open(&json, NULL, '{');
	scap_json_number(&json, "version", FORMAT_VERSION);
	scap_json_time(&json, "time", report->time_ns);
	put_sensor(&json, file, report->running);
	scap_json_string(&json, "source", file->options->interface);
	scap_json_string(&json, "backend", file->source->backend);
	scap_json_bool(&json, "kernel_filter", file->source->cut_filter);
	scap_json_bool(&json, "link_up", report->link_up);
	scap_json_number(&json, "link_errors", report->link_errors);
	put_counters(&json, &status->counters, file->options->dry_run);
	scap_json_number(&json, "step", status->step);
	scap_json_string(&json, "head_depth", scap_depth_name(status->depth));
	if (status->cutoff == SCAP_NO_CUTOFF)
		scap_json_null(&json, "cutoff");
	else
		scap_json_number(&json, "cutoff", (uint64_t)status->cutoff);
	scap_json_number(&json, "backlog_bytes", status->backlog_bytes);
	scap_json_number(&json, "backlog_ms", status->backlog_ms);
	scap_json_number(&json, "spool_packets", status->spool_packets);
	scap_json_number(&json, "spool_bytes", status->spool_bytes);
	scap_json_number(&json, "deferred_packets", status->deferred_packets);
	scap_json_number(&json, "watchdog_low_us", status->watchdog_low_ns / 1000);
	scap_json_number(&json, "literals", status->literals);
	scap_json_number(&json, "literals_demoted", status->literals_demoted);
	scap_json_number(&json, "episodes", report->episodes);
	scap_json_number(&json, "memory_bytes", options->memory - scap_options_ring_size(options));
	scap_json_string(&json, "cost_measure",
			 options->watchdog && file->source->live ? "cpu" : "bytes");
	put_archive(&json, &report->archive);
	put_costliest(&json, &report->costliest, true, (uint16_t)options->community_seed);
	put_costliest(&json, &report->costliest, false, 0);
	scap_json_finish(&json);

	written = replace(file, &json) || overwrite(file->fd, &json);
	if (!written && !file->failing)
		scap_log(file->log, SCAP_LOG_WARNING, "cannot write stats-file %s: %m",
			 file->options->stats_file);
	file->failing = !written;
}
