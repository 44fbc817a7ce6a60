/* SPDX-License-Identifier: GPL-2.0-only */
/* Tells the literals that hit too often. Its clock is the count of bytes scanned. */
#ifndef SCAP_TRIAGE_DEMOTION_H
#define SCAP_TRIAGE_DEMOTION_H

#include "lib/triage/triage.h"

/* A literal may hit once in this many bytes, and be this many hits ahead. */
#define SCAP_DEMOTION_PERIOD (UINT64_C(2) << 20)
#define SCAP_DEMOTION_BURST 64

#define SCAP_DEMOTION_REPEATERS_LOG 10

/* Each hit is a debt that scanning pays off. What is kept is the time when all will be paid. */
struct scap_demotion {
	uint64_t now;
	uint64_t *paid_at; /* for each literal */
	struct scap_repeater {
		uint64_t key; /* a literal and a flow's ports */
		uint64_t paid_at;
	} repeaters[1 << SCAP_DEMOTION_REPEATERS_LOG];
};

/* Counts a hit, and says what it is worth. */
enum scap_hit scap_demotion_judge(struct scap_demotion *demotion, uint32_t id,
				  const struct scap_subject *subject);

bool scap_demotion_holds(const struct scap_demotion *demotion, uint32_t id);

#endif
