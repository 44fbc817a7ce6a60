/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Tells how old the oldest waiting packet is. Packets wait in many places, the disk and the
 * engine's hands among them, so they are counted by the tick in which they arrived.
 */
#ifndef SCAP_FEED_STORE_EPOCHS_H
#define SCAP_FEED_STORE_EPOCHS_H

#include "core/port.h"

/* Past this many, neighbours are joined, which only makes the answers coarser. */
#define SCAP_MOST_EPOCHS 4096

enum scap_wait {
	SCAP_WAIT_QUEUED,
	SCAP_WAIT_DEFERRED,
	SCAP_WAIT_ASIDE, /* in a lookback, or parked */
	SCAP_WAITS,
};

struct scap_epoch {
	uint64_t first_number;
	uint64_t start_ns; /* none of its packets was captured earlier */
	uint64_t packets[SCAP_WAITS];
};

/* Zero it to begin. */
struct scap_epochs {
	uint32_t count;
	bool is_open; /* the last still takes arrivals */
	struct scap_epoch all[SCAP_MOST_EPOCHS];
};

/* Counts a packet in. Numbers must rise from one call to the next. */
void scap_epochs_add(struct scap_epochs *epochs, uint64_t number, uint64_t time_ns,
		     enum scap_wait wait);

/* Returns the counts, by kind of wait, that include a packet which has been added. */
uint64_t *scap_epochs_counts_of(struct scap_epochs *epochs, uint64_t number);

/* Counts packets out whose numbers are unknown. */
void scap_epochs_write_off(struct scap_epochs *epochs, enum scap_wait wait, uint64_t packets);

/* Ends the present epoch, and forgets those that are empty. */
void scap_epochs_tick(struct scap_epochs *epochs);

/* Returns NULL if no packet waits in this way. */
const struct scap_epoch *scap_epochs_oldest(const struct scap_epochs *epochs, enum scap_wait wait);

#endif
