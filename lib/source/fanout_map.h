/* SPDX-License-Identifier: GPL-2.0-only */
/* What the process tells the fanout program. It is mapped into the process. */
#ifndef SCAP_SOURCE_FANOUT_MAP_H
#define SCAP_SOURCE_FANOUT_MAP_H

#include "core/routing.h"
#include "lib/source/members.h"

/* The group's first socket keeps nothing, and the rings follow it. */
#define SCAP_FANOUT_SINK 0
#define SCAP_FANOUT_FIRST_RING 1

struct scap_fanout_map {
	struct scap_routes routes;
	struct scap_members members; /* here, all zeros lets nothing in */
	uint8_t link_header_len;     /* which the kernel has already taken off an arriving frame */
	uint8_t skips_outgoing;
	uint8_t joins_fragments;
	uint32_t doubtful_fragments[256];
};

#endif
