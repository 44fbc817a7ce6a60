/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Chooses the statistics file and the ledger of a live capture whose user has named none. A name
 * is held by a lock, so it is free again however its sensor ends.
 */
#ifndef SCAP_REPORT_DEFAULT_FILES_H
#define SCAP_REPORT_DEFAULT_FILES_H

#include "lib/config/options.h"

/*
 * Sets options->stats_file, and returns that file, open and locked, or -1.
 * It first removes the files of sensors that are gone.
 */
int scap_default_stats_file_claim(struct scap_options *options, struct scap_error *error);

/* Sets options->ledger, and returns a descriptor that holds the name while it is open, or -1. */
int scap_default_ledger_claim(struct scap_options *options, struct scap_error *error);

#endif
