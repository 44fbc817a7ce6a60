/* SPDX-License-Identifier: GPL-2.0-only */
/* Writes packets as pcapng. Failures show in ferror(). */
#ifndef SCAP_TOOLS_CTL_CAPTURE_FILE_H
#define SCAP_TOOLS_CTL_CAPTURE_FILE_H

#include <stdio.h>

#include "lib/base/pcapng.h"

#define CAPTURE_MOST_COMMENT 4096

/* No capture yields a longer one, and neither libpcap nor Wireshark would read it. */
#define CAPTURE_MOST_FRAME (256 * 1024U)
#define CAPTURE_MOST_BLOCK (CAPTURE_MOST_FRAME + CAPTURE_MOST_COMMENT + 2 * SCAP_PCAPNG_MOST_FIELDS)

/* Returns false, and says why, if that would be a terminal. "-" is standard output. */
bool capture_file_may_write(const char *path);

/* As a message calls it. */
const char *capture_file_name(const char *path);

/* Empties or creates a file that only its owner may read. Returns NULL and sets errno on failure.
 */
FILE *capture_file_create(const char *path);

/* Each comment may be NULL. */
void capture_file_put_section(FILE *out, const char *comment);
void capture_file_put_interface(FILE *out, const char *name, int datalink);
void capture_file_put_packet(FILE *out, uint32_t interface, const struct scap_frame *frame,
			     const char *comment);

#endif
