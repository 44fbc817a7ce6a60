/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Selective packet discarding: moves a per-flow limit so that an engine stays just short of
 * overload (dissertation, figure 5.3). It reads no clock: the caller measures each interval.
 */
#ifndef SCAP_SPD_CONTROLLER_H
#define SCAP_SPD_CONTROLLER_H

#include "lib/spd/histogram.h"

#define SCAP_SPD_HIGH 0.95
#define SCAP_SPD_LOW 0.8
#define SCAP_SPD_INTERVAL 5000

/* An interval also ends after this long, or sparse traffic would keep an old limit in force. */
#define SCAP_SPD_LONGEST_INTERVAL_NS (500 * SCAP_NS_PER_MS)

struct scap_spd_sample {
	uint64_t wall_ns;
	uint64_t cpu_ns;
	uint64_t arrival_ns; /* over which the interval's packets came in */
	uint64_t dropped;    /* for lack of room; never what was discarded on purpose */
	bool saturated;	     /* the engine never waited for a packet */
};

struct scap_spd_controller {
	/* The caller's, to change at any time. */
	double high, low;
	uint32_t room; /* packets that can surely wait without a drop */

	uint32_t limit;
	double load; /* processing time over arrival time, in the last interval */

	struct {
		struct scap_spd_histogram offered;
		double inspected_work;
		uint64_t packets, skipped;
	} interval;

	/* Sums over the last few intervals, in which the older ones fade. */
	struct scap_spd_histogram offered;
	double arrival_ns;
	double spent_ns, spent_work;

	double backlog_ns;
	uint64_t calm_ns, since_lowered_ns;
};

void scap_spd_controller_init(struct scap_spd_controller *controller);

/* size is what the limit was compared with, or 0 for a packet that no limit would skip. */
void scap_spd_controller_count(struct scap_spd_controller *controller, uint32_t size,
			       uint32_t payload_len, bool inspected);

/* Ends an interval, and may change the limit. */
void scap_spd_controller_adjust(struct scap_spd_controller *controller,
				const struct scap_spd_sample *sample);

#endif
