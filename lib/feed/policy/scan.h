/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Ladder step 3. Payload that would be shed is scanned for the rules' literals, and a hit is
 * delivered with what comes just before and after it. The shard's lock guards everything here.
 */
#ifndef SCAP_FEED_POLICY_SCAN_H
#define SCAP_FEED_POLICY_SCAN_H

#include "lib/feed/policy/scan_time.h"
#include "lib/feed/queue/pressure.h"
#include "lib/feed/store/admission.h"
#include "lib/triage/triage.h"

struct scap_scan {
	struct scap_store *store;
	const struct scap_pressure *pressure;
	struct scap_triage *triage; /* may be NULL */

	struct scap_scanner *scanner;	    /* NULL if triage is off */
	int64_t scan_credit, rescue_credit; /* in bytes */
	uint32_t credited_ms;
	uint32_t overrun_ms; /* when scanning was last too much */
	uint32_t paused_ms;
	bool has_overrun, has_paused;
	struct scap_scan_time time;
};

bool scap_scan_init(struct scap_scan *scan, struct scap_error *error);
void scap_scan_destroy(struct scap_scan *scan);

bool scap_scan_has_literals(const struct scap_scan *scan);

/* Returns true if screening may scan so many bytes, and charges for them. */
bool scap_scan_pay_for_head(struct scap_scan *scan, uint32_t len, bool is_first_message);

struct scap_subject scap_scan_subject(const struct scap_feed_flow *flow, int side);

/* Is for each arrival under backlog, so that a side's first bytes can show it to be encrypted. */
void scap_scan_note_opening(const struct scap_scan *scan, struct scap_admission *admission);

/* Returns the best hit in intact payload that has been paid for, or across the seam before it. */
enum scap_hit scap_scan_payload(struct scap_scan *scan, struct scap_admission *admission,
				const struct scap_seam *seam);

/* Returns true if the flow's next payload would be scanned. */
bool scap_scan_covers_flow(const struct scap_scan *scan, const struct scap_feed_flow *flow);

/* Returns true if the packet is to pass before its side is cut, so that no literal falls between.
 */
bool scap_scan_begin(struct scap_scan *scan, struct scap_admission *admission);

/* Scans the payload if that can be afforded, and fills in the admission. */
void scap_scan_tail(struct scap_scan *scan, struct scap_admission *admission);

/* Makes head of the admission's payload and of what closely follows it, as after a hit. */
void scap_scan_extend_hit(const struct scap_admission *admission);

/* Returns why the admission's payload is shed, if its side was cut for this reason. */
enum scap_reason scap_scan_reason(const struct scap_admission *admission, enum scap_reason of_cut);

/* Returns true if the admission's payload closely follows a hit. */
bool scap_scan_follows_hit(const struct scap_admission *admission);

void scap_scan_forget(struct scap_tail_scan *tail_scan, int side);

/* Moves what a pass over queued packets has learnt into the flow's own. */
void scap_scan_join(struct scap_tail_scan *own, const struct scap_tail_scan *pass);

/* Returns the step that a cutoff stands for at present. */
enum scap_step scap_scan_step(const struct scap_scan *scan);
void scap_scan_status(const struct scap_scan *scan, struct scap_status *status);

/* Returns true if the engine needs the time that scans take, all but those of first messages. */
bool scap_scan_is_short_of_time(const struct scap_scan *scan);

/* Returns true if there is time to scan more than arrives, and room for the hits among the heads.
 */
bool scap_scan_has_spare_time(const struct scap_scan *scan);

/* Returns true if the ring has overflowed within the last second. */
bool scap_scan_has_overflowed(const struct scap_scan *scan);

/* The ring has overflowed, so the intake has no time to scan. */
void scap_scan_pause(struct scap_scan *scan);

#endif
