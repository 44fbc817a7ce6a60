/* SPDX-License-Identifier: GPL-2.0-only */
/* Where a frame's headers end. */
#ifndef SCAP_TOOLS_ARCHIVE_HEADERS_H
#define SCAP_TOOLS_ARCHIVE_HEADERS_H

#include "core/frame.h"
#include "core/packet.h"

/* For a packet that has hosts but no flow, such as a later fragment. */
uint32_t headers_ip_end(const struct scap_frame *frame, const struct scap_packet *packet);

/* When in doubt it ends sooner, so that no payload lies within. */
uint32_t headers_len(const struct scap_frame *frame, const struct scap_packet *packet);

#endif
