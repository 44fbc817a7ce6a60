/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/triage/port_groups.h"

#include "core/port.h"

/* A list of more ports is a range such as 1024:, and no service. */
#define MAX_LISTED 32

/* Fewer literals cost the other ports too little to be worth a database. */
#define MIN_RULES 32

/* Returns how many ports there are, or 0 if they are too many to list. */
static int list_ports(const struct scap_ports *ports, uint16_t list[MAX_LISTED])
{
	const struct scap_port_ranges *ranges = &ports->included;
	int count = 0;

	for (int i = 0; i < ranges->count; i++) {
		if (count + ranges->list[i].last - ranges->list[i].first >= MAX_LISTED)
			return 0;
		for (int port = ranges->list[i].first; port <= ranges->list[i].last; port++)
			list[count++] = (uint16_t)port;
	}
	return count;
}

/* Returns those of one end, since a flow that fits has one of them at some end. */
static int list_service_ports(const struct scap_scope *scope, uint16_t list[MAX_LISTED])
{
	return list_ports(&scope->destination, list) ?: list_ports(&scope->source, list);
}

void scap_port_census_add(struct scap_port_census *census, const struct scap_scope *scope)
{
	uint16_t list[MAX_LISTED];

	for (int i = list_service_ports(scope, list); i-- > 0;)
		census->rules[list[i]]++;
}

/* Returns -1 if no port that is still in group 0 is named often enough. */
static int most_named(const struct scap_port_groups *groups, const struct scap_port_census *census)
{
	uint32_t most = MIN_RULES - 1;
	int best = -1;

	for (int port = 0; port <= UINT16_MAX; port++) {
		if (census->rules[port] > most && !groups->of_port[port]) {
			most = census->rules[port];
			best = port;
		}
	}
	return best;
}

void scap_port_groups_choose(struct scap_port_groups *groups, const struct scap_port_census *census,
			     unsigned int last_allowed)
{
	last_allowed = SCAP_MIN(last_allowed, SCAP_MAX_PORT_GROUPS - 1);
	while (groups->last < last_allowed) {
		int port = most_named(groups, census);

		if (port < 0)
			return;
		groups->of_port[port] = ++groups->last;
	}
	for (int port = 0; port <= UINT16_MAX; port++)
		if (census->rules[port] >= MIN_RULES && !groups->of_port[port])
			groups->of_port[port] = groups->last;
}

unsigned int scap_port_groups_needing(const struct scap_port_groups *groups,
				      const struct scap_scope *scope)
{
	uint16_t list[MAX_LISTED];
	unsigned int bits = 0;

	for (int i = list_service_ports(scope, list); i-- > 0;)
		bits |= 1U << groups->of_port[list[i]];
	return bits && !(bits & 1) ? bits : (2U << groups->last) - 1;
}
