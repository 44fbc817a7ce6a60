/* SPDX-License-Identifier: GPL-2.0-only */
/* Cuts a frame down to its headers. */
#ifndef SCAP_TOOLS_ARCHIVE_HEADERS_H
#define SCAP_TOOLS_ARCHIVE_HEADERS_H

#include "core/decode.h"
#include "core/frame.h"
#include "lib/archive/format.h"

#define HEADERS_MOST 2048
#define ICMP_HEADER_LEN 8
#define FRAGMENT_HEADER_LEN 8

/* For a packet that has hosts but no flow, such as a later fragment. */
uint32_t headers_ip_end(const struct scap_frame *frame, const struct scap_packet *packet);

/* The frame then points to the copy. When in doubt it ends sooner, so that no payload is in it. */
void headers_keep(struct scap_frame *frame, const struct scap_archive_origin *origin,
		  const struct scap_packet *packet, uint8_t copy[HEADERS_MOST]);

#endif
