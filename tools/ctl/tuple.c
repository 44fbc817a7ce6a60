/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/ctl/tuple.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

bool tuple_set_address(union scap_flow_key *key, int side, const char *text)
{
	bool is_six = strchr(text, ':');

	key->ip_version = is_six ? 6 : 4;
	return inet_pton(is_six ? AF_INET6 : AF_INET, text, key->address[side]) == 1;
}

uint8_t tuple_protocol(const char *text)
{
	static const struct {
		const char *name;
		uint8_t number;
	} protocols[] = {
		{ "TCP", IPPROTO_TCP },	  { "UDP", IPPROTO_UDP }, { "ICMP", IPPROTO_ICMP },
		{ "SCTP", IPPROTO_SCTP }, { "GRE", IPPROTO_GRE }, { "IPv6-ICMP", IPPROTO_ICMPV6 },
		{ "ESP", IPPROTO_ESP },	  { "AH", IPPROTO_AH },	  { "IGMP", IPPROTO_IGMP },
	};

	for (size_t i = 0; i < SCAP_COUNT_OF(protocols); i++)
		if (strcasecmp(text, protocols[i].name) == 0)
			return protocols[i].number;
	/* Snort writes PROTO:047. */
	return (uint8_t)strtoul(strchr(text, ':') ? strchr(text, ':') + 1 : text, NULL, 10);
}

bool tuple_of_record(const json_t *record, union scap_flow_key *key)
{
	*key = (union scap_flow_key){ .word = { 0 } };
	key->port[0] = (uint16_t)record_count(record, "src_port");
	key->port[1] = (uint16_t)record_count(record, "dst_port");
	key->protocol = (uint8_t)record_count(record, "proto");
	return tuple_set_address(key, 0, record_text(record, "src_ip")) &&
	       tuple_set_address(key, 1, record_text(record, "dst_ip"));
}

json_t *tuple_to_record(const union scap_flow_key *key)
{
	char addresses[2][INET6_ADDRSTRLEN];

	for (int side = 0; side < 2; side++)
		inet_ntop(key->ip_version == 4 ? AF_INET : AF_INET6, key->address[side],
			  addresses[side], sizeof(addresses[side]));
	return json_pack("{si,ss,si,ss,si}", "proto", key->protocol, "src_ip", addresses[0],
			 "src_port", key->port[0], "dst_ip", addresses[1], "dst_port",
			 key->port[1]);
}

union scap_flow_key tuple_host(const union scap_flow_key *key, int side)
{
	union scap_flow_key host = { .word = { key->address[side][0], key->address[side][1] } };

	host.ip_version = key->ip_version;
	return host;
}
