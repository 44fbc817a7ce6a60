/* SPDX-License-Identifier: GPL-2.0-only */
/* Puts in order what a writer has left that was killed. */
#ifndef SCAP_ARCHIVE_RECOVERY_H
#define SCAP_ARCHIVE_RECOVERY_H

#include "lib/archive/catalog.h"

/*
 * Deletes what ageing had begun or had replaced, and closes the segments that were open. It fails
 * for an archive that a later release has written to.
 */
bool scap_archive_recover(const struct scap_archive_directory *directory,
			  struct scap_archive_catalog *catalog, scap_log_fn *log,
			  struct scap_error *error);

#endif
