/* SPDX-License-Identifier: GPL-2.0-only */
/* Writes archived packets as pcapng, with an interface for each source and link type. */
#ifndef SCAP_TOOLS_ARCHIVE_INTERFACES_H
#define SCAP_TOOLS_ARCHIVE_INTERFACES_H

#include <stdio.h>

#include "lib/archive/format.h"

#define INTERFACES_MOST 64

/* All zeros at first. */
struct interfaces {
	struct scap_archive_origin list[INTERFACES_MOST];
	uint32_t count;
};

/* comment may be NULL. Returns false, and says why, if there are too many interfaces. */
bool interfaces_put_packet(struct interfaces *interfaces, FILE *out,
			   const struct scap_archive_origin *origin, const struct scap_frame *frame,
			   const char *comment);

#endif
