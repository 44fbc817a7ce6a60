/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/spd/drops.h"

uint64_t scap_spd_drops_since(struct scap_spd_drops *drops, double portion, uint64_t received,
			      bool saturated)
{
	double odds, total, more;
	bool certain;

	if (!(portion >= 0 && portion < 1))
		return 0;
	odds = portion / (1 - portion);
	total = odds * (double)received;
	more = total - drops->total;
	certain = odds > drops->odds;
	*drops = (struct scap_spd_drops){ odds, total };
	/*
	 * Packets that are missing from received make the total drift. So unless the odds have
	 * risen, which only a drop can do, a rise is believed only of an engine that is behind.
	 */
	return more > 0 && (certain || saturated) ? (uint64_t)(more + 0.5) : 0;
}
