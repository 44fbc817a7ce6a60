/* SPDX-License-Identifier: GPL-2.0-only */
/* A frame as a back end captured it. */
#ifndef SCAP_CORE_FRAME_H
#define SCAP_CORE_FRAME_H

#include "core/port.h"

#define SCAP_VLAN_TAG_LEN 4

enum {
	SCAP_FRAME_CHECKSUM_VALID = 1 << 0,	 /* the kernel or the card has checked it */
	SCAP_FRAME_CHECKSUM_UNFINISHED = 1 << 1, /* the sender left it to the card */
	SCAP_FRAME_TAG_RESTORED = 1 << 2,	 /* the kernel had stripped its outer VLAN tag */
	SCAP_FRAME_VERIFIED = 1 << 3,		 /* every checksum in it is known to be right */
	SCAP_FRAME_SCATTERED = 1 << 4, /* only its headers are at data, until it is fetched */
	/*
	 * Earlier packets of its flow were withheld, and its numbers fit the wire's windows. For a
	 * reset, its sequence number is exactly the next one.
	 */
	SCAP_FRAME_IN_STEP_AFTER_GAP = 1 << 5,
	/* More than payload was withheld, perhaps the starts of messages too. */
	SCAP_FRAME_AFTER_LOST_ANCHORS = 1 << 6,
	SCAP_FRAME_STRAY_TIME = 1 << 11, /* its time stamp is belied by those around it */
	/* The engine takes the packet whatever this checksum is. */
	SCAP_FRAME_ANY_IP_CHECKSUM = 1 << 8,
	SCAP_FRAME_ANY_TCP_CHECKSUM = 1 << 9,
	SCAP_FRAME_ANY_UDP_CHECKSUM = 1 << 10,
	SCAP_FRAME_ANY_CHECKSUM = SCAP_FRAME_ANY_IP_CHECKSUM | SCAP_FRAME_ANY_TCP_CHECKSUM |
				  SCAP_FRAME_ANY_UDP_CHECKSUM,
	SCAP_FRAME_CHECKSUM_TRUSTED = SCAP_FRAME_CHECKSUM_VALID | SCAP_FRAME_CHECKSUM_UNFINISHED,
};

struct scap_frame {
	const uint8_t *data;
	uint64_t time_ns;
	uint32_t captured_len;
	uint32_t wire_len;
	uint32_t flags;
};

#endif
