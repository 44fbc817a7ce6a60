/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/archive/rank.h"

#define LOTS (1U << SCAP_RANK_LOT_BITS)

/*
 * Most alerts need no more than a flow's first messages, so below those the depth falls steeply.
 * A flow then loses its first payload only once far younger ones are down to little more.
 */
#define FIRST_PACKET_DEPTH 4.0
#define FIRST_PAYLOAD_DEPTH 64.0

/* What a sample of all counts for, beside segments that were aged by cutoff. */
#define SAMPLE_DEPTH 1048576.0

/* A step of ageing that frees less than this part would leave the recorder waiting. */
#define BYTES_PER_EDGE 8

uint32_t scap_archive_lot_of_flow(uint64_t salt, const union scap_flow_key *key)
{
	return scap_hash_flow(&(struct scap_hash_secret){ { salt } }, key);
}

static uint32_t lot_of_packet(uint32_t flow_lot, const struct scap_frame *frame)
{
	struct scap_sip hash = scap_sip_begin(&(struct scap_hash_secret){ { flow_lot } });

	scap_sip_add(&hash, frame->time_ns);
	scap_sip_add(&hash, frame->captured_len);
	return (uint32_t)scap_sip_end(&hash, 2);
}

uint16_t scap_archive_rank(enum scap_archive_strategy strategy, uint32_t flow_lot, uint8_t grade,
			   const struct scap_frame *frame)
{
	if (strategy == SCAP_AGEING_CUTOFF || grade >= SCAP_GRADE_CIPHERTEXT)
		return (uint16_t)((uint32_t)grade << SCAP_RANK_LOT_BITS | flow_lot % LOTS);
	return (uint16_t)((strategy == SCAP_AGEING_FLOWS ? flow_lot :
							   lot_of_packet(flow_lot, frame)) %
			  SCAP_RANK_CIPHERTEXT);
}

uint32_t scap_archive_level_for(const uint64_t sizes[SCAP_ARCHIVE_WHOLE], uint64_t size)
{
	uint32_t level = 0;

	for (; level < SCAP_ARCHIVE_WHOLE && sizes[level] <= size; level++)
		size -= sizes[level];
	return level;
}

double scap_archive_depth(enum scap_archive_strategy strategy, uint32_t level)
{
	unsigned int grade = level >> SCAP_RANK_LOT_BITS;
	double part = (double)(level % LOTS) / LOTS;

	if (level > SCAP_RANK_CIPHERTEXT)
		return (double)scap_archive_position_of_grade(SCAP_GRADE_CIPHERTEXT) * level;
	if (strategy != SCAP_AGEING_CUTOFF)
		return SAMPLE_DEPTH * level / SCAP_RANK_CIPHERTEXT;
	if (grade == SCAP_GRADE_FIRST_PACKET)
		return FIRST_PACKET_DEPTH * part;
	if (grade == SCAP_GRADE_FIRST_PAYLOAD)
		return FIRST_PACKET_DEPTH + (FIRST_PAYLOAD_DEPTH - FIRST_PACKET_DEPTH) * part;
	return FIRST_PAYLOAD_DEPTH + (double)scap_archive_position_of_grade(grade) * (1 - part) +
	       (double)scap_archive_position_of_grade(grade + 1) * part;
}

uint32_t scap_archive_level_of_depth(enum scap_archive_strategy strategy, double depth)
{
	uint32_t level = 0;

	for (uint32_t bit = SCAP_ARCHIVE_WHOLE / 2; bit; bit /= 2)
		if (scap_archive_depth(strategy, level | bit) <= depth)
			level |= bit;
	return level;
}

uint32_t scap_archive_edge(enum scap_archive_strategy strategy, uint32_t level,
			   const uint64_t graded[SCAP_ARCHIVE_GRADES])
{
	uint32_t grades = SCAP_ARCHIVE_GRADES;
	uint64_t bytes = 0, above = 0;

	for (uint32_t grade = 0; grade < grades; grade++)
		bytes += graded[grade];
	if (!bytes)
		return 0;
	while ((above += graded[grades - 1]) * BYTES_PER_EDGE < bytes)
		grades--;
	if (strategy != SCAP_AGEING_CUTOFF)
		grades = SCAP_MAX(grades, SCAP_GRADE_CIPHERTEXT);
	return SCAP_MIN(grades << SCAP_RANK_LOT_BITS, level);
}

struct scap_error scap_archive_level_text(enum scap_archive_strategy strategy, uint32_t level)
{
	unsigned int grade = level >> SCAP_RANK_LOT_BITS;
	double percent = 100.0 * (level % LOTS) / LOTS;
	struct scap_error words;

	if (level >= SCAP_ARCHIVE_WHOLE)
		scap_fail(&words, "everything");
	else if (level >= SCAP_RANK_CIPHERTEXT)
		scap_fail(&words, "all but ciphertext");
	else if (strategy != SCAP_AGEING_CUTOFF)
		scap_fail(&words, "%.2g%% of the %s", 100.0 * level / SCAP_RANK_CIPHERTEXT,
			  strategy == SCAP_AGEING_FLOWS ? "flows" : "packets");
	else if (grade == SCAP_GRADE_FIRST_PACKET)
		scap_fail(&words, "the first packet of %.0f%% of the flows", percent);
	else if (grade == SCAP_GRADE_FIRST_PAYLOAD)
		scap_fail(&words, "each flow's first packet, and the first payload of %.0f%%",
			  percent);
	else if (grade == SCAP_GRADE_POSITIONS)
		scap_fail(&words, "each flow's first payload, each way");
	else
		scap_fail(&words, "each flow's first %llu bytes, each way",
			  (unsigned long long)scap_archive_position_of_grade(grade));
	return words;
}
