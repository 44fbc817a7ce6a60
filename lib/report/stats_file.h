/* SPDX-License-Identifier: GPL-2.0-only */
/* The statistics file (docs/formats.md). It belongs to one thread at a time. */
#ifndef SCAP_REPORT_STATS_FILE_H
#define SCAP_REPORT_STATS_FILE_H

#include "lib/archive/archive.h"
#include "lib/config/options.h"
#include "lib/report/costliest.h"
#include "lib/report/counters.h"

struct scap_report {
	uint64_t time_ns; /* read first, so that the counters are no older than it says */
	struct scap_status status;
	struct scap_costliest costliest;    /* sorted */
	struct scap_archive_status archive; /* without a path if there is none */
	uint64_t episodes, link_errors;
	bool running, link_up;
};

struct scap_stats_file;

/*
 * Holds on to the file and its directory, so that a chroot or a new user does not matter.
 * claim is the file if it is open already, and otherwise -1. It is taken over, also on failure.
 */
struct scap_stats_file *scap_stats_file_open(const struct scap_options *options,
					     const struct scap_source *source, int claim,
					     scap_log_fn *log, struct scap_error *error);

void scap_stats_file_write(struct scap_stats_file *file, const struct scap_report *report);

/* file may be NULL. */
void scap_stats_file_close(struct scap_stats_file *file);

#endif
