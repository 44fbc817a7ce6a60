/* SPDX-License-Identifier: GPL-2.0-only */
/* Measures a shard's backlog, and applies the ladder to it. The policy only reads the result. */
#ifndef SCAP_FEED_QUEUE_PRESSURE_H
#define SCAP_FEED_QUEUE_PRESSURE_H

#include "lib/feed/queue/gather.h"
#include "lib/feed/queue/ladder.h"
#include "lib/feed/queue/paging.h"
#include "lib/feed/queue/squeeze.h"

/* What the engine can be spared, from the first to go as the heads fall behind. */
enum scap_worth {
	SCAP_WORTH_NO_SCREENING,     /* heads pass without a scan */
	SCAP_WORTH_SPARE_TIME,	     /* promotions, renewed answers and hits on noisy literals */
	SCAP_WORTH_A_WAIT,	     /* renewed requests */
	SCAP_WORTH_NO_SWEEP,	     /* heads stay queued until their turn, unjudged */
	SCAP_WORTH_A_SLOW_SWEEP,     /* they are judged little faster than they come */
	SCAP_WORTH_A_SCAN,	     /* tails are scanned */
	SCAP_WORTH_A_DATAGRAMS_REST, /* later fragments follow their first */
};

struct scap_pressure {
	struct scap_store *store;
	struct scap_queue *queue;
	const struct scap_gathering *gathering;
	struct scap_paging *paging;

	uint32_t backlogged_ms; /* when the shard last was */
	struct {
		int64_t cutoff;
		uint32_t tail_age_ms; /* as of the last tick */
		uint32_t pressed_ms;  /* when it last had a cutoff, or lacked room */
		bool was_pressed;
		bool resumes; /* flows that the load has cut may go on */
	} level[SCAP_LEVELS];
};

/* Sets the store's backlogged and the cutoffs. Returns false if it was calm and still is. */
bool scap_pressure_assess(struct scap_pressure *pressure, bool has_deferred);

/* Notes that a packet of this level has found no room. */
void scap_pressure_note_full(struct scap_pressure *pressure, int level);

/* Returns the backlog that a level feels, with or without the age of the queued tails. */
struct scap_backlog scap_pressure_backlog(const struct scap_pressure *pressure, int level,
					  bool tails_age);

/* Returns the wait of the oldest packet, in memory or on disk. */
uint32_t scap_pressure_age_ms(const struct scap_pressure *pressure);

/*
 * Returns how far behind the engine is with the level's heads that screening has kept, in
 * thousandths of what there is: of the memory, of the cold records, or of the time.
 */
uint32_t scap_pressure_on_heads(const struct scap_pressure *pressure, int level);

/* Returns true if the waiting heads are few and young enough for something of this worth. */
bool scap_pressure_affords(const struct scap_pressure *pressure, int level, enum scap_worth worth);

/* Returns true if they are few enough, however old. */
bool scap_pressure_has_room_for(const struct scap_pressure *pressure, int level,
				enum scap_worth worth);

/*
 * Returns true if one more packet would take more than its flow's share of the last of the memory.
 * Without a flow, or in one that is refused, it has no share.
 */
bool scap_pressure_is_crowding(const struct scap_pressure *pressure, int level,
			       const struct scap_feed_flow *flow);

/* Returns true if it has been calm for a while. */
bool scap_pressure_has_lifted(const struct scap_pressure *pressure);

/* Returns true if the level has room again for what was cut. */
bool scap_pressure_resumes(const struct scap_pressure *pressure, int level);

/* Returns true if the flow is refused, and its next packet would end that. */
bool scap_pressure_readmits(const struct scap_pressure *pressure,
			    const struct scap_feed_flow *flow);

#endif
