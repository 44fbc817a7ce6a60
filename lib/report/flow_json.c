/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/report/flow_json.h"

#include <arpa/inet.h>

static void put_address(struct scap_json *json, const char *name, const union scap_flow_key *key,
			int side)
{
	char address[INET6_ADDRSTRLEN];

	inet_ntop(key->ip_version == 4 ? AF_INET : AF_INET6, key->address[side], address,
		  sizeof(address));
	scap_json_string(json, name, address);
}

void scap_json_vlans(struct scap_json *json, const union scap_flow_key *key)
{
	int tags = SCAP_KEY_VLANS;

	while (tags && !key->vlan[tags - 1])
		tags--;
	if (!tags)
		return;
	scap_json_open(json, "vlan", '[');
	while (tags--)
		scap_json_number(json, NULL, key->vlan[tags]);
	scap_json_close(json, ']');
}

static void put_network(struct scap_json *json, const union scap_flow_key *key)
{
	scap_json_vlans(json, key);
	if (key->tunnel_id)
		scap_json_number(json, "tunnel_id", key->tunnel_id);
}

void scap_json_flow(struct scap_json *json, const union scap_flow_key *key, int client,
		    uint16_t community_seed)
{
	char id[SCAP_COMMUNITY_ID_SIZE];

	scap_json_number(json, "proto", key->protocol);
	put_address(json, "src_ip", key, client);
	scap_json_number(json, "src_port", key->port[client]);
	put_address(json, "dst_ip", key, !client);
	scap_json_number(json, "dst_port", key->port[!client]);
	put_network(json, key);
	if (scap_protocol_has_pseudo_ports(key->protocol))
		return;
	scap_community_id(key, community_seed, id);
	scap_json_string(json, "community_id", id);
}

void scap_json_community_ids(struct scap_json *json, const union scap_flow_key *key,
			     const struct scap_pseudo_ports *ports, uint16_t seed)
{
	struct scap_community_ids ids;

	if (scap_protocol_has_ports(key->protocol))
		return;
	scap_community_ids(key, ports, seed, &ids);
	if (ports->count)
		scap_json_string(json, "community_id", ids.list[0]);
	scap_json_open(json, "community_ids", '[');
	for (int i = 0; i < ids.count; i++)
		scap_json_string(json, NULL, ids.list[i]);
	scap_json_close(json, ']');
	if (ports->incomplete)
		scap_json_bool(json, "more_community_ids", true);
}

void scap_json_client(struct scap_json *json, const union scap_flow_key *key)
{
	put_address(json, "src_ip", key, 0);
	put_network(json, key);
}
