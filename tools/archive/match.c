/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/archive/match.h"

#include <string.h>

#include "core/hash.h"
#include "lib/base/community_id.h"

static bool has_id(const char *id, uint16_t seed, const struct scap_frame *frame,
		   const struct scap_packet *packet)
{
	struct scap_pseudo_ports ports = { 0 };
	struct scap_community_ids ids;

	if (packet->flags & SCAP_PACKET_FLOW)
		scap_pseudo_ports_note(&ports, frame, packet);
	scap_community_ids_of_flow(&packet->key, &ports, seed, &ids);
	for (int i = 0; i < ids.count; i++)
		if (strcmp(ids.list[i], id) == 0)
			return true;
	return false;
}

bool match_packet(struct match *match, uint16_t seed, const struct scap_frame *frame,
		  const struct scap_packet *packet)
{
	const union scap_flow_key *key = &packet->key;
	const char *id = match->selection->community_id;
	struct match_flow *flow;

	if (!selection_has_flow(match->selection, key))
		return false;
	if (!id || !key->ip_version)
		return !id;
	flow = &match->recent[scap_hash_flow(&(struct scap_hash_secret){ 0 }, key) %
			      MATCH_RECENT_FLOWS];
	/* Without ports, each packet has an ID of its own, and a later fragment has its first's. */
	if (!scap_key_equal(&flow->key, key) || flow->seed != seed ||
	    (!scap_protocol_has_ports(key->protocol) && packet->flags & SCAP_PACKET_FLOW))
		*flow = (struct match_flow){ *key, seed, has_id(id, seed, frame, packet) };
	return flow->has_id;
}
