/* SPDX-License-Identifier: GPL-2.0-only */
/* Writes what is to be kept of some segments as a new one. The caller then deletes them. */
#ifndef SCAP_ARCHIVE_AGEING_H
#define SCAP_ARCHIVE_AGEING_H

#include <stdatomic.h>

#include "lib/archive/marks.h"
#include "lib/archive/output.h"
#include "lib/archive/schedule.h"

struct scap_archive_ageing {
	const struct scap_archive_directory *directory;
	const struct scap_archive_segment *segments; /* the step's */
	struct scap_archive_step step;
	const struct scap_archive_marks *marks;
	const atomic_bool *gives_up;
	scap_log_fn *log;
	uint32_t id;
};

/*
 * Leaves the output closed, under SCAP_ARCHIVE_DRAFT_NAME. On failure it sets errno, and leaves
 * nothing.
 */
bool scap_archive_age(const struct scap_archive_ageing *ageing, struct scap_archive_output *output);

#endif
