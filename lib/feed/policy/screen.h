/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * When heads alone are too much they shorten, and the rules choose whose. Heads are scanned as they
 * join their queue, and judged only when memory or time runs out, from the oldest on. So nothing is
 * shed while it fits, and the queue is the look-ahead: a hit anywhere in what waits saves a flow
 * from its first packet on. The more that has been judged and still waits, the less a flow gets.
 */
#ifndef SCAP_FEED_POLICY_SCREEN_H
#define SCAP_FEED_POLICY_SCREEN_H

#include "lib/feed/policy/policy.h"
#include "lib/feed/policy/shares.h"

struct scap_screen {
	struct scap_store *store;
	struct scap_queue *queue;
	struct scap_gathering *gathering;
	const struct scap_paging *paging;
	struct scap_parking *parking;
	const struct scap_pressure *pressure;
	struct scap_scan *scan;
	const struct scap_policy *policy;

	struct scap_shares shares;
	uint64_t queued_work, served_work; /* of late: the heads that came, and all that went on */
	int64_t sweep_credit;		   /* in bytes */
	uint32_t left_out_ms;		   /* when a packet last was */
	bool has_left_out;
};

/* An engine spends about as long on any packet as on 512 bytes. */
static inline uint32_t scap_screen_work_of(const struct scap_held_packet *packet)
{
	return packet->size + 512;
}

/* Is for a packet whose turn has come. Returns true if it has been parked or shed instead. */
bool scap_screen_sheds(struct scap_screen *screen, struct scap_held_packet *packet);

/* Judges a few of the level's heads ahead of their turn. Returns false if none is left to judge. */
bool scap_screen_judge_some(struct scap_screen *screen, int level);

/* Is for each packet that arrives while tails are cut, and judges as many as memory calls for. */
void scap_screen_sweep(struct scap_screen *screen, uint32_t arrived_bytes);

/* Returns the least that a flow without a hit gets at present. */
enum scap_depth scap_screen_depth(const struct scap_screen *screen);

#endif
