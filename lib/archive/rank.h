/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The three strategies of ageing, as one mechanism. Each gives every packet a rank, and a segment
 * keeps the packets that rank below its level. What is left keeps its ranks, so that a segment can
 * be aged again, and a flow that one segment has sampled is sampled in its neighbours too.
 */
#ifndef SCAP_ARCHIVE_RANK_H
#define SCAP_ARCHIVE_RANK_H

#include "lib/archive/decoder.h"
#include "lib/triage/ciphertext.h"

/* In every strategy, ciphertext ranks from here up, and all else below. */
#define SCAP_RANK_CIPHERTEXT (100U << 9)

/* What a flow's packets so far mean for the next one's rank. All zeros at first. */
struct scap_archive_ranking {
	struct {
		uint64_t bytes, empty_bytes;
		struct scap_ciphertext ciphertext;
		uint32_t base;
		uint8_t last_step;
		bool is_based;
	} sides[2];
	uint32_t lot;
	bool has_begun;
};

/* Returns a number under SCAP_ARCHIVE_WHOLE. */
uint16_t scap_archive_rank(struct scap_archive_ranking *flow, enum scap_archive_strategy strategy,
			   uint64_t salt, const struct scap_frame *frame,
			   const struct scap_packet *packet);

/* Returns the level at which the cutoff strategy keeps about this much of each direction. */
uint32_t scap_archive_level_of_cutoff(uint64_t bytes);

/*
 * Returns how much a level keeps, in a unit by which segments can be compared. For the cutoff
 * strategy it is about the bytes that each direction of a flow keeps.
 */
double scap_archive_depth(enum scap_archive_strategy strategy, uint32_t level);

/* Says in words what a level keeps. */
struct scap_error scap_archive_level_text(enum scap_archive_strategy strategy, uint32_t level);

#endif
