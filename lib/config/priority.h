/* SPDX-License-Identifier: GPL-2.0-only */
/* Gives flows their priority level. A classifier belongs to one shard. */
#ifndef SCAP_CONFIG_PRIORITY_H
#define SCAP_CONFIG_PRIORITY_H

#include "lib/config/options.h"

struct scap_classifier;

bool scap_priorities_any(const struct scap_priorities *priorities);

bool scap_priorities_compile(const struct scap_priorities *priorities, int datalink,
			     struct scap_rules *rules, struct scap_error *error);

/* The priorities and their compiled rules stay the caller's. Returns NULL on failure. */
struct scap_classifier *scap_classifier_create(const struct scap_priorities *priorities,
					       const struct scap_hash_secret *secret,
					       const struct scap_rules *rules,
					       struct scap_error *error);
void scap_classifier_destroy(struct scap_classifier *classifier);

/* The level, as an index, for a flow's first packet or one without a flow. classifier may be NULL.
 */
int scap_classifier_level(struct scap_classifier *classifier, const struct scap_frame *frame,
			  const struct scap_packet *packet);

#endif
