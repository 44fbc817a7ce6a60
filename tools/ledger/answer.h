/* SPDX-License-Identifier: GPL-2.0-only */
/* The question that scapctl ledger is asked, and how its answer is told. */
#ifndef SCAP_TOOLS_LEDGER_ANSWER_H
#define SCAP_TOOLS_LEDGER_ANSWER_H

#include "lib/source/source.h"
#include "tools/ctl/selection.h"
#include "tools/ledger/summary.h"
#include "tools/records/looks.h"

/* The worst finding decides. */
enum verdict { VERDICT_YES, VERDICT_UNKNOWN, VERDICT_NO };

/* Its word, and the exit status. */
extern const char *const verdict_names[];
extern const int verdict_statuses[];

struct question {
	struct selection selection;
	bool json, summarizes;
	sqlite3 *looks; /* NULL if there has been no second look */

	enum verdict verdict;
	unsigned long long flows, bytes;
	unsigned long long late_flows, late_bytes;
	struct scap_span skipped; /* the time of those flows, as far as it is the question's */
	bool has_gaps;		  /* for some of the time, the ledger cannot name the flows */
	struct summary summary;
};

static inline bool question_spans(const struct question *question, double start, double end)
{
	return start <= question->selection.until && end >= question->selection.from;
}

void answer_flow(struct question *question, json_t *record);

/* For one that may be the flow of the question, but does not list all its Community IDs. */
void answer_unnamed_flow(struct question *question, const json_t *record);

/* For a time that no flow's record speaks of. Does nothing outside the question's. */
void answer_gap(struct question *question, enum verdict verdict, const char *source, double start,
		double end, const char *why);

/* Returns the exit status. */
int answer_conclude(struct question *question);

#endif
