/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/feed/queue/ladder.h"

/* Pressures, in thousandths of the memory or of the longest delay. */
#define REORDER_FROM 125
#define RESUME_BELOW 400
#define CUT_FROM 750
#define HEADS_ONLY_FROM 850
#define REFUSE_FROM 900

#define REORDER_AGE_MS 200

/* The first cutoff is the head, doubled this often: 16 MiB by default. */
#define CUTOFF_DOUBLINGS 10

/* From about two whole heads with their ACKs down to a handshake and a request. */
#define MOST_ALLOWANCE 128
#define LEAST_ALLOWANCE 8
#define ALLOWANCE_HALVES_EVERY 15

static uint64_t pressure(const struct scap_backlog *backlog)
{
	uint64_t of_memory = backlog->bytes * 1000 / backlog->capacity;
	uint64_t of_time = (uint64_t)backlog->age_ms * 1000 / backlog->max_delay_ms;

	return SCAP_MAX(of_memory, of_time);
}

bool scap_ladder_reorders(const struct scap_backlog *backlog)
{
	return backlog->age_ms >= REORDER_AGE_MS || pressure(backlog) >= REORDER_FROM;
}

int64_t scap_ladder_cutoff(const struct scap_backlog *backlog, int64_t head)
{
	const uint64_t span = HEADS_ONLY_FROM - CUT_FROM;
	uint64_t now = pressure(backlog);

	if (now < CUT_FROM)
		return SCAP_NO_CUTOFF;
	if (now >= HEADS_ONLY_FROM)
		return head;
	/* Flow sizes are heavy-tailed, so each halving sheds a similar share of the bytes. */
	return head << ((HEADS_ONLY_FROM - now) * CUTOFF_DOUBLINGS + span - 1) / span;
}

bool scap_ladder_resumes(const struct scap_backlog *backlog)
{
	return pressure(backlog) < RESUME_BELOW;
}

bool scap_ladder_refuses_flows(const struct scap_backlog *backlog)
{
	return pressure(backlog) >= REFUSE_FROM;
}

uint32_t scap_ladder_allowance(uint64_t head_bytes, uint64_t capacity)
{
	uint64_t halvings;

	if (head_bytes * 1000 < REFUSE_FROM * capacity)
		return UINT32_MAX;
	halvings = (head_bytes * 1000 / capacity - REFUSE_FROM) / ALLOWANCE_HALVES_EVERY;
	return SCAP_MAX(MOST_ALLOWANCE >> SCAP_MIN(halvings, 31), LEAST_ALLOWANCE);
}
