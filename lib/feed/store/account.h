/* SPDX-License-Identifier: GPL-2.0-only */
/* Books each packet that leaves a shard, and what each flow has had skipped. */
#ifndef SCAP_FEED_STORE_ACCOUNT_H
#define SCAP_FEED_STORE_ACCOUNT_H

#include "lib/feed/store/store.h"

/* Books packets of a flow that were not inspected. It does not count them. */
void scap_account_skip(struct scap_store *store, struct scap_feed_flow *flow, int side,
		       enum scap_reason reason, const struct scap_skip *skip);
void scap_account_segment(struct scap_store *store, struct scap_feed_flow *flow,
			  const struct scap_segment *segment, enum scap_reason reason);

/* Counts and books a packet without a flow that was not inspected. */
void scap_account_untracked(struct scap_store *store, uint64_t time_ns, enum scap_reason reason);

/* Counts and books a waiting packet under this reason, and frees it. */
void scap_account_held(struct scap_store *store, struct scap_held_packet *packet,
		       enum scap_reason reason);

/* Gives the ledger the flow's last record, if it needs one. */
void scap_account_flow_end(struct scap_store *store, struct scap_feed_flow *flow);

/* Is for each tick and for the end, and lists what flows without a cold record have had skipped. */
void scap_account_loose(struct scap_store *store);

/* Lists the flows whose skips have waited for ledger-interval. */
void scap_account_ongoing(struct scap_store *store);

/* Returns the time before which all packets have been inspected, or handed to the ledger. */
uint64_t scap_account_settled_ns(const struct scap_store *store);

#endif
