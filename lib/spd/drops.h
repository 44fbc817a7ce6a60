/* SPDX-License-Identifier: GPL-2.0-only */
/* Recovers an interval's drops from the one figure that Snort gives: their share since the start.
 */
#ifndef SCAP_SPD_DROPS_H
#define SCAP_SPD_DROPS_H

#include "core/port.h"

struct scap_spd_drops {
	double odds; /* dropped over received */
	double total;
};

/* portion is dropped / (received + dropped). received may leave out some of the host's packets. */
uint64_t scap_spd_drops_since(struct scap_spd_drops *drops, double portion, uint64_t received,
			      bool saturated);

#endif
