/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/feed/policy/shares.h"

#include <string.h>

/* A client can take any address of its network. */
#define IPV6_NETWORK_BYTES 8

bool scap_flow_is_unanswered(const struct scap_feed_flow *flow)
{
	if (flow->handshake.step != SCAP_SAW_NOTHING)
		return flow->handshake.step != SCAP_SAW_HANDSHAKE;
	return !scap_flow_has_both_sides(flow);
}

struct scap_groups scap_groups_of(const struct scap_hash_secret *secret,
				  const struct scap_feed_flow *flow, bool has_hit)
{
	const union scap_flow_key *key = &flow->core.key;
	union scap_flow_key client = { 0 };

	memcpy(client.address[0], key->address[flow->core.client],
	       key->ip_version == 6 ? IPV6_NETWORK_BYTES : sizeof(client.address[0]));
	return (struct scap_groups){ scap_hash_flow(secret, &client) % SCAP_SHARE_PLACES,
				     scap_flow_is_unanswered(flow), has_hit };
}

void scap_shares_add(struct scap_shares *shares, struct scap_groups groups, uint32_t bytes,
		     uint32_t window)
{
	shares->of_client[groups.client] += bytes;
	shares->of_unanswered += groups.is_unanswered ? bytes : 0;
	shares->of_hits += groups.has_hit ? bytes : 0;
	shares->of_all += bytes;
	if (shares->of_client[groups.client] > shares->of_client[shares->heaviest])
		shares->heaviest = groups.client;
	if (shares->of_all < window)
		return;
	for (int place = 0; place < SCAP_SHARE_PLACES; place++)
		shares->of_client[place] /= 2;
	shares->of_unanswered /= 2;
	shares->of_hits /= 2;
	shares->of_all /= 2;
}

static bool is_large(uint64_t of_group, uint64_t of_all)
{
	return 3 * of_group > of_all;
}

/* As a group's share grows from a third to all, it feels up to twice the pressure, and others none.
 */
static uint64_t weigh(uint64_t pressure, uint64_t of_group, uint64_t of_all, bool is_member)
{
	if (!is_large(of_group, of_all))
		return pressure;
	return is_member ? pressure * (of_all + 3 * of_group) / (2 * of_all) :
			   pressure * 3 * (of_all - of_group) / (2 * of_all);
}

struct scap_groups scap_shares_heaviest(const struct scap_shares *shares)
{
	return (struct scap_groups){ .client = shares->heaviest,
				     .is_unanswered =
					     is_large(shares->of_unanswered, shares->of_all) };
}

static uint64_t weigh_floods(const struct scap_shares *shares, struct scap_groups groups,
			     uint64_t pressure)
{
	uint64_t own = shares->of_client[groups.client];
	bool is_heavy = is_large(own, shares->of_all);
	uint64_t felt = weigh(pressure, is_heavy ? own : shares->of_client[shares->heaviest],
			      shares->of_all, is_heavy);

	return weigh(felt, shares->of_unanswered, shares->of_all, groups.is_unanswered);
}

/* Hits are no flood, and go last. Many of them only must not leave the others nothing. */
static uint64_t weigh_hits(const struct scap_shares *shares, struct scap_groups groups,
			   uint64_t pressure)
{
	uint64_t eased = weigh(pressure, shares->of_hits, shares->of_all, false);

	return groups.has_hit ? pressure : SCAP_MAX(eased, pressure * 3 / 4);
}

uint32_t scap_shares_weigh(const struct scap_shares *shares, struct scap_groups groups,
			   uint32_t pressure, uint32_t least)
{
	uint64_t felt = weigh_floods(shares, groups, weigh_hits(shares, groups, pressure));
	uint64_t least_felt = weigh_floods(shares, groups, least);

	return (uint32_t)SCAP_MAX(felt, SCAP_MIN(least_felt, least));
}
