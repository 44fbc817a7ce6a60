/* SPDX-License-Identifier: GPL-2.0-only */
#include "core/rules.h"

#include "core/streams.h"

static int32_t value_of_class(const struct scap_classes *classes, const struct scap_frame *frame,
			      int32_t otherwise)
{
	for (uint32_t i = 0; i < classes->count; i++)
		if (scap_filter_matches(&classes->list[i].filter, frame))
			return (int32_t)classes->list[i].value;
	return otherwise;
}

static bool holds(const struct scap_subnet *subnet, const uint8_t *address)
{
	unsigned int whole = subnet->bits / 8U, rest = subnet->bits % 8U;

	return __builtin_memcmp(address, subnet->address, whole) == 0 &&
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
	return best ? best->policy : (uint8_t)rules->policy;
}

void scap_rules_configure(const struct scap_rules *rules, struct scap_connection *connection,
			  const struct scap_datagram *first)
{
	int side = first->packet.side;
	struct scap_stream *stream = &connection->stream[side];
	int32_t cutoff = rules->direction_cutoff[side != connection->flow.client];

	stream->cutoff = value_of_class(&rules->cutoffs, &first->frame,
					cutoff == SCAP_UNSET ? rules->cutoff : cutoff);
	stream->priority = (uint8_t)value_of_class(&rules->priorities, &first->frame,
						   (int32_t)rules->priority);
	stream->policy = scap_rules_policy(rules, &first->packet);
}

int scap_classes_highest(const struct scap_classes *classes, const struct scap_frame *frame,
			 const struct scap_packet *packet)
{
	int64_t highest = -1;

	for (uint32_t i = 0; i < classes->count; i++)
		if (classes->list[i].value > highest &&
		    scap_filter_matches_flow(&classes->list[i].filter, frame, packet))
			highest = classes->list[i].value;
	return (int)highest;
}

uint8_t scap_rules_flow_priority(const struct scap_rules *rules, const struct scap_frame *frame,
				 const struct scap_packet *packet)
{
	int highest = scap_classes_highest(&rules->priorities, frame, packet);

	return (uint8_t)(highest < 0 ? rules->priority : (uint32_t)highest);
}

uint16_t scap_rules_priorities(const struct scap_rules *rules)
{
	uint32_t bits = 1U << rules->priority;

	for (uint32_t i = 0; i < rules->priorities.count; i++)
		bits |= 1U << rules->priorities.list[i].value;
	return (uint16_t)bits;
}
