/* SPDX-License-Identifier: GPL-2.0-only */
#include "snort-preproc-spd/meter.h"

#include <sys/resource.h>

#include "lib/base/system.h"
#include "snort-preproc-spd/snort.h"

bool spd_meter_is_overdue(const struct spd_meter *meter)
{
	/* This runs for each packet, and the coarse clock costs next to nothing. */
	return !meter->wall_ns || scap_clock_ns(CLOCK_MONOTONIC_COARSE) >=
					  meter->wall_ns + SCAP_SPD_LONGEST_INTERVAL_NS;
}

bool spd_meter_read(struct spd_meter *meter, uint64_t packet_ns, uint64_t received,
		    struct scap_spd_sample *sample)
{
	struct spd_meter before = *meter;
	struct rusage usage = { 0 };

	getrusage(RUSAGE_THREAD, &usage);
	meter->sleeps = usage.ru_nvcsw;
	meter->wall_ns = scap_clock_ns(CLOCK_MONOTONIC);
	meter->cpu_ns = scap_clock_ns(CLOCK_THREAD_CPUTIME_ID);
	meter->packet_ns = packet_ns;

	sample->wall_ns = meter->wall_ns - before.wall_ns;
	sample->cpu_ns = meter->cpu_ns - before.cpu_ns;
	/* Packet times are of no use across idleness, or when their clock was set back. */
	sample->arrival_ns = before.packet_ns && packet_ns > before.packet_ns ?
				     packet_ns - before.packet_ns :
				     sample->wall_ns;
	/* Some sandboxes count no sleeps at all. */
	sample->saturated = packet_ns && meter->sleeps && meter->sleeps == before.sleeps;
	sample->dropped = scap_spd_drops_since(&meter->drops, _dpd.getPacketDropPortion(), received,
					       sample->saturated);
	return before.wall_ns;
}
