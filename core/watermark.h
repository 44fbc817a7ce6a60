/* SPDX-License-Identifier: GPL-2.0-only */
/* Prioritized packet loss: the memory above a base is divided evenly among the priorities. */
#ifndef SCAP_CORE_WATERMARK_H
#define SCAP_CORE_WATERMARK_H

#include "core/port.h"

/* The top watermark. It leaves room to finish the packet in hand. */
#define SCAP_WATERMARK_FULL 970

/* In thousandths of the memory: how full it may be for a flow's tail, and for its head. */
struct scap_band {
	uint32_t low, high;
};

SCAP_INLINE uint32_t scap_count_bits(uint32_t bits)
{
	uint32_t count = 0;

	for (; bits; bits &= bits - 1)
		count++;
	return count;
}

/* in_use has a bit for each priority. */
SCAP_INLINE struct scap_band scap_watermark_band(uint32_t base, uint32_t in_use, uint32_t priority)
{
	uint32_t below = scap_count_bits(in_use & ((1U << priority) - 1));
	uint32_t levels = below + 1 + scap_count_bits(in_use >> priority >> 1);
	uint32_t span = SCAP_WATERMARK_FULL - base;

	return (struct scap_band){ base + span * below / levels,
				   base + span * (below + 1) / levels };
}

#endif
