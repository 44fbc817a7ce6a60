/* SPDX-License-Identifier: GPL-2.0-only */
/* Writes an archive's packets as pcapng. */
#ifndef SCAP_TOOLS_ARCHIVE_EXPORT_H
#define SCAP_TOOLS_ARCHIVE_EXPORT_H

#include "tools/ctl/selection.h"

struct export_request {
	const char *archive;
	const char *path; /* - is standard output */
	const struct selection *selection;
	const char *expression; /* empty for none */
	bool omits_payload;
};

struct export_outcome {
	uint64_t packets; /* without any, nothing has been written */
	bool has_damage;
};

/* It says what the archive lacks, and what goes wrong. Returns the exit status of the latter. */
int export_write(const struct export_request *request, struct export_outcome *outcome);

#endif
