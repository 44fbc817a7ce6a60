/* SPDX-License-Identifier: GPL-2.0-only */
/* How the ledger and the statistics file name a flow and a client. */
#ifndef SCAP_REPORT_FLOW_JSON_H
#define SCAP_REPORT_FLOW_JSON_H

#include "lib/base/community_id.h"
#include "lib/base/json.h"

void scap_json_flow(struct scap_json *json, const union scap_flow_key *key, int client,
		    uint16_t community_seed);

/* After that, the Community IDs that a flow without ports has beside what its key gives. */
void scap_json_community_ids(struct scap_json *json, const union scap_flow_key *key,
			     const struct scap_pseudo_ports *ports, uint16_t seed);

/* Outermost first, and nothing for a key without any. */
void scap_json_vlans(struct scap_json *json, const union scap_flow_key *key);

/* The address of the key's side 0, within its VLANs and tunnel. */
void scap_json_client(struct scap_json *json, const union scap_flow_key *key);

#endif
