/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The ledger file (docs/formats.md). Records wait in a bounded buffer, so that a slow
 * disk never holds up a live capture. Any thread may call, and ledger may be NULL.
 */
#ifndef SCAP_FEED_LEDGER_H
#define SCAP_FEED_LEDGER_H

#include <semaphore.h>

#include "lib/feed/store/flow.h"
#include "lib/report/run_log.h"
#include "lib/watchdog/marks.h"

struct scap_ledger;

/* flush_wanted is posted when the buffer is half full. Returns NULL on failure. */
struct scap_ledger *scap_ledger_open(const struct scap_options *options, sem_t *flush_wanted,
				     scap_log_fn *log, struct scap_error *error);
void scap_ledger_close(struct scap_ledger *ledger);

/* From now on a full buffer makes the caller write it out, instead of dropping the record. */
void scap_ledger_keep_all(struct scap_ledger *ledger);

/* A later record supersedes one that is ongoing. */
void scap_ledger_add_flow(struct scap_ledger *ledger, const struct scap_feed_flow *flow,
			  bool ongoing);
void scap_ledger_add_source(struct scap_ledger *ledger, const struct scap_client *client,
			    enum scap_mark mark, uint64_t time_ns);

/* Does nothing for an empty span. */
void scap_ledger_add_span(struct scap_ledger *ledger, const char *type,
			  const struct scap_span *span);

/* For a time in which an interface was down or failed. */
void scap_ledger_add_outage(struct scap_ledger *ledger, const struct scap_span *span);

/* Then completes run and writes it down. From one thread at a time. */
void scap_ledger_flush(struct scap_ledger *ledger, struct scap_run *run);

#endif
