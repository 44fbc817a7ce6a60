/* SPDX-License-Identifier: GPL-2.0-only */
/* For which times a ledger's silence means that nothing was skipped. */
#ifndef SCAP_TOOLS_LEDGER_RUNS_H
#define SCAP_TOOLS_LEDGER_RUNS_H

#include "tools/ledger/answer.h"
#include "tools/records/run_list.h"

/* Fills in the times that the question has left open. */
void runs_settle_times(const struct runs *runs, struct question *question, double now);

/* For every record, in the order in which they were written. */
void runs_count_record(struct runs *runs, const json_t *record);

/* After the last record. It changes their order. */
void runs_answer(struct runs *runs, struct question *question);

#endif
