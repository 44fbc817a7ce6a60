/* SPDX-License-Identifier: GPL-2.0-only */
/* Chooses which waiting packets go when memory or time runs out. */
#ifndef SCAP_FEED_SHED_SHED_H
#define SCAP_FEED_SHED_SHED_H

#include "lib/feed/shed/shedder.h"

/* Is for each batch and each tick. */
void scap_shed_assess(struct scap_shedder *shedder);

void scap_shed_status(const struct scap_shedder *shedder, struct scap_status *status);

/* Sheds something that is worth less than a head of this level. Returns false if nothing is. */
bool scap_shed_something(struct scap_shedder *shedder, int level);

/* Returns true if there is room for a new flow's head, if need be at the cost of tails. */
bool scap_shed_admits_flow(struct scap_shedder *shedder, int level);

/* Is for each tick, and sheds what has waited for longer than max-delay. */
void scap_shed_overdue(struct scap_shedder *shedder);

#endif
