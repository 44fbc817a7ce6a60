/* SPDX-License-Identifier: GPL-2.0-only */
/* Picks a new connection's worker: the one that its hash names, unless that is overloaded. */
#ifndef SCAP_CORE_STEERING_H
#define SCAP_CORE_STEERING_H

#include "core/port.h"

/* How far ahead of the least loaded worker one must be before it is passed over. */
#define SCAP_STEERING_MARGIN 32

struct scap_load {
	uint32_t backlog; /* in events */
	uint32_t connections;
};

SCAP_INLINE uint32_t scap_steering_named(uint32_t hash, uint32_t workers)
{
	return (uint32_t)((uint64_t)hash * workers >> 32);
}

/* Loads that change meanwhile only make the choice a worse one. */
SCAP_INLINE uint32_t scap_steering_choose(const struct scap_load *loads, uint32_t workers,
					  uint32_t named)
{
	uint32_t idlest = named, emptiest = named, busy, fewest;

	for (uint32_t worker = 0; worker < workers; worker++) {
		if (loads[worker].backlog < loads[idlest].backlog)
			idlest = worker;
		if (loads[worker].connections < loads[emptiest].connections)
			emptiest = worker;
	}
	busy = 2 * loads[idlest].backlog + SCAP_STEERING_MARGIN;
	fewest = loads[emptiest].connections;
	if (loads[named].backlog > busy)
		return idlest;
	if (loads[named].connections > fewest + fewest / 4 + SCAP_STEERING_MARGIN &&
	    loads[emptiest].backlog <= busy)
		return emptiest;
	return named;
}

#endif
