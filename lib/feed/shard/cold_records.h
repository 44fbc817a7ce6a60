/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Gives flows their cold records, and takes them away again. Beyond a small reserve, they may have
 * a third of the shard's memory. A flow that gets none has its packets wait as untracked ones.
 */
#ifndef SCAP_FEED_SHARD_COLD_RECORDS_H
#define SCAP_FEED_SHARD_COLD_RECORDS_H

#include "lib/feed/shard/shard.h"

enum scap_attachment {
	SCAP_COLD_ATTACHED,
	SCAP_COLD_NO_SHARE, /* those of waiting flows take all that this one may draw on */
	SCAP_COLD_NO_ROOM,  /* packets do */
};

/*
 * Builds one from the hot record, unless there is one. The flow is then not listed as idle.
 * is_named says that the engine or the watchdog has singled it out, so that it is no mere flood.
 */
enum scap_attachment scap_cold_attach(struct scap_shard *shard, struct scap_feed_flow *flow,
				      bool is_named);

/* Ends what the cold record holds of the flow's connection, and gives the ledger its record. */
void scap_cold_conclude(struct scap_shard *shard, struct scap_feed_flow *flow);

/* Returns what the tuple's next connection keeps of a concluded record. */
struct scap_cold scap_cold_inherit(const struct scap_feed_flow *flow);

/* Concludes and frees it. No packet of the flow may be waiting. */
void scap_cold_detach(struct scap_shard *shard, struct scap_feed_flow *flow);

/* Frees some of the idle ones, if they are of no use or take too much. */
void scap_cold_trim(struct scap_shard *shard);

#endif
