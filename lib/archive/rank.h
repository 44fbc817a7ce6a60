/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The three strategies of ageing, as one mechanism. Each gives every packet a rank, and a segment
 * keeps the packets that rank below its level. A rank never changes, so that a segment can be aged
 * again, and a flow that one segment has sampled is sampled in its neighbours too.
 */
#ifndef SCAP_ARCHIVE_RANK_H
#define SCAP_ARCHIVE_RANK_H

#include "lib/archive/grader.h"

/* A rank is a grade, and then a lot that decides among the flows of that grade. */
#define SCAP_RANK_LOT_BITS 9

/* In every strategy, ciphertext ranks from here up, and all else below. */
#define SCAP_RANK_CIPHERTEXT ((uint32_t)SCAP_GRADE_CIPHERTEXT << SCAP_RANK_LOT_BITS)

uint32_t scap_archive_lot_of_flow(uint64_t salt, const union scap_flow_key *key);

/* Returns a number under SCAP_ARCHIVE_WHOLE. */
uint16_t scap_archive_rank(enum scap_archive_strategy strategy, uint32_t flow_lot, uint8_t grade,
			   const struct scap_frame *frame);

/* Returns the highest level that keeps no more than size, given the bytes of each rank. */
uint32_t scap_archive_level_for(const uint64_t sizes[SCAP_ARCHIVE_WHOLE], uint64_t size);

/*
 * Returns how much a level keeps, in a unit by which segments can be compared. For the cutoff
 * strategy it is about the bytes that each direction of a flow keeps past its first payload.
 */
double scap_archive_depth(enum scap_archive_strategy strategy, uint32_t level);

/* Returns the highest level that is no deeper than this. */
uint32_t scap_archive_level_of_depth(enum scap_archive_strategy strategy, double depth);

/* Returns the edge of a segment of this level, which has so many bytes of each grade. */
uint32_t scap_archive_edge(enum scap_archive_strategy strategy, uint32_t level,
			   const uint64_t graded[SCAP_ARCHIVE_GRADES]);

/* Says in words what a level keeps. */
struct scap_error scap_archive_level_text(enum scap_archive_strategy strategy, uint32_t level);

#endif
