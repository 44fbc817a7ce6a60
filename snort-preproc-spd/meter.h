/* SPDX-License-Identifier: GPL-2.0-only */
/* Measures Snort's packet thread for the controller, an interval at a time. */
#ifndef SCAP_SPD_METER_H
#define SCAP_SPD_METER_H

#include "lib/spd/controller.h"
#include "lib/spd/drops.h"

/* All zeros has not begun. */
struct spd_meter {
	uint64_t wall_ns, cpu_ns, packet_ns; /* when the interval began */
	long sleeps;
	struct scap_spd_drops drops;
};

bool spd_meter_is_overdue(const struct spd_meter *meter);

/*
 * Ends an interval and begins the next. packet_ns is the time of the packet at hand, or 0 if
 * Snort is idle; received counts packets since the start. False if no interval had begun.
 */
bool spd_meter_read(struct spd_meter *meter, uint64_t packet_ns, uint64_t received,
		    struct scap_spd_sample *sample);

#endif
