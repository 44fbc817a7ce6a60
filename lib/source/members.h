/* SPDX-License-Identifier: GPL-2.0-only */
/* The interfaces whose packets an eBPF program lets in. It is mapped into the process. */
#ifndef SCAP_SOURCE_MEMBERS_H
#define SCAP_SOURCE_MEMBERS_H

#include "core/port.h"

#define SCAP_MAX_MEMBERS 8

/* To the socket filter, all zeros means that the socket is bound to its interface. */
struct scap_members {
	uint32_t index[SCAP_MAX_MEMBERS];
};

SCAP_INLINE bool scap_members_have(const struct scap_members *members, uint32_t index)
{
	SCAP_UNROLLED
	for (int i = 0; i < SCAP_MAX_MEMBERS; i++)
		if (members->index[i] == index)
			return true;
	return false;
}

#endif
