/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef SCAP_FEED_TCP_SYN_OPTIONS_H
#define SCAP_FEED_TCP_SYN_OPTIONS_H

#include "core/packet.h"

#define SCAP_DEFAULT_MSS 536
#define SCAP_MAX_WINDOW_SHIFT 14

struct scap_syn_options {
	uint32_t timestamp;
	uint16_t mss;
	uint8_t window_scale; /* 1 more than the shift; 0 if it offers none */
	bool has_timestamps;
	bool malformed; /* or repeated; what follows that option has not been read */
};

/* The whole TCP header must have been captured. */
struct scap_syn_options scap_syn_options_read(const uint8_t *frame,
					      const struct scap_packet *layout);

#endif
