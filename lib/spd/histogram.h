/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Work by the size, in packets, that its flow had reached. The work up to a size is therefore
 * what a limit of that size lets through.
 */
#ifndef SCAP_SPD_HISTOGRAM_H
#define SCAP_SPD_HISTOGRAM_H

#include "core/port.h"

#define SCAP_SPD_NO_LIMIT UINT32_MAX
#define SCAP_SPD_LEAST_LIMIT 10

/* Eight to each doubling. Ranges of equal width would make the lowest steps far too coarse. */
#define SCAP_SPD_RANGES 240

struct scap_spd_histogram {
	double work[SCAP_SPD_RANGES];
};

/* Size 0 is for work that no limit removes. */
void scap_spd_histogram_add(struct scap_spd_histogram *histogram, uint32_t size, double work);

/* into = keep * into + scale * from */
void scap_spd_histogram_blend(struct scap_spd_histogram *into, double keep,
			      const struct scap_spd_histogram *from, double scale);

double scap_spd_histogram_within(const struct scap_spd_histogram *histogram, uint32_t limit);

/* The highest limit that lets no more than this through, or else the least limit. */
uint32_t scap_spd_histogram_limit_for(const struct scap_spd_histogram *histogram, double work);

#endif
