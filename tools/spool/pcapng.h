/* SPDX-License-Identifier: GPL-2.0-only */
/* Writes pcapng in this machine's byte order. Failures show in ferror(). */
#ifndef SCAP_TOOLS_SPOOL_PCAPNG_H
#define SCAP_TOOLS_SPOOL_PCAPNG_H

#include <stdio.h>

#include "core/frame.h"

void pcapng_write_section(FILE *out);

/* Interfaces are numbered from 0, in the order in which they are written. */
void pcapng_write_interface(FILE *out, const char *name, int datalink);
void pcapng_write_packet(FILE *out, uint32_t interface, const struct scap_frame *frame);

#endif
