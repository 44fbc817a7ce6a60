/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * When heads alone are too much, some flows must go, and the rules' literals choose which. Heads
 * are scanned as they arrive and judged as they are served, so the queue itself is the look-ahead:
 * a hit anywhere in what waits saves the flow from its first packet on.
 */
#ifndef SCAP_FEED_POLICY_SCREEN_H
#define SCAP_FEED_POLICY_SCREEN_H

#include "lib/feed/policy/scan.h"
#include "lib/feed/queue/parking.h"

struct scap_screen {
	struct scap_store *store;
	struct scap_queue *queue;
	struct scap_gathering *gathering;
	const struct scap_paging *paging;
	struct scap_parking *parking;
	const struct scap_pressure *pressure;
	struct scap_scan *scan;

	struct {
		uint32_t swept_ms;
		size_t swept_to; /* the heads' bytes after the last sweep */
	} level[SCAP_LEVELS];
};

/* Is for each arrival, and scans it if heads are being screened. */
void scap_screen_note(struct scap_screen *screen, struct scap_admission *admission);

/* Is for a packet whose turn has come. Returns true if it has been parked or shed instead. */
bool scap_screen_sheds(struct scap_screen *screen, struct scap_held_packet *packet);

/* Screens the level's queued heads ahead of their turn, if memory is short. */
void scap_screen_sweep(struct scap_screen *screen, int level);

#endif
