/* SPDX-License-Identifier: GPL-2.0-only */
/* Writes packets as pcapng. Failures show in ferror(). */
#ifndef SCAP_TOOLS_CTL_CAPTURE_FILE_H
#define SCAP_TOOLS_CTL_CAPTURE_FILE_H

#include <stdio.h>

#include "core/frame.h"

#define CAPTURE_MOST_COMMENT 4096

/* Returns false, and says why, if that would be a terminal. "-" is standard output. */
bool capture_file_may_write(const char *path);

/* Empties or creates a file that only its owner may read. Returns NULL and sets errno on failure.
 */
FILE *capture_file_create(const char *path);

/* Each comment may be NULL. */
void capture_file_put_section(FILE *out, const char *comment);
void capture_file_put_interface(FILE *out, const char *name, int datalink);
void capture_file_put_packet(FILE *out, uint32_t interface, const struct scap_frame *frame,
			     const char *comment);

#endif
