/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/report/run_log.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

#include "lib/base/json.h"
#include "lib/base/log_file.h"

#define FORMAT_VERSION 1

/* For the numbers to grow into. */
#define SLACK 80

/* The start of a line, up to and including the run's id. */
#define MOST_LABEL 64

static int open_file(const struct scap_run_log *log)
{
	const int flags = O_RDWR | O_CREAT | O_CLOEXEC | O_NONBLOCK;
	int fd = scap_file_open_in(log->directory_fd, log->name, flags | O_EXCL, 0640);

	if (fd < 0)
		return scap_file_open_in(log->directory_fd, log->name, flags, 0640);
	scap_file_give_away(fd, log->directory_fd);
	return fd;
}

static struct flock byte_of(const char *source)
{
	return (struct flock){ .l_type = F_WRLCK,
			       .l_start = (off_t)(XXH3_64bits(source, strlen(source)) >> 2),
			       .l_len = 1 };
}

bool scap_run_log_lock(int fd, const char *source)
{
	struct flock byte = byte_of(source);

	return fcntl(fd, F_OFD_SETLK, &byte) == 0;
}

bool scap_run_log_is_locked(const char *ledger, const char *source)
{
	char path[PATH_MAX + sizeof(SCAP_RUN_LOG_SUFFIX)];
	struct flock byte = byte_of(source);
	bool is_locked;
	int fd;

	snprintf(path, sizeof(path), "%s" SCAP_RUN_LOG_SUFFIX, ledger);
	fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	is_locked = fd >= 0 && fcntl(fd, F_OFD_GETLK, &byte) == 0 && byte.l_type != F_UNLCK;
	if (fd >= 0)
		close(fd);
	return is_locked;
}

void scap_run_log_open(struct scap_run_log *log, int directory_fd, const char *ledger_name,
		       scap_log_fn *warn)
{
	*log = (struct scap_run_log){ .directory_fd = directory_fd };
	snprintf(log->name, sizeof(log->name), "%s" SCAP_RUN_LOG_SUFFIX, ledger_name);
	log->fd = open_file(log);
	if (log->fd < 0)
		scap_log(warn, SCAP_LOG_WARNING,
			 "cannot open %s beside the ledger: %m; scapctl cannot vouch for this run",
			 log->name);
}

/* The file may have been deleted, edited or rotated along with the ledger. */
static void find_line(struct scap_run_log *log, const char *label, size_t len)
{
	char found[MOST_LABEL];
	int fd = scap_file_has_name(log->fd, log->directory_fd, log->name) ? -1 : open_file(log);

	if (fd >= 0) {
		close(log->fd);
		log->fd = fd;
	}
	if (pread(log->fd, found, len, log->at) != (ssize_t)len || memcmp(found, label, len) != 0)
		log->width = 0;
}

/* Appending is what gives each of several captures a place of its own. */
static void claim_line(struct scap_run_log *log, const char *text, size_t width)
{
	ssize_t written;

	fcntl(log->fd, F_SETFL, O_APPEND);
	scap_file_end_line(log->fd, log->directory_fd, log->name);
	written = write(log->fd, text, width);
	fcntl(log->fd, F_SETFL, 0);
	if (written <= 0)
		return;
	log->at = lseek(log->fd, 0, SEEK_CUR) - written;
	log->width = width;
}

static void put_state(struct scap_json *json, const struct scap_run *run)
{
	scap_json_string(json, "source", run->source);
	scap_json_bool(json, "live", run->live);
	scap_json_bool(json, "running", run->running);
	scap_json_time(json, "start", run->start_ns);
	scap_json_time(json, "end", run->end_ns + 999);
	scap_json_time(json, "settled", run->running ? run->settled_ns : run->end_ns + 999);
	scap_json_number(json, "records", run->records);
	scap_json_time(json, "last_record", run->last_record_ns);
	scap_json_number(json, "truncated", run->truncated);
	scap_json_number(json, "rejected", run->rejected);
	scap_json_number(json, "owed_flows", run->owed_flows);
	scap_json_number(json, "owed_bytes", run->owed_bytes);
	if (run->archive)
		scap_json_string(json, "archive", run->archive);
	if (*run->filter)
		scap_json_string(json, "filter", run->filter);
	scap_json_number(json, "community_id_seed", run->community_seed);
}

void scap_run_log_write(struct scap_run_log *log, const struct scap_run *run)
{
	char text[1024 + 6 * (2 * PATH_MAX + SCAP_RUN_FILTER_SIZE)];
	struct scap_json json = { .text = text, .size = sizeof(text) - SLACK };
	size_t width;

	if (log->fd < 0)
		return;
	scap_json_open(&json, NULL, '{');
	scap_json_number(&json, "version", FORMAT_VERSION);
	scap_json_number(&json, "run", run->id);
	find_line(log, text, json.len);
	put_state(&json, run);
	scap_json_close(&json, '}');
	if (json.overflowed)
		return;
	/* Readers take a run's latest line. */
	if (json.len >= log->width)
		log->width = 0;
	width = log->width ? log->width : json.len + SLACK;
	memset(text + json.len, ' ', width - json.len);
	text[width - 1] = '\n';
	/* A line that is out of date only vouches for less, and the next second tries again. */
	if (!log->width)
		claim_line(log, text, width);
	else if (pwrite(log->fd, text, width, log->at) < 0)
		return;
}

void scap_run_log_close(struct scap_run_log *log)
{
	if (log->fd >= 0)
		close(log->fd);
}
