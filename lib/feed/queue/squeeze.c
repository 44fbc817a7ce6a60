/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/feed/queue/squeeze.h"

/* A step has this many parts, so that the engine's load follows the pressure smoothly. */
#define STEP 16

/* From SCAP_SHORTEN_FROM to SCAP_FEW_LEFT_AT. */
#define STEPS 14
#define PRESSURE_PER_STEP ((SCAP_FEW_LEFT_AT - SCAP_SHORTEN_FROM) / STEPS)

#define STEPS_PER_HALVING 2
#define STEPS_FOR_A_HIT 1
#define STEPS_FOR_DATAGRAMS 2

#define LAST_STEP_OF_A_FLOW 10
#define MOST_STEPS_TO_BEGIN_WITH 8

/* Up to which step these keep their first messages. */
#define LAST_STEP_OF_A_MESSAGE 5
#define LAST_STEP_OF_A_NEEDED_MESSAGE 6
#define LAST_STEP_OF_A_SCANNED_TAIL 12
#define LAST_STEP_OF_A_HIT 24

/* Up to where a flow keeps each depth, in parts of a step. */
static const int kept_until[] = {
	[SCAP_DEPTH_ALL] = 0,
	[SCAP_DEPTH_WHOLE] = STEP / 2,
	[SCAP_DEPTH_HALF] = STEP,
	[SCAP_DEPTH_QUARTER] = 2 * STEP,
	[SCAP_DEPTH_EIGHTH] = 3 * STEP,
	[SCAP_DEPTH_FIRST_MESSAGE] = LAST_STEP_OF_A_MESSAGE * STEP,
	[SCAP_DEPTH_FIRST_PACKET] = LAST_STEP_OF_A_FLOW * STEP,
};

/* Returns how many halvings of the flows one outlasts, in parts of a step: about -log2(1 - x). */
static int halvings_of(uint32_t chance)
{
	uint32_t rest = ~chance | 1;
	int whole = __builtin_clz(rest);

	return whole * STEP + (int)((~(rest << whole) & INT32_MAX) / (0x80000000U / STEP));
}

static int last_step_of_message(const struct scap_claim *claim)
{
	if (claim->hit == SCAP_HIT_RARE)
		return LAST_STEP_OF_A_HIT;
	if (claim->has_scanned_tail)
		return LAST_STEP_OF_A_SCANNED_TAIL;
	return claim->message_is_needed ? LAST_STEP_OF_A_NEEDED_MESSAGE : LAST_STEP_OF_A_MESSAGE;
}

enum scap_depth scap_squeeze_depth(uint32_t pressure, const struct scap_claim *claim)
{
	int squeeze = ((int)pressure - SCAP_SHORTEN_FROM) * STEP / PRESSURE_PER_STEP -
		      STEPS_PER_HALVING * halvings_of(claim->chance);
	enum scap_depth depth = SCAP_DEPTH_ALL;

	if (claim->hit)
		squeeze -= STEPS_FOR_A_HIT * STEP;
	if (claim->has_datagrams)
		squeeze -= STEPS_FOR_DATAGRAMS * STEP;
	if (claim->is_fragile && squeeze <= LAST_STEP_OF_A_HIT * STEP)
		return SCAP_DEPTH_ALL;
	while (depth && squeeze > kept_until[depth])
		depth--;
	if (squeeze <= last_step_of_message(claim) * STEP)
		return SCAP_MAX(depth, SCAP_DEPTH_FIRST_MESSAGE);
	/* An address list needs no more. */
	return SCAP_MAX(depth,
			claim->hit == SCAP_HIT_RARE ? SCAP_DEPTH_FIRST_PACKET : SCAP_DEPTH_NONE);
}

uint32_t scap_squeeze_least_pressure(uint64_t queued, uint64_t served)
{
	uint64_t times = queued / (served + 1);

	return times < 2 ?
		       0 :
		       SCAP_SHORTEN_FROM + (uint32_t)SCAP_MIN(times - 1, MOST_STEPS_TO_BEGIN_WITH) *
						   PRESSURE_PER_STEP;
}
