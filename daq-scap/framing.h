/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Gives Ethernet headers to frames of the link types that Snort reads only in part: it takes all
 * of raw IP and loopback for IPv4, knows no SLL2, and knows SLL, Cisco HDLC and PPP only if it
 * was built to. PPP becomes PPPoE, which every build reads.
 */
#ifndef SCAP_DAQ_FRAMING_H
#define SCAP_DAQ_FRAMING_H

#include <linux/if_ether.h>

#include "core/decode.h"
#include "core/frame.h"

#define SCAP_FRAMING_MAX_LEN 262144 /* libpcap's limit, and so that of Snort's packet logs */

bool scap_framing_is_needed(enum scap_link link);

/* The result's data is in buffer. Its addresses are zero. */
struct scap_frame scap_framing_apply(enum scap_link link, const struct scap_frame *frame,
				     uint8_t buffer[SCAP_FRAMING_MAX_LEN]);

#endif
