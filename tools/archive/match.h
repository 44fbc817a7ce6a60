/* SPDX-License-Identifier: GPL-2.0-only */
/* Judges an archived packet by a selection's hosts, ports, alert and Community ID. */
#ifndef SCAP_TOOLS_ARCHIVE_MATCH_H
#define SCAP_TOOLS_ARCHIVE_MATCH_H

#include "core/frame.h"
#include "tools/ctl/selection.h"

#define MATCH_RECENT_FLOWS 4096

/* Zero it, and set the selection. */
struct match {
	const struct selection *selection;
	/* These spare most packets the SHA-1 of a Community ID. */
	struct match_flow {
		union scap_flow_key key;
		uint16_t seed;
		bool has_id;
	} recent[MATCH_RECENT_FLOWS];
};

bool match_packet(struct match *match, uint16_t seed, const struct scap_frame *frame,
		  const struct scap_packet *packet);

#endif
