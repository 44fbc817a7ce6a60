/* SPDX-License-Identifier: GPL-2.0-only */
/* Gives a new stream the cutoff, priority and policy that the program's rules name. */
#include <string.h>

#include "lib/streams/capture.h"

static int value_of_class(const struct scap_classes *classes, const struct scap_frame *frame,
			  int otherwise)
{
	for (int i = 0; i < classes->count; i++)
		if (scap_expression_matches(classes->list[i].expression, frame))
			return classes->list[i].value;
	return otherwise;
}

static bool holds(const struct scap_subnet *subnet, const uint8_t *address)
{
	unsigned int whole = subnet->bits / 8U, rest = subnet->bits % 8U;

	return memcmp(address, subnet->address, whole) == 0 &&
	       (!rest || (address[whole] ^ subnet->address[whole]) >> (8 - rest) == 0);
}

uint8_t scap_rules_policy(const struct scap_rules *rules, const struct scap_packet *packet)
{
	const uint8_t *receiver = (const uint8_t *)packet->key.address[!packet->side];
	const struct scap_subnet *best = NULL;

	for (const struct scap_subnet *subnet = rules->subnets;
	     subnet < rules->subnets + rules->subnet_count; subnet++)
		if (subnet->ip_version == packet->key.ip_version &&
		    (!best || subnet->bits > best->bits) && holds(subnet, receiver))
			best = subnet;
	return best ? best->policy : rules->policy;
}

void scap_rules_configure(const struct scap_rules *rules, struct scap_connection *connection,
			  const struct scap_datagram *first)
{
	int side = first->packet.side;
	struct scap_stream *stream = &connection->stream[side];
	int cutoff = rules->direction_cutoff[side == connection->flow.client ? SCAP_TO_SERVER :
									       SCAP_TO_CLIENT];

	stream->cutoff = value_of_class(&rules->cutoffs, &first->frame,
					cutoff == SCAP_UNSET ? rules->cutoff : cutoff);
	stream->priority = (uint8_t)value_of_class(&rules->priorities, &first->frame, 0);
	stream->policy = scap_rules_policy(rules, &first->packet);
}

void scap_rules_free(struct scap_rules *rules)
{
	scap_expression_free(rules->filter);
	for (int i = 0; i < rules->cutoffs.count; i++)
		scap_expression_free(rules->cutoffs.list[i].expression);
	for (int i = 0; i < rules->priorities.count; i++)
		scap_expression_free(rules->priorities.list[i].expression);
}
