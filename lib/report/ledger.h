/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The ledger file (docs/formats.md). Adding a record only copies a few numbers into a bounded
 * buffer. Text, Community IDs and the disk are left to the thread that flushes, so none of them
 * holds up a live capture. Any thread may call, and ledger may be NULL.
 */
#ifndef SCAP_REPORT_LEDGER_H
#define SCAP_REPORT_LEDGER_H

#include "lib/config/options.h"
#include "lib/report/ledger_record.h"
#include "lib/report/outbox.h"
#include "lib/report/run_log.h"
#include <semaphore.h>

struct scap_ledger;

/* flush_wanted is posted when the buffer is half full. Returns NULL on failure. */
struct scap_ledger *scap_ledger_open(const struct scap_options *options, sem_t *flush_wanted,
				     scap_log_fn *log, struct scap_error *error);
void scap_ledger_close(struct scap_ledger *ledger);

/* From now on a full buffer makes the caller write it out, instead of dropping the record. */
void scap_ledger_keep_all(struct scap_ledger *ledger);

/* Is told, by the thread that flushes, of each flow record that is owed a second look. */
typedef void scap_debt_fn(void *context, const struct scap_ledger_record *record, uint64_t run);

/* Only before the first record. */
void scap_ledger_follow_debts(struct scap_ledger *ledger, scap_debt_fn *follow, void *context);

/* Has each flush offer its records to the outbox. Only before the first flow record. */
void scap_ledger_copy_to(struct scap_ledger *ledger, struct scap_outbox *outbox);

/* A later record supersedes one that is ongoing. */
void scap_ledger_add_flow(struct scap_ledger *ledger, const struct scap_span *span,
			  const struct scap_flow_record *flow);
void scap_ledger_add_source(struct scap_ledger *ledger, const struct scap_client *client,
			    enum scap_mark mark, uint64_t time_ns);

/* Does nothing for an empty span. type must be a constant. */
void scap_ledger_add_span(struct scap_ledger *ledger, const char *type,
			  const struct scap_span *span);

/* Is for a time in which an interface was down or failed. */
void scap_ledger_add_outage(struct scap_ledger *ledger, const struct scap_span *span);

/* Writes the records out, then completes run and writes it down. From one thread at a time. */
void scap_ledger_flush(struct scap_ledger *ledger, struct scap_run *run);

#endif
