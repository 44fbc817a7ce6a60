/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * How much of its head a flow gets when heads alone are too much, as a pure function. Each step of
 * pressure takes a flow's least valuable part, and what speaks for the flow spares it some steps.
 *
 * Stock capture loses at random, and so keeps a little of everything. To fall behind it in nothing,
 * chance spares each flow some steps too: half of the flows get two, a quarter four, and so on.
 */
#ifndef SCAP_FEED_QUEUE_SQUEEZE_H
#define SCAP_FEED_QUEUE_SQUEEZE_H

#include "lib/report/counters.h"
#include "lib/triage/triage.h"

/*
 * The pressures on heads, in thousandths, from which they shorten and at which few flows are left.
 * A burst of arrivals moves the pressure by several times its own size, so they lie far apart.
 */
#define SCAP_SHORTEN_FROM 150
#define SCAP_FEW_LEFT_AT 570

/* What speaks for a flow. All zeros is nothing. */
struct scap_claim {
	enum scap_hit hit;
	bool message_is_needed; /* by a rule that has no literal */
	bool has_scanned_tail;	/* a hit there needs a session */
	bool is_fragile; /* no scan can vouch for it, or the engine may take it for half of another
			  */
	bool has_datagrams; /* its first message each way costs the engine only two packets */
	uint32_t chance;    /* uniform, and unknown to the sender */
};

/* A flow that gets its first message also gets its hits, with all that comes before them. */
enum scap_depth scap_squeeze_depth(uint32_t pressure, const struct scap_claim *claim);

/*
 * Heads that come many times faster than the engine takes them will have to shorten anyway. If they
 * did so only as the pressure rose, the first few flows would spend most of the memory. Returns the
 * pressure to begin with, at which every flow still keeps its first packet.
 */
uint32_t scap_squeeze_least_pressure(uint64_t queued, uint64_t served);

#endif
