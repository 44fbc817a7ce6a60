/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What an engine's -T checks. A sensor may be running on the same interface and files, as another
 * user, so nothing is captured, attached, created or locked.
 */
#ifndef SCAP_FEED_RUN_PREFLIGHT_H
#define SCAP_FEED_RUN_PREFLIGHT_H

#include "lib/config/options.h"

/* A live source that knows its interfaces and link type, and can only be closed. NULL on failure.
 */
struct scap_source *scap_preflight_source(const struct scap_source_config *config,
					  struct scap_error *error);

/* Whether this user could write the files. As at a start, a default only earns a warning. */
bool scap_preflight_paths(const struct scap_options *options, bool live, scap_log_fn *log,
			  struct scap_error *error);

#endif
