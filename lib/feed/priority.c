/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/feed/priority.h"

#include <stdlib.h>

#include "lib/base/expression.h"

#define HOST_PAIRS 4096

struct scap_classifier {
	struct scap_hash_secret secret;
	size_t count;
	struct {
		struct scap_expression *expression;
		int level;
	} rules[SCAP_MAX_PRIORITIES];

	/*
	 * A later fragment has no ports to match, yet must not fall behind the rest of its
	 * flow. So it gets the highest level that a flow between its hosts has had.
	 */
	struct {
		uint32_t hash;
		int level;
	} raised_hosts[HOST_PAIRS];
};

struct scap_classifier *scap_classifier_create(const struct scap_priorities *priorities,
					       int datalink, const struct scap_hash_secret *secret,
					       struct scap_error *error)
{
	struct scap_classifier *classifier = calloc(1, sizeof(*classifier));

	if (!classifier) {
		scap_fail(error, "out of memory");
		return NULL;
	}
	classifier->secret = *secret;
	classifier->count = priorities->count;
	for (size_t i = 0; i < priorities->count; i++) {
		classifier->rules[i].level = priorities->list[i].level - SCAP_LOWEST_PRIORITY;
		classifier->rules[i].expression = scap_expression_compile(
			"priority expression", priorities->list[i].expression, datalink, error);
		if (!classifier->rules[i].expression) {
			scap_classifier_destroy(classifier);
			return NULL;
		}
	}
	return classifier;
}

void scap_classifier_destroy(struct scap_classifier *classifier)
{
	for (size_t i = 0; classifier && i < classifier->count; i++)
		scap_expression_free(classifier->rules[i].expression);
	free(classifier);
}

static int highest_match(const struct scap_classifier *classifier, const struct scap_frame *frame,
			 const struct scap_packet *packet)
{
	int level = -1;

	for (size_t i = 0; i < classifier->count; i++)
		if (classifier->rules[i].level > level &&
		    scap_expression_matches_flow(classifier->rules[i].expression, frame, packet))
			level = classifier->rules[i].level;
	return level < 0 ? SCAP_DEFAULT_LEVEL : level;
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
