/* SPDX-License-Identifier: GPL-2.0-only */
/* Gives packets to an engine, which it starts for the first of them. */
#ifndef SCAP_TOOLS_REINSPECT_REPLAY_H
#define SCAP_TOOLS_REINSPECT_REPLAY_H

#include "tools/reinspect/engine.h"
#include "tools/reinspect/late.h"

struct replay {
	struct engine *engine;
	bool midstream;
	struct plan *plan; /* chooses among an archive's packets, unless it is NULL */

	uint64_t packets;
	int datalink;
};

/* Each says what goes wrong, and returns false if the engine can take no more. */
bool replay_packet(struct replay *replay, int datalink, const struct scap_frame *frame,
		   const struct scap_packet *packet);

/* This is a view's visit, with the replay for its context. */
bool replay_visit(void *replay, const struct scap_archive_origin *origin,
		  const struct scap_archive_record *record, const struct scap_packet *packet);

/* Returns true if the engine has inspected every packet. Without any, it has no log of alerts. */
bool replay_finish(struct replay *replay, bool is_whole);

#endif
