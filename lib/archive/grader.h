/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Gives each packet a grade as it is recorded: how late in its flow it lies, and whether it is
 * ciphertext. Only here are flows seen across segments, so ageing goes by these grades.
 */
#ifndef SCAP_ARCHIVE_GRADER_H
#define SCAP_ARCHIVE_GRADER_H

#include "lib/archive/decoder.h"
#include "lib/base/key_map.h"

/* After the first two grades, the position in a flow's direction doubles with every four. */
enum {
	SCAP_GRADE_FIRST_PACKET,
	SCAP_GRADE_FIRST_PAYLOAD,
	SCAP_GRADE_POSITIONS,
	SCAP_GRADE_CIPHERTEXT = 100,
};

/* A flow that has been forgotten gets another head. */
struct scap_archive_grader {
	struct scap_key_map recent, older;
};

void scap_archive_grader_init(struct scap_archive_grader *grader);
void scap_archive_grader_free(struct scap_archive_grader *grader);

uint8_t scap_archive_grade(struct scap_archive_grader *grader, const struct scap_frame *frame,
			   const struct scap_packet *packet);

uint8_t scap_archive_grade_of_position(uint64_t position);

/* Returns the least position of a grade from SCAP_GRADE_POSITIONS up. */
uint64_t scap_archive_position_of_grade(unsigned int grade);

#endif
