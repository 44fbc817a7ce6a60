/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/spd/histogram.h"

#define STEPS 8
#define STEP_BITS 3

static int range_of(uint32_t size)
{
	uint32_t before = size ? size - 1 : 0;
	int shift;

	if (before < 2 * STEPS)
		return (int)before;
	shift = 31 - __builtin_clz(before) - STEP_BITS;
	return STEPS * shift + (int)(before >> shift);
}

/* Not for the last range, which has no end. */
static uint32_t end_of(int range)
{
	if (range < 2 * STEPS)
		return (uint32_t)range + 1;
	return (uint32_t)(range % STEPS + STEPS + 1) << (range / STEPS - 1);
}

void scap_spd_histogram_add(struct scap_spd_histogram *histogram, uint32_t size, double work)
{
	histogram->work[range_of(size)] += work;
}

void scap_spd_histogram_blend(struct scap_spd_histogram *into, double keep,
			      const struct scap_spd_histogram *from, double scale)
{
	for (int range = 0; range < SCAP_SPD_RANGES; range++) {
		double work = keep * into->work[range] + scale * from->work[range];

		/* Left to decay, it would become a subnormal number, and those are slow. */
		into->work[range] = work < 1e-6 ? 0 : work;
	}
}

double scap_spd_histogram_within(const struct scap_spd_histogram *histogram, uint32_t limit)
{
	double work = 0;

	for (int range = range_of(limit); range >= 0; range--)
		work += histogram->work[range];
	return work;
}

uint32_t scap_spd_histogram_limit_for(const struct scap_spd_histogram *histogram, double work)
{
	for (int range = 0; range < SCAP_SPD_RANGES; range++) {
		work -= histogram->work[range];
		if (work < 0)
			return range < SCAP_SPD_LEAST_LIMIT ? SCAP_SPD_LEAST_LIMIT :
							      end_of(range - 1);
	}
	return SCAP_SPD_NO_LIMIT;
}
