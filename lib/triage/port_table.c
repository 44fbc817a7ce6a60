/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/triage/port_table.h"

#include <netinet/in.h>

/* Of TCP. Those of UDP are two bits higher. */
enum { CLIENT = 1, SERVER = 2, EITHER = 3 };

static uint32_t count_ports(const struct scap_ports *ports)
{
	uint32_t count = ports->included.count ? 0 : UINT16_MAX;

	for (int i = 0; i < ports->included.count; i++)
		count += ports->included.list[i].last - ports->included.list[i].first + 1U;
	return count;
}

bool scap_port_table_add(struct scap_port_table *table, const struct scap_scope *scope)
{
	bool of_receiver = count_ports(&scope->destination) <= count_ports(&scope->source);
	const struct scap_ports *ports = of_receiver ? &scope->destination : &scope->source;
	unsigned int role = EITHER, roles;

	if (!scope->reversible && scope->directions != SCAP_TO_EITHER)
		role = of_receiver == (scope->directions == SCAP_TO_SERVER) ? SERVER : CLIENT;
	roles = (scope->protocols & SCAP_OVER_TCP ? role : 0) |
		(scope->protocols & SCAP_OVER_UDP ? role << 2 : 0);
	if (!roles || count_ports(ports) > SCAP_FEW_PORTS)
		return false;
	for (int i = 0; i < ports->included.count; i++)
		for (int port = ports->included.list[i].first; port <= ports->included.list[i].last;
		     port++)
			if (scap_ports_allow(ports, (uint16_t)port))
				table->roles[port] |= roles;
	return true;
}

int scap_port_table_find(const struct scap_port_table *table, const struct scap_subject *subject)
{
	unsigned int shift = subject->protocol == IPPROTO_UDP ? 2 : 0;
	unsigned int sender = EITHER, receiver = EITHER;

	if (subject->protocol != IPPROTO_TCP && subject->protocol != IPPROTO_UDP)
		return -1;
	if (subject->client_is_known) {
		sender = subject->from_client ? CLIENT : SERVER;
		receiver = EITHER - sender;
	}
	if (table->roles[subject->destination_port] >> shift & receiver)
		return subject->destination_port;
	return table->roles[subject->source_port] >> shift & sender ? subject->source_port : -1;
}
