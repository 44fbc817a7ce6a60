/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Events on their way to the engine's log, bounded in rate and in number. Adding one never waits
 * for that log, and what is not taken is counted for a later event. Any thread may call, and all
 * that adds accepts an outbox of NULL.
 */
#ifndef SCAP_REPORT_OUTBOX_H
#define SCAP_REPORT_OUTBOX_H

#include "lib/report/event.h"

/* The places that flow events cannot take. They fill only while the log takes nothing. */
#define SCAP_OUTBOX_RESERVE 256

/* Ring loss and left-out records are each summed up for this long after an event about them. */
#define SCAP_OUTBOX_SUM_MS 10000

struct scap_outbox;

/* rate is how many flow events may come at once, and in a minute. Returns NULL without memory. */
struct scap_outbox *scap_outbox_create(uint32_t rate, bool dry_run, uint32_t now_ms);
void scap_outbox_destroy(struct scap_outbox *outbox);

/* An episode's end is preceded by the count of what has been left out so far. */
void scap_outbox_add_episode(struct scap_outbox *outbox, const struct scap_feed_event *event);
void scap_outbox_add_ring_loss(struct scap_outbox *outbox, const struct scap_span *lost);

/* Passes over all but the flow records that are owed a second look. */
void scap_outbox_add_record(struct scap_outbox *outbox, const struct scap_ledger_record *record,
			    uint64_t run);

/* Is for records that were dropped before they could be added. */
void scap_outbox_leave_out(struct scap_outbox *outbox, const struct scap_left_out *records);

/* Lets time pass for the rate, and adds the sums that are due. */
void scap_outbox_tick(struct scap_outbox *outbox, uint64_t now_ns, uint32_t now_ms);

/* Adds the last sums. Nothing may be added afterwards. */
void scap_outbox_end(struct scap_outbox *outbox, uint64_t now_ns);

/* Takes the oldest event, and may wait for one. Returns false if there is none, or no more. */
bool scap_outbox_take(struct scap_outbox *outbox, struct scap_feed_event *event, bool waits);

#endif
