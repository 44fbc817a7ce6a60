/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Keeps a flood from squeezing everybody else. It counts what screening has kept of late for each
 * client, for the flows that nobody has answered, as those of forged addresses are, and for those
 * that have hits. The others feel the backlog less once a group has over a third of it, and a
 * flood feels it more.
 */
#ifndef SCAP_FEED_POLICY_SHARES_H
#define SCAP_FEED_POLICY_SHARES_H

#include "core/hash.h"
#include "lib/feed/store/flow.h"

/* Clients that share a place share their fate, but cannot choose with whom. */
#define SCAP_SHARE_PLACES 1024

/* All zeros is the start. */
struct scap_shares {
	uint32_t of_client[SCAP_SHARE_PLACES];
	uint32_t of_unanswered, of_hits, of_all;
	uint16_t heaviest;
};

/* The groups that a flow is in. */
struct scap_groups {
	uint16_t client;
	bool is_unanswered, has_hit;
};

bool scap_flow_is_unanswered(const struct scap_feed_flow *flow);
struct scap_groups scap_groups_of(const struct scap_hash_secret *secret,
				  const struct scap_feed_flow *flow, bool has_hit);

/* All counts are halved whenever they add up to window. */
void scap_shares_add(struct scap_shares *shares, struct scap_groups groups, uint32_t bytes,
		     uint32_t window);

/* Returns the groups that feel the most pressure, of those without hits. */
struct scap_groups scap_shares_heaviest(const struct scap_shares *shares);

/* Returns the pressure that a flow of these groups feels. Only another's flood takes it under
 * least. */
uint32_t scap_shares_weigh(const struct scap_shares *shares, struct scap_groups groups,
			   uint32_t pressure, uint32_t least);

#endif
