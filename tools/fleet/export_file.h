/* SPDX-License-Identifier: GPL-2.0-only */
/* Where an export goes. Only a whole one gets the name that was asked for. */
#ifndef SCAP_TOOLS_FLEET_EXPORT_FILE_H
#define SCAP_TOOLS_FLEET_EXPORT_FILE_H

#include <limits.h>

#include "tools/ctl/capture_file.h"

#define EXPORT_PARTIAL_SUFFIX ".partial"

struct export_file {
	const char *path; /* - is standard output */
	char written[PATH_MAX];
	FILE *out;
};

/* Both say why they fail. */
bool export_file_open(struct export_file *file, const char *path, const char *comment);

/* One that is not whole ends in the middle of a block, so that every reader says so too. */
bool export_file_close(struct export_file *file, bool is_whole);

#endif
