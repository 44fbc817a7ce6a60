/* SPDX-License-Identifier: GPL-2.0-only */
/* The wheel that holds the streams' flush and inactivity timers. */
#include "core/stream_detail.h"

#define NEVER (~0ULL)

void scap_timer_cancel(struct scap_streams *engine, struct scap_detail *detail)
{
	if (!detail->timer_link)
		return;
	*detail->timer_link = detail->timer_next;
	if (detail->timer_next)
		detail->timer_next->timer_link = detail->timer_link;
	detail->timer_link = NULL;
	engine->timer_count--;
}

uint64_t scap_timer_flush_deadline(const struct scap_streams *engine,
				   const struct scap_detail *detail)
{
	bool waits = scap_detail_is_open(detail) ||
		     (detail->early.first && !scap_detail_stream(detail)->strict);

	if (!waits || !detail->parameters.flush_ms)
		return NEVER;
	return scap_packet_clock_since(&engine->connections.clock, detail->waiting_since_ns) +
	       detail->parameters.flush_ms * SCAP_NS_PER_MS;
}

uint64_t scap_timer_idle_deadline(const struct scap_streams *engine,
				  const struct scap_detail *detail)
{
	if (!detail->parameters.idle_seconds)
		return NEVER;
	return scap_packet_clock_since(&engine->connections.clock,
				       detail->connection->flow.last_ns) +
	       detail->parameters.idle_seconds * SCAP_NS_PER_S;
}

/* A timer may fire early, or for nothing. Then it is only set again. */
void scap_timer_arm(struct scap_streams *engine, struct scap_detail *detail)
{
	uint64_t flush = scap_timer_flush_deadline(engine, detail),
		 idle = scap_timer_idle_deadline(engine, detail);
	uint64_t tick = (SCAP_MIN(flush, idle) >> SCAP_TICK_BITS) + 1;
	struct scap_detail **slot;

	if (flush == NEVER && idle == NEVER)
		return;
	scap_timer_cancel(engine, detail);
	slot = &engine->timers[SCAP_MAX(tick, engine->tick + 1) % SCAP_TIMER_SLOTS];
	detail->timer_next = *slot;
	detail->timer_link = slot;
	if (*slot)
		(*slot)->timer_link = &detail->timer_next;
	*slot = detail;
	engine->timer_count++;
}
