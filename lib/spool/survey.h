/* SPDX-License-Identifier: GPL-2.0-only */
/* Looks at what a spool file holds, by its block headers alone. */
#ifndef SCAP_SPOOL_SURVEY_H
#define SCAP_SPOOL_SURVEY_H

#include "lib/source/source.h"
#include "lib/spool/format.h"

struct scap_spool_survey {
	struct scap_spool_header header; /* zeroed for an empty file */
	struct scap_span packets;
	uint64_t slots; /* in the file, with or without a block */
};

/* fd is not open for direct I/O. path is for the message. */
bool scap_spool_survey(int fd, const char *path, struct scap_spool_survey *survey,
		       struct scap_error *error);

#endif
