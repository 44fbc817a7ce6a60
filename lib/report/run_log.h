/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * LEDGER.runs (docs/formats.md): a line for each run, which the run keeps up to date in place.
 * Without it, a ledger with no record could mean a calm sensor, or none, or lost records.
 */
#ifndef SCAP_REPORT_RUN_LOG_H
#define SCAP_REPORT_RUN_LOG_H

#include <limits.h>
#include <sys/types.h>

#include "core/port.h"
#include "lib/base/message.h"

#define SCAP_RUN_LOG_SUFFIX ".runs"
#define SCAP_RUN_FILTER_SIZE 256

struct scap_run {
	uint64_t id;
	const char *source;
	const char *filter;  /* empty for none */
	const char *archive; /* NULL for none */
	uint64_t start_ns, end_ns, settled_ns;
	uint64_t records, last_record_ns;
	uint64_t truncated, rejected;
	uint64_t owed_flows, owed_bytes;
	uint16_t community_seed;
	bool live, running;
};

struct scap_run_log {
	int fd;		  /* -1 if there is none, and then nothing is written */
	int directory_fd; /* the ledger's */
	char name[NAME_MAX + sizeof(SCAP_RUN_LOG_SUFFIX)];
	size_t width; /* of the run's line; 0 until it has one */
	off_t at;
};

/*
 * Captures share a ledger if their sources differ in name. Two of one name could not be told
 * apart, and one would vouch for the other. So each locks the byte that stands for its name,
 * until it closes fd. Returns false if another capture has that byte.
 */
bool scap_run_log_lock(int fd, const char *source);
bool scap_run_log_is_locked(const char *ledger, const char *source);

/* A failure is only logged, since the ledger is of use without it. */
void scap_run_log_open(struct scap_run_log *log, int directory_fd, const char *ledger_name,
		       scap_log_fn *warn);
void scap_run_log_write(struct scap_run_log *log, const struct scap_run *run);
void scap_run_log_close(struct scap_run_log *log);

#endif
