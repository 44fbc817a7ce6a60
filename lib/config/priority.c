/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/config/priority.h"

#include <stdlib.h>

#include "lib/base/expression.h"

#define HOST_PAIRS 4096

struct scap_classifier {
	struct scap_hash_secret secret;
	const struct scap_rules *rules;
	const struct scap_priorities *priorities;

	/*
	 * A later fragment has no ports to match, yet must not fall behind the rest of its
	 * flow. So it gets the highest level that a flow between its hosts has had.
	 */
	struct {
		uint32_t hash;
		int level;
	} raised_hosts[HOST_PAIRS];
};

bool scap_priorities_any(const struct scap_priorities *priorities)
{
	size_t count = priorities->count;

	for (int level = 0; level < SCAP_LEVELS; level++)
		count += priorities->ports[level].count;
	return count;
}

bool scap_priorities_compile(const struct scap_priorities *priorities, int datalink,
			     struct scap_rules *rules, struct scap_error *error)
{
	rules->priority = SCAP_DEFAULT_LEVEL;
	for (size_t i = 0; i < priorities->count; i++)
		if (!scap_expression_add_class(
			    &rules->priorities, priorities->list[i].level - SCAP_LOWEST_PRIORITY,
			    "priority expression", priorities->list[i].expression, datalink, error))
			return false;
	return true;
}

struct scap_classifier *scap_classifier_create(const struct scap_priorities *priorities,
					       const struct scap_hash_secret *secret,
					       const struct scap_rules *rules,
					       struct scap_error *error)
{
	struct scap_classifier *classifier = calloc(1, sizeof(*classifier));

	if (!classifier) {
		scap_fail(error, "out of memory");
		return NULL;
	}
	classifier->secret = *secret;
	classifier->rules = rules;
	classifier->priorities = priorities;
	return classifier;
}

void scap_classifier_destroy(struct scap_classifier *classifier)
{
	free(classifier);
}

static int highest_match(const struct scap_classifier *classifier, const struct scap_frame *frame,
			 const struct scap_packet *packet)
{
	int highest = scap_classes_highest(&classifier->rules->priorities, frame, packet);

	for (int level = SCAP_LEVELS - 1; level > highest && packet->flags & SCAP_PACKET_FLOW;
	     level--)
		for (int side = 0; side < 2; side++)
			if (scap_endpoints_match(&classifier->priorities->ports[level],
						 packet->key.ip_version, packet->key.address[side],
						 packet->key.port[side]))
				return level;
	return highest < 0 ? SCAP_DEFAULT_LEVEL : highest;
}

int scap_classifier_level(struct scap_classifier *classifier, const struct scap_frame *frame,
			  const struct scap_packet *packet)
{
	bool has_flow = packet->flags & SCAP_PACKET_FLOW;
	int level = classifier ? highest_match(classifier, frame, packet) : SCAP_DEFAULT_LEVEL;
	uint32_t hash, slot;

	if (!classifier ||
	    (has_flow ? level <= SCAP_DEFAULT_LEVEL : !(packet->flags & SCAP_PACKET_FRAGMENT)))
		return level;
	hash = scap_hash_hosts(&classifier->secret, &packet->key);
	slot = hash % HOST_PAIRS;
	if (classifier->raised_hosts[slot].hash == hash &&
	    classifier->raised_hosts[slot].level > level)
		return has_flow ? level : classifier->raised_hosts[slot].level;
	if (has_flow) {
		classifier->raised_hosts[slot].hash = hash;
		classifier->raised_hosts[slot].level = level;
	}
	return level;
}
