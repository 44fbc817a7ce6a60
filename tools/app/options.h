/* SPDX-License-Identifier: GPL-2.0-only */
/* The command line. */
#ifndef SCAP_TOOLS_OPTIONS_H
#define SCAP_TOOLS_OPTIONS_H

#include "tools/app/app.h"

enum options_result { OPTIONS_RUN, OPTIONS_ANSWERED, OPTIONS_BAD };

enum options_result options_parse(const struct app *app, int argc, char **argv,
				  struct app_options *options);

/* The path of a source that is a file, otherwise NULL. */
const char *options_source_path(const struct app_options *options);

#endif
