/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Ladder step 3. Payload that would be shed is scanned for the rules' literals, and a hit is
 * delivered with what comes just before and after it. The lane's lock guards everything here.
 */
#ifndef SCAP_FEED_RESCUE_H
#define SCAP_FEED_RESCUE_H

#include "lib/feed/policy/decide.h"
#include "lib/triage/triage.h"

struct scap_rescuing {
	struct scap_scanner *scanner;	    /* NULL if triage is off */
	int64_t scan_credit, rescue_credit; /* in bytes */
	uint32_t credited_ms;
	uint32_t overrun_ms; /* when scanning was last too much */
	bool has_overrun;
};

bool scap_rescue_init(struct scap_lane *lane, struct scap_error *error);
void scap_rescue_destroy(struct scap_lane *lane);

bool scap_rescue_has_literals(const struct scap_lane *lane);

/* For screening. The first says whether the second may scan so many bytes. */
bool scap_rescue_pay_for_head(struct scap_lane *lane, uint32_t len);
enum scap_hit scap_rescue_scan(struct scap_lane *lane, const struct scap_trial *trial,
			       const struct scap_seam *seam);

/* Whether the flow's next payload would be scanned. */
bool scap_rescue_scans(const struct scap_lane *lane, const struct scap_feed_flow *flow);

/* True if the packet is to pass before its side is cut, so that no literal falls between. */
bool scap_rescue_begin(struct scap_lane *lane, struct scap_trial *trial);

/* Scans the payload if that can be afforded, and fills in the trial. */
void scap_rescue_sift(struct scap_lane *lane, struct scap_trial *trial);

/* Makes head of the trial's payload and of what closely follows it, as after a hit. */
void scap_rescue_extend(const struct scap_trial *trial);

/* Why the trial's payload is shed, if its side was cut for this reason. */
enum scap_reason scap_rescue_reason(const struct scap_trial *trial, enum scap_reason of_cut);

/* Returns true if the trial's payload closely follows a hit. */
bool scap_rescue_covers(const struct scap_trial *trial);

void scap_rescue_forget(struct scap_sifting *sifting, int side);

/* Moves what a pass over queued packets has learnt into the flow's own. */
void scap_rescue_join(struct scap_sifting *own, const struct scap_sifting *pass);

/* The step that a cutoff stands for at present. */
enum scap_step scap_rescue_step(const struct scap_lane *lane);
void scap_rescue_status(const struct scap_lane *lane, struct scap_status *status);

/* The ring has overflowed, so the intake has no time to scan. It locks for itself. */
void scap_lane_pause_scanning(struct scap_lane *lane);

#endif
